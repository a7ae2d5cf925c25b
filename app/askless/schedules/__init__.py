"""Schedules, which ask a subject the same screeners at intervals."""
