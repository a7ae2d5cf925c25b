"""Screeners: the names under which clinics run calibrations."""
