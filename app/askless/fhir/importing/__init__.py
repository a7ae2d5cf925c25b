"""Converts a Questionnaire to an instrument. It loads large libraries, so runs in a child."""
