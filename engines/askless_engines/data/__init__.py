"""Instruments, scoring, response data and data quality checks."""
