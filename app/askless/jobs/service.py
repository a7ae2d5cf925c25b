"""Queueing and cancelling jobs."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Select, select

from askless.audit.service import record_audit_entry
from askless.core.clock import generate_id, get_current_time
from askless.database.transaction import Transaction
from askless.jobs.errors import AlreadyFinishedError, QueueFullError
from askless.jobs.schemas import JobKind, JobStatus
from askless.jobs.tables import jobs

_IS_UNFINISHED = jobs.c.status.in_(("queued", "running"))

# A task computes outside any transaction, and returns the write that stores its result.
SaveResult = Callable[[Transaction], object]


def join_job_status(query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """Add the fields of `JobView` to a query on a table whose id refers to a job."""
    columns = jobs.c["status", "progress", "error", "created_at", "finished_at"]
    return query.join(jobs).add_columns(*columns)


def enqueue_job(tx: Transaction, kind: JobKind) -> str:
    tx.acquire_advisory_lock("job queue")
    queued_count = count_jobs(tx, "queued")
    if queued_count >= tx.settings.max_queued_jobs:
        raise QueueFullError(f"{queued_count} jobs are waiting. Wait, or cancel some.")
    return _insert_job(tx, kind, "queued")


def record_completed_job(tx: Transaction, kind: JobKind) -> str:
    """Record a job whose result was computed without a worker, and return its id."""
    return _insert_job(tx, kind, "ready")


def cancel_job(tx: Transaction, kind: JobKind, job_id: str) -> None:
    """Cancel an existing job. Its worker then finds the lease lost, and kills its process."""
    is_this_job = (jobs.c.id == job_id) & (jobs.c.kind == kind)
    cancel = jobs.update().values(status="cancelled", lease=None, finished_at=get_current_time())
    if tx.execute(cancel.where(is_this_job, _IS_UNFINISHED)).rowcount:
        record_audit_entry(tx, f"{kind}.cancel", job_id)
    status = tx.execute(select(jobs.c.status).where(is_this_job)).scalar_one()
    if status != "cancelled":
        raise AlreadyFinishedError(f"This {kind} has finished: its `status` is {status!r}.")


def _insert_job(tx: Transaction, kind: JobKind, status: JobStatus) -> str:
    job_id, is_ready = generate_id(), status == "ready"
    tx.insert(
        jobs,
        id=job_id,
        kind=kind,
        status=status,
        progress=float(is_ready),
        attempts=0,
        created_at=get_current_time(),
        finished_at=get_current_time() if is_ready else None,
    )
    return job_id


def count_jobs(tx: Transaction, status: JobStatus) -> int:
    return tx.count_rows(jobs.c.status == status)


def has_unfinished_job(tx: Transaction) -> bool:
    return tx.count_rows(_IS_UNFINISHED) > 0
