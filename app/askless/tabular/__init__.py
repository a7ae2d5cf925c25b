"""File formats as tables of text, and text normalization. Nothing here knows of instruments."""
