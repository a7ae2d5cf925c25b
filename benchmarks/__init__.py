"""Benchmarks of Askless, some against peer programs: `python -m benchmarks --help`."""
