"""Replays recorded responses through the step function and measures the results."""
