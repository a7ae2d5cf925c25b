"""Group commit for SQLite: pending writes run in order and share one durable commit."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import Connection, Engine

from askless.database.connection import begin_transaction

T = TypeVar("T")
Write = Callable[[Connection], Any]


class _WriteResult(NamedTuple):
    value: Any = None
    error: Exception | None = None


class WriteQueue:
    """A queue that runs writes on the event loop, and only BEGIN and COMMIT in a thread.

    Those two block on the lock and the disk. Other statements would, in a thread, each contend
    for the GIL.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pending: list[tuple[Write, asyncio.Future[_WriteResult]]] = []
        self._drain_task: asyncio.Task[None] | None = None
        self._executor = ThreadPoolExecutor(1, "sqlite-writer")

    async def submit(self, write: Callable[[Connection], T]) -> T:
        """Return the result of `write`, or raise its exception, once its batch is on disk."""
        future: asyncio.Future[_WriteResult] = asyncio.get_running_loop().create_future()
        self._pending.append((write, future))
        if self._drain_task is None or self._drain_task.done():
            self._drain_task = asyncio.create_task(self._drain_queue())
        result = await future
        if result.error:
            raise result.error
        return cast(T, result.value)

    def close(self) -> None:
        self._executor.shutdown()

    async def _drain_queue(self) -> None:
        while self._pending:
            batch, self._pending = self._pending, []
            try:
                results = await self._commit_batch([write for write, _ in batch])
            except Exception as error:
                results = [_WriteResult(error=error)] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)

    async def _commit_batch(self, writes: list[Write]) -> list[_WriteResult]:
        run_in_thread = partial(asyncio.get_running_loop().run_in_executor, self._executor)
        with self._engine.connect() as connection:
            await run_in_thread(partial(begin_transaction, connection, is_write=True))
            results = [_run_in_savepoint(write, connection) for write in writes]
            await run_in_thread(connection.commit)
        return results


def _run_in_savepoint(write: Write, connection: Connection) -> _WriteResult:
    """Run `write`, and roll back only its own changes if it raises.

    This uses the driver directly, because SQLAlchemy compiles each savepoint statement anew.
    """
    driver = cast(sqlite3.Connection, connection.connection.driver_connection)
    driver.execute("SAVEPOINT write")
    try:
        result = _WriteResult(write(connection))
    except Exception as error:
        if not driver.in_transaction:  # a full disk rolls back the whole batch
            raise
        driver.execute("ROLLBACK TO write")
        result = _WriteResult(error=error)
    driver.execute("RELEASE write")
    return result
