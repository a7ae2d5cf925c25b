"""The Askless service."""
