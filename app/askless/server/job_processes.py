"""The processes that run jobs. One is kept ready while a job is likely."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from askless.core.clock import get_current_time
from askless.core.process_pool import ProcessPool
from askless.database.database import Database
from askless.datasets.service import has_dataset_since
from askless.jobs.leases import Lease
from askless.jobs.service import has_unfinished_job
from askless.server.job_runner import preload_tasks, run_job_process

PROCESS_NAME = "askless-job"
# An administrator usually starts a job within this time of an upload, or of the last job.
IDLE_TIMEOUT = timedelta(minutes=5)
# What a reused process retains counts against the next job's memory limit.
MAX_RETAINED_MEMORY_FRACTION = 0.1


class JobProcesses:
    """A new process imports for a second, which is as long as a small calibration takes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._pool = ProcessPool(PROCESS_NAME, max_idle_count=1)
        self._idle_deadline = 0.0

    def run_job(self, lease: Lease, is_cancelled: Callable[[], bool]) -> None:
        """Run a job, and keep its process only if the job succeeded. It raises as `call` does."""
        settings, is_reusable = self._database.settings, False
        max_retained_bytes = MAX_RETAINED_MEMORY_FRACTION * settings.job_memory_mb * 2**20
        child = self._pool.acquire_child()
        try:
            has_succeeded = child.call(
                partial(run_job_process, settings, lease),
                is_cancelled=is_cancelled,
                memory_limit_mb=settings.job_memory_mb,
            )
            is_reusable = has_succeeded and child.measure_memory_bytes() < max_retained_bytes
        finally:
            self._idle_deadline = time.monotonic() + IDLE_TIMEOUT.total_seconds()
            self._pool.release_child(child, is_reusable=is_reusable)

    def update_idle_child(self, is_cancelled: Callable[[], bool]) -> None:
        """Start the idle process if a job is likely, and close it once none is."""
        with self._database.begin_read() as tx:
            if has_unfinished_job(tx):
                return
            has_new_dataset = has_dataset_since(tx, get_current_time() - IDLE_TIMEOUT)
        if has_new_dataset or time.monotonic() <= self._idle_deadline:
            self._pool.start_idle_child(preload_tasks, is_cancelled)
        else:
            self.close()

    def close(self) -> None:
        """Close the idle process, if there is one."""
        self._pool.close_idle_children()
