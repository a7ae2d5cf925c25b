"""Sites and their help text."""
