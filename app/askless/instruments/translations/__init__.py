"""Translations that are uploaded as sheets, and stored apart from their instrument."""
