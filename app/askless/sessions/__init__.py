"""Sessions: their state, responses, alerts and review."""
