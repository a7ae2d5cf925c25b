"""Importers that build an instrument from a file."""
