"""Assembly of the application and the worker from the packages below."""
