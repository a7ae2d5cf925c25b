"""Calibration requests and stopping rules."""
