"""API keys, patient tokens, staff accounts and rate limits."""
