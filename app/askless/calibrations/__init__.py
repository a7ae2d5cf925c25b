"""Stored calibrations."""
