"""Stored responses, and reading them from files."""
