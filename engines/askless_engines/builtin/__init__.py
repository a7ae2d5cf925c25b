"""The built-in engines. Each module or package exports an `ENGINE`."""
