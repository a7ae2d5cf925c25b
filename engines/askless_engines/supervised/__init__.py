"""Supervised methods that predict an outcome from a complete form, and their validation."""
