"""When assessments are due. Days are calendar days, so the time of day survives a DST change."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple


class Window(NamedTuple):
    due_at: datetime
    closes_at: datetime


class Recurrence(NamedTuple):
    starts_at: datetime
    every_days: int
    window_days: int
    zone: tzinfo

    def compute_window(self, number: int) -> Window:
        """Return the window of assessment `number`, of which the first is 1."""
        days = (number - 1) * self.every_days
        return Window(
            add_days(self.starts_at, days, self.zone),
            add_days(self.starts_at, days + self.window_days, self.zone),
        )


def add_days(time: datetime, days: int, zone: tzinfo) -> datetime:
    """Return the same time of day in `zone`, `days` later.

    A time that a DST change skips moves forward by the gap, and a repeated one is its first
    occurrence. Adding zero days would move a second occurrence to the first.
    """
    local_time = time.astimezone(zone)
    return (local_time + timedelta(days=days) if days else local_time).astimezone(UTC)


def compute_reminder_time(started_at: datetime, closes_at: datetime, zone: tzinfo) -> datetime:
    """Return a time about halfway, and at the same time of day if the window allows."""
    half = (closes_at - started_at) / 2
    days = round(half / timedelta(days=1) - 0.1)
    return add_days(started_at, days, zone) if days else started_at + half
