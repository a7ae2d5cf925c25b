"""Request rate limits, so that one client cannot starve the others."""

import time
from collections import Counter
from math import ceil
from typing import Literal

from askless.auth.errors import TooManyRequestsError
from askless.core.caller import Caller
from askless.core.settings import Settings

WINDOW_SECONDS = 60

# An address has a counter for each, so that a flood of one does not block the sign-in page.
RouteGroup = Literal["api", "api_reference", "sign_in", "pages"]


class RateLimiter:
    """Fixed-window counters for one replica. Shared counters would cost a write per request."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counts = Counter[tuple[str, str]]()
        self._window_end = 0.0

    def count_request(self, caller: Caller) -> None:
        if caller.role == "patient":
            limit = self._settings.patient_requests_per_minute
        else:
            limit = self._settings.staff_requests_per_minute
        self._increment_counter(("caller", caller.session_id or caller.id), limit, "requests")

    def count_unauthenticated_request(self, address: str, group: RouteGroup = "api") -> None:
        limit = self._settings.stranger_requests_per_minute
        credential = "a valid key or token" if group == "api" else "a sign-in or a valid link"
        self._increment_counter((group, address), limit, f"requests without {credential}")

    def is_address_over_limit(self, address: str) -> bool:
        """Return whether the address has used up its unauthenticated API requests."""
        return self._get_counts()["api", address] >= self._settings.stranger_requests_per_minute

    def _increment_counter(self, key: tuple[str, str], limit: int, description: str) -> None:
        counts = self._get_counts()
        counts[key] += 1
        if counts[key] > limit:
            seconds = max(ceil(self._window_end - time.monotonic()), 1)
            detail = f"The limit is {limit:,} {description} a minute. Wait {seconds} seconds."
            raise TooManyRequestsError(detail, {"retry_after": seconds})

    def _get_counts(self) -> Counter[tuple[str, str]]:
        """Return the current window's counters, starting a new window if the last has ended."""
        if (current_time := time.monotonic()) >= self._window_end:
            self._counts, self._window_end = Counter(), current_time + WINDOW_SECONDS
        return self._counts
