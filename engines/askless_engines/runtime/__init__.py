"""Runs a stored calibration: state evaluation, stopping policies and the step function."""
