"""Settings, errors, the clock, logging and other basics that every layer uses."""
