"""Backup, restore and replay."""
