"""The REST routers, one module for each feature."""
