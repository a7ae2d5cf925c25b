"""Running one job. It has its own process, which can be killed or run out of memory safely."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pkgutil import resolve_name

from sqlalchemy.exc import SQLAlchemyError

from askless.core.errors import ServiceError
from askless.core.logs import log
from askless.core.settings import Settings
from askless.database.database import Database
from askless.jobs import leases
from askless.jobs.leases import Lease
from askless.jobs.schemas import JobKind
from askless.jobs.service import SaveResult
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress
from askless_engines.registry import AUTO_CANDIDATES

Task = Callable[[Database, str, Progress], SaveResult]

TASKS: dict[JobKind, str] = {
    "calibration": "askless.screeners.calibration_job:run_calibration_job",
    "study": "askless.studies.task:run_study_job",
}
PROGRESS_INTERVAL_SECONDS = 0.3


def preload_tasks() -> None:
    """Import what most jobs need."""
    fitting_modules = (f"askless_engines.builtin.{name}.fitting" for name in AUTO_CANDIDATES)
    for name in (TASKS["calibration"], "scipy.special", *fitting_modules):
        resolve_name(name)


def run_job_process(settings: Settings, lease: Lease) -> bool:
    """Run a job in this process, and return whether it succeeded.

    After a database error, the worker requeues it.
    """
    try:
        with closing(Database(settings)) as database:
            return run_job(database, lease)
    except SQLAlchemyError:
        log.exception("job interrupted", job=lease.job_id)
        return False


def run_job(database: Database, lease: Lease) -> bool:
    """Store the task's result and return True, or store its error. Database errors propagate."""
    task: Task = resolve_name(TASKS[lease.kind])
    try:
        save_result = task(database, lease.job_id, _create_progress_writer(database, lease))
        with database.begin_write() as tx:
            if leases.complete_job(tx, lease):
                save_result(tx)
    except SQLAlchemyError:
        raise
    except Exception as error:
        with database.begin_write() as tx:
            leases.fail_job(tx, lease, *_describe_error(error))
        return False
    return True


def _describe_error(error: Exception) -> tuple[str, str]:
    """Return the code and the detail to store for a failed job."""
    if isinstance(error, InputError | ServiceError):
        return error.code, str(error)
    if isinstance(error, MemoryError):
        return "out_of_memory", "Processing needed more memory than the machine could allocate."
    log.error("job failed", exc_info=error)
    return "internal_error", f"The job failed with {type(error).__name__}. See the worker's log."


def _create_progress_writer(database: Database, lease: Lease) -> Progress:
    next_write_time = 0.0

    def write_progress(fraction: float) -> None:
        nonlocal next_write_time
        if time.monotonic() >= next_write_time:
            # The job continues during a database outage.
            with suppress(SQLAlchemyError), database.begin_write() as tx:
                leases.update_progress(tx, lease, min(float(fraction), 0.99))
            next_write_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS

    return write_progress
