"""Sign-in state that the database rejected, as on a full disk, held in this replica's memory.

Without it, staff would be signed out after the idle timeout and could not read open alerts.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from cachetools import TTLCache

from askless.auth.accounts.sign_in_limits import WINDOW, build_lockout_error, get_attempt_limits
from askless.auth.accounts.sign_ins import MAX_SIGN_IN_AGE
from askless.core.clock import get_current_time

MAX_ENTRIES = 100_000


class UnsavedSignIn(NamedTuple):
    username: str
    password_hash: str  # a password change revokes the sign-in
    created_at: datetime


@dataclass(slots=True)
class _AttemptCounter:
    resets_at: datetime
    count: int = 0


class UnsavedState:
    """Caches keyed by the digest of a sign-in's secret. Use them only on the event loop."""

    def __init__(self) -> None:
        ttl = MAX_SIGN_IN_AGE.total_seconds()
        self.sign_ins = TTLCache[str, UnsavedSignIn](MAX_ENTRIES, ttl)
        self.activity_times = TTLCache[str, datetime](MAX_ENTRIES, ttl)
        self.sign_out_times = TTLCache[str, datetime](MAX_ENTRIES, ttl)
        self._attempts = TTLCache[str, _AttemptCounter](MAX_ENTRIES, WINDOW.total_seconds())

    def count_attempt(self, username: str, address: str) -> None:
        """Count a password attempt against the same limits as in the database."""
        counters = []
        for key, limit in get_attempt_limits(username, address).items():
            counter = self._attempts.setdefault(key, _AttemptCounter(get_current_time() + WINDOW))
            if counter.count >= limit:
                raise build_lockout_error(counter.resets_at)
            counters.append(counter)
        for counter in counters:
            counter.count += 1

    def reset_failed_attempts(self, username: str, address: str) -> None:
        *shared_keys, pair_key = get_attempt_limits(username, address)
        for key in shared_keys:
            if counter := self._attempts.get(key):
                counter.count -= 1
        self._attempts.pop(pair_key, None)
