"""Fits an engine, tunes its stopping rule and cross-validates both."""
