"""The only module that begins and commits transactions."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from askless.core.caller import SYSTEM, Caller
from askless.core.logs import log
from askless.core.settings import Settings
from askless.database.connection import (
    DATABASE_ERRORS,
    begin_transaction,
    create_database_engine,
)
from askless.database.transaction import DeferredWrite, Transaction
from askless.database.write_queue import WriteQueue

T = TypeVar("T")

CHECKPOINT_TIMEOUT_SECONDS = 0.2
MAX_THREAD_COUNT = 40


class Database:
    """The database.

    Requests use `read` and `write`. Workers and commands use `begin_read` and `begin_write`,
    which block.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = create_database_engine(settings)
        self._write_queue = WriteQueue(self.engine) if self.engine.name == "sqlite" else None
        self._executor = ThreadPoolExecutor(MAX_THREAD_COUNT, "database")

    @contextmanager
    def begin_read(self, caller: Caller = SYSTEM) -> Iterator[Transaction]:
        """Open a transaction on one snapshot. The writes that it defers run when it ends."""
        deferred: list[DeferredWrite] = []
        with self._begin(is_write=False) as connection:
            yield Transaction(connection, caller, self.settings, deferred)
        if deferred:
            with _handle_deferred_failure(deferred), self.begin_write(caller) as tx:
                _run_deferred(deferred, tx)

    @contextmanager
    def begin_write(self, caller: Caller = SYSTEM) -> Iterator[Transaction]:
        """Open a write transaction. Keep it short: on SQLite, patients' answers wait for it."""
        with self._begin(is_write=True) as connection:
            yield Transaction(connection, caller, self.settings)

    async def read(self, caller: Caller, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one snapshot, in a thread, and then the writes that it deferred."""
        deferred: list[DeferredWrite] = []

        def run_read() -> T:
            with self._begin(is_write=False) as connection:
                return work(Transaction(connection, caller, self.settings, deferred))

        result = await self._run_in_thread(run_read)
        if deferred:
            with _handle_deferred_failure(deferred):
                await self.write(caller, partial(_run_deferred, deferred))
        return result

    async def write(self, caller: Caller, work: Callable[[Transaction], T]) -> T:
        """Run `work` and return after the commit, so that a reply acknowledges only stored data."""

        def run_write() -> T:
            with self.begin_write(caller) as tx:
                return work(tx)

        if self._write_queue is None:
            return await self._run_in_thread(run_write)
        return await self._write_queue.submit(
            lambda connection: work(Transaction(connection, caller, self.settings))
        )

    def truncate_wal(self) -> None:
        """Empty SQLite's write-ahead log, which keeps copies of rows that were securely deleted.

        Writers are blocked meanwhile, so this times out quickly if a long read is open.
        """
        if self.engine.name == "sqlite":
            path = str(self.engine.url.database)
            with closing(sqlite3.connect(path, timeout=CHECKPOINT_TIMEOUT_SECONDS)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        if self._write_queue:
            self._write_queue.close()
        self.engine.dispose()

    def _run_in_thread(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Run `function` with the request's log context, in less CPU time than anyio takes."""
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._executor, copy_context().run, function)

    @contextmanager
    def _begin(self, *, is_write: bool) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            begin_transaction(connection, is_write=is_write)
            yield connection
            connection.commit()  # reads too: psycopg drops its prepared statements on a rollback


def _run_deferred(deferred: list[DeferredWrite], tx: Transaction) -> None:
    for each in deferred:
        each.write(tx)


@contextmanager
def _handle_deferred_failure(deferred: list[DeferredWrite]) -> Iterator[None]:
    try:
        yield
    except DATABASE_ERRORS:
        log.exception("deferred write failed")
        for each in deferred:
            if each.on_failure:
                each.on_failure()
