"""The worker, which runs jobs in child processes, sends notifications and runs periodic tasks."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy.exc import SQLAlchemyError

from askless.core.logs import log
from askless.core.processes import CallCancelledError, ChildProcess, MemoryLimitError
from askless.core.settings import Settings
from askless.database.database import Database
from askless.jobs import leases
from askless.jobs.leases import Lease
from askless.monitoring import error_checks
from askless.notifications.dispatcher import run_dispatcher
from askless.server.channels import CHANNELS
from askless.server.job_processes import JobProcesses
from askless.server.periodic_tasks import PERIODIC_TASKS

POLL_SECONDS = 0.2
IDLE_CHILD_POLL_SECONDS = 1
ERROR_BACKOFF_SECONDS = 2
RENEWALS_PER_LEASE = 4
RESTART_DELAY_SECONDS = 1
STOP_TIMEOUT_SECONDS = 15  # after this the worker is killed, and its jobs' leases expire


class Worker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stopping = threading.Event()
        self._processes = JobProcesses(database)

    def run(self) -> None:
        """Run until `stop` is called, then requeue unfinished jobs and return."""
        routines: list[tuple[Callable[[], object], float]] = [
            (partial(task, self._database), interval) for task, interval in PERIODIC_TASKS
        ]
        routines.append((partial(run_dispatcher, self._database, CHANNELS, self._stopping), 0))
        check = partial(error_checks.check_error_rates, self._database, self._stopping)
        routines.append((check, error_checks.POLL_SECONDS))
        update = partial(self._processes.update_idle_child, self._stopping.is_set)
        routines.append((update, IDLE_CHILD_POLL_SECONDS))
        routines += [(self._run_queued_jobs, POLL_SECONDS)] * self._database.settings.worker_jobs
        threads = [threading.Thread(target=self._repeat_routine, args=each) for each in routines]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self._processes.close()

    def stop(self) -> None:
        self._stopping.set()

    def _repeat_routine(self, routine: Callable[[], object], interval_seconds: float) -> None:
        while not self._stopping.is_set():
            try:
                routine()
            except Exception:  # usually a database outage, which is temporary
                log.exception("worker routine failed")
                self._stopping.wait(ERROR_BACKOFF_SECONDS)
            self._stopping.wait(interval_seconds)

    def _run_queued_jobs(self) -> None:
        while not self._stopping.is_set() and (lease := self._claim_job()):
            log.info("job started", job=lease.job_id, kind=lease.kind)
            is_over_memory = self._supervise_job(lease)
            log.info("job stopped", job=lease.job_id)
            with self._database.begin_write() as tx:  # neither call changes a job that has ended
                if is_over_memory:
                    limit = tx.settings.job_memory_mb
                    detail = f"Processing exceeded ASKLESS_JOB_MEMORY_MB={limit}."
                    leases.fail_job(tx, lease, "out_of_memory", detail)
                leases.requeue_job(tx, lease, counts_as_attempt=not self._stopping.is_set())

    def _claim_job(self) -> Lease | None:
        with self._database.begin_read() as tx:  # so that an idle worker takes no write lock
            if not leases.has_claimable_job(tx):
                return None
        with self._database.begin_write() as tx:
            return leases.claim_job(tx)

    def _supervise_job(self, lease: Lease) -> bool:
        """Run a job until it ends or is stopped. Return whether it exceeded its memory limit."""
        ended = threading.Event()
        threading.Thread(target=self._maintain_lease, args=(lease, ended), daemon=True).start()
        try:
            self._processes.run_job(lease, lambda: ended.is_set() or self._stopping.is_set())
        except MemoryLimitError:
            return True
        except CallCancelledError:
            pass
        except Exception as error:
            exit_code = getattr(error, "exit_code", None)
            log.exception("job interrupted", job=lease.job_id, exit_code=exit_code)
        finally:
            ended.set()
        return False

    def _maintain_lease(self, lease: Lease, ended: threading.Event) -> None:
        """Renew `lease` until `ended` is set, and set it if the lease is lost.

        It has its own thread, so that memory is still checked while the database blocks. An outage
        does not stop the job: the lease stays valid until another worker claims it.
        """
        interval_seconds = self._database.settings.job_lease_seconds / RENEWALS_PER_LEASE
        renewed_at = time.monotonic()
        while not ended.wait(POLL_SECONDS):
            with suppress(SQLAlchemyError):
                if time.monotonic() - renewed_at > interval_seconds:
                    with self._database.begin_write() as tx:
                        leases.renew_lease(tx, lease)
                    renewed_at = time.monotonic()
                with self._database.begin_read() as tx:
                    if not leases.is_lease_held(tx, lease):
                        ended.set()


def run_worker(settings: Settings) -> None:
    """Run a worker in this process until SIGINT or SIGTERM."""
    worker = Worker(Database(settings))
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: worker.stop())
    worker.run()


@contextmanager
def supervise_worker(settings: Settings) -> Iterator[None]:
    """Run a worker in a child process for the duration of the block, and restart it if it exits."""
    stopping = threading.Event()

    def restart_until_stopped() -> None:
        while not stopping.is_set():
            child = ChildProcess("askless-worker", is_background=False)
            try:
                with suppress(CallCancelledError):
                    child.call(partial(run_worker, settings), is_cancelled=stopping.is_set)
            except Exception as error:
                log.exception("worker died", exit_code=getattr(error, "exit_code", None))
            child.close(STOP_TIMEOUT_SECONDS)
            stopping.wait(RESTART_DELAY_SECONDS)

    thread = threading.Thread(target=restart_until_stopped)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
