"""Datasets made from sessions."""
