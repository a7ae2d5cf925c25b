"""Recording when each API key was last used, without a write in any request."""

import asyncio
from collections.abc import Mapping
from functools import partial

from cachetools import TTLCache

from askless.auth.keys import record_key_usage
from askless.core.caller import SYSTEM, Caller
from askless.core.logs import log
from askless.database.connection import DATABASE_ERRORS
from askless.database.database import Database

RECORD_INTERVAL_SECONDS = 55  # with the authenticator's cache, less than a minute
MAX_TRACKED_KEYS = 100_000


class KeyUsageRecorder:
    """Stores a key's use in the background, at most once per interval. Use it on the event loop."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._recent_ids = TTLCache[str, bool](MAX_TRACKED_KEYS, RECORD_INTERVAL_SECONDS)
        self._tasks: set[asyncio.Task[None]] = set()

    def record_usage(self, callers_by_secret: Mapping[str, Caller]) -> None:
        """Schedule a write for the keys that are due, and ignore patients' tokens."""
        secrets_by_id = {
            caller.id: secret
            for secret, caller in callers_by_secret.items()
            if caller.role != "patient" and caller.id not in self._recent_ids
        }
        if secrets_by_id:
            self._recent_ids.update(dict.fromkeys(secrets_by_id, True))
            task = asyncio.create_task(self._store_usage(secrets_by_id))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def wait_for_writes(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _store_usage(self, secrets_by_id: dict[str, str]) -> None:
        try:
            await self._database.write(
                SYSTEM, partial(record_key_usage, secrets_by_id=secrets_by_id)
            )
        except DATABASE_ERRORS:
            log.warning("key usage not stored", keys=sorted(secrets_by_id))
