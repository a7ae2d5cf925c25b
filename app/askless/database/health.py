"""The readiness check: whether the database accepts writes."""

import asyncio
import time

from sqlalchemy import column, event, table
from sqlalchemy.engine import ExceptionContext

from askless.core.caller import SYSTEM
from askless.database.database import Database
from askless.database.errors import DatabaseUnavailableError

PROBE_INTERVAL_SECONDS = 1
# The test write is small, and may fit where an answer does not. So the check also fails for this
# long after any write has found the disk full.
DISK_FULL_HOLD_SECONDS = 10
_POSTGRES_DISK_FULL = "53100"

# It changes no value, but its commit needs the write lock and space in the write-ahead log.
_VERSION = table("alembic_version", column("version_num"))
_REWRITE_VERSION = _VERSION.update().values(version_num=_VERSION.c.version_num)


class WriteProbe:
    """A test write whose result all callers share, so a flood of checks costs one per interval."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._probe: asyncio.Task[None] | None = None
        self._finished_at = 0.0
        self._disk_full_until = 0.0
        event.listen(database.engine, "handle_error", self._detect_full_disk)

    async def check_database(self) -> None:
        """Raise if the latest test write failed, or if a recent write found the disk full."""
        if time.monotonic() < self._disk_full_until:
            raise DatabaseUnavailableError("The database's disk is full.")
        is_stale = time.monotonic() - self._finished_at >= PROBE_INTERVAL_SECONDS
        if self._probe is None or (self._probe.done() and is_stale):
            self._probe = asyncio.create_task(self._run_probe())
        await asyncio.shield(self._probe)

    def _detect_full_disk(self, context: ExceptionContext) -> None:
        error = context.original_exception
        code = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None)
        if code in ("SQLITE_FULL", _POSTGRES_DISK_FULL):
            self._disk_full_until = time.monotonic() + DISK_FULL_HOLD_SECONDS

    async def _run_probe(self) -> None:
        try:
            await self._database.write(SYSTEM, lambda tx: tx.execute(_REWRITE_VERSION))
        finally:
            self._finished_at = time.monotonic()
