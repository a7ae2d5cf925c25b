"""The current time, and time-ordered ids."""

import re
import secrets
import time
from datetime import UTC, datetime

# Matches the result of `generate_id` until the year 2112.
ID_PATTERN = re.compile(r"0[0-9a-f]{31}")
EXAMPLE_ID = "06643b1f2a9c00c41d7e55a0b39f6e12"  # for the OpenAPI document


def get_current_time() -> datetime:
    return datetime.now(UTC)


def generate_id() -> str:
    """Return a time-ordered id, so that it can be a list's cursor and indexes grow at one end."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"
