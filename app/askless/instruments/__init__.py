"""Instruments: storage, the built-in ones, and import from files."""
