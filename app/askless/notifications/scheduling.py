"""Retry delays, and the detection of a clock that was set back."""

import random
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from sqlalchemy import ColumnElement

from askless.core.clock import get_current_time

FIRST_RETRY_SECONDS = 2
MAX_RETRY_SECONDS = 900
MAX_RETRY_AFTER_SECONDS = 3600  # a misconfigured receiver must not delay alerts for days
MAX_CLOCK_SKEW = timedelta(seconds=10)  # tolerated between the machines of one installation


def is_in_future(written_at: ColumnElement[datetime]) -> ColumnElement[bool]:
    """Return the SQL condition that the clock was set back since `written_at` was recorded.

    A delay that started at such a time counts as elapsed. Waiting for the clock to catch up
    could take arbitrarily long, whereas an early attempt causes at most a duplicate.
    """
    return written_at > get_current_time() + MAX_CLOCK_SKEW


def compute_backoff(attempt_count: int) -> timedelta:
    """Return the exponential backoff after `attempt_count` failed attempts, with 50% jitter."""
    max_seconds = min(FIRST_RETRY_SECONDS * 2 ** (attempt_count - 1), MAX_RETRY_SECONDS)
    return timedelta(seconds=random.uniform(max_seconds / 2, max_seconds))


def parse_retry_after(headers: Mapping[str, str], received_at: datetime) -> timedelta:
    """Return the delay in a Retry-After header, or zero if it is absent or invalid.

    The value is a number of seconds or an HTTP date (RFC 9110, section 10.2.3). A date is
    compared with the response's Date header, if valid, because the two clocks may differ.
    """
    value, seconds = headers.get("retry-after", ""), 0.0
    if value.isdecimal():
        seconds = float(value)
    elif retry_at := _parse_http_date(value):
        sent_at = _parse_http_date(headers.get("date", "")) or received_at
        seconds = max((retry_at - sent_at).total_seconds(), 0)
    return timedelta(seconds=min(seconds, MAX_RETRY_AFTER_SECONDS))


def _parse_http_date(value: str) -> datetime | None:
    try:
        parsed = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC)
