"""Reading of a response file: its tables are matched to an instrument, or refused."""
