"""Exports of sessions and calibrations."""
