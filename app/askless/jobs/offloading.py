"""A pool of child processes for slow work that a request waits for, such as parsing a file."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

from askless.core.logs import log
from askless.core.process_pool import ProcessPool
from askless.core.processes import (
    ChildExitedError,
    ChildProcessFailure,
    MemoryLimitError,
    TimeLimitError,
)
from askless.core.settings import Settings
from askless.database.database import Database
from askless.jobs.errors import ResourceLimitError

T = TypeVar("T")

MAX_PROCESS_COUNT = 2
TIMEOUT_SECONDS = 600
IDLE_TIMEOUT_SECONDS = 60


class Offloader:
    """Processes start on demand, and stop when the pool is idle, to release their memory.

    Each has its own pipes and limits, so a failure affects only the request that caused it.
    """

    def __init__(self, memory_limit_mb: int) -> None:
        self._memory_limit_mb = memory_limit_mb
        self._executor = ThreadPoolExecutor(MAX_PROCESS_COUNT, "offload")
        self._pool = ProcessPool("askless-offload", MAX_PROCESS_COUNT)
        self._idle_timer: asyncio.TimerHandle | None = None
        self._warm_up_task: asyncio.Task[None] | None = None
        self._running_count = 0

    async def run(self, work: Callable[[], T]) -> T:
        if self._warm_up_task:  # its process will be ready sooner than a new one
            await asyncio.wait([self._warm_up_task])
        return await self._run_in_child(work)

    def warm_up(self, work: Callable[[], None]) -> None:
        """Start `work`, which imports what a likely request needs, unless the pool is busy."""
        if self._warm_up_task is None and not self._running_count:
            self._warm_up_task = asyncio.create_task(self._run_warm_up(work))

    async def close(self) -> None:
        if self._warm_up_task:
            self._warm_up_task.cancel()
        await asyncio.to_thread(self._executor.shutdown)
        await asyncio.to_thread(self._pool.close_idle_children)

    async def _run_warm_up(self, work: Callable[[], None]) -> None:
        try:
            with suppress(ResourceLimitError):  # it is logged, and no request waits for it
                await self._run_in_child(work)
        finally:
            self._warm_up_task = None

    async def _run_in_child(self, work: Callable[[], T]) -> T:
        self._running_count += 1
        loop, cancelled = asyncio.get_running_loop(), threading.Event()
        try:
            return await loop.run_in_executor(self._executor, self._call_child, work, cancelled)
        except (ChildProcessFailure, MemoryError) as error:
            log.warning("offloaded work failed", exc_info=error)
            raise ResourceLimitError(self._describe_failure(error)) from error
        finally:
            self._running_count -= 1
            cancelled.set()
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = loop.call_later(
                IDLE_TIMEOUT_SECONDS, loop.run_in_executor, None, self._pool.close_idle_children
            )

    def _call_child(self, work: Callable[[], T], cancelled: threading.Event) -> T:
        child, is_reusable = self._pool.acquire_child(), True
        try:
            return child.call(
                work,
                is_cancelled=cancelled.is_set,
                memory_limit_mb=self._memory_limit_mb,
                timeout_seconds=TIMEOUT_SECONDS,
            )
        except ChildProcessFailure:
            is_reusable = False
            raise
        finally:
            self._pool.release_child(child, is_reusable=is_reusable)

    def _describe_failure(self, error: Exception) -> str:
        match error:
            case MemoryLimitError():
                return f"Processing exceeded ASKLESS_JOB_MEMORY_MB={self._memory_limit_mb}."
            case TimeLimitError():
                return f"Processing exceeded the time limit of {TIMEOUT_SECONDS} seconds."
            case ChildExitedError(exit_code=exit_code):
                return f"Processing crashed with exit code {exit_code}. The input may be damaged."
        return "Processing needed more memory than the machine could allocate."


@cache
def get_child_database(settings: Settings) -> Database:
    """Return the calling child process's database, which lasts as long as the process."""
    return Database(settings)
