"""Job leases. Only the holder of a job's current lease can change the job."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, select

from askless.core.clock import generate_id, get_current_time
from askless.database.transaction import Transaction
from askless.jobs.schemas import JobKind
from askless.jobs.tables import jobs

MAX_ATTEMPTS = 3


class Lease(NamedTuple):
    job_id: str
    kind: JobKind
    token: str


def has_claimable_job(tx: Transaction) -> bool:
    query = select(jobs.c.id).where(_build_claimable_filter()).limit(1)
    return tx.execute(query).first() is not None


def claim_job(tx: Transaction) -> Lease | None:
    """Lease the oldest claimable job, or fail it if it has used all its attempts."""
    oldest = select(jobs).where(_build_claimable_filter()).order_by(jobs.c.id).limit(1)
    job = tx.execute(oldest.with_for_update(skip_locked=True)).first()
    if job is None:
        return None
    lease = Lease(job.id, job.kind, generate_id())
    values = {"status": "running", "lease": lease.token, "lease_ends_at": _compute_lease_end(tx)}
    tx.execute(jobs.update().where(jobs.c.id == job.id).values(values))
    if job.attempts >= MAX_ATTEMPTS:
        fail_job(tx, lease, "interrupted", f"The job was interrupted {MAX_ATTEMPTS} times.")
        return None
    _update_job(tx, lease, attempts=job.attempts + 1, progress=0)
    return lease


def is_lease_held(tx: Transaction, lease: Lease) -> bool:
    return tx.execute(select(jobs.c.id).where(_build_lease_filter(lease))).first() is not None


def renew_lease(tx: Transaction, lease: Lease) -> None:
    _update_job(tx, lease, lease_ends_at=_compute_lease_end(tx))


def update_progress(tx: Transaction, lease: Lease, fraction: float) -> None:
    _update_job(tx, lease, progress=fraction)


def complete_job(tx: Transaction, lease: Lease) -> bool:
    """Mark the job ready. Store its result in the same transaction, only if this returns True."""
    return _update_job(
        tx, lease, status="ready", progress=1, lease=None, finished_at=get_current_time()
    )


def fail_job(tx: Transaction, lease: Lease, code: str, detail: str) -> None:
    error = {"code": code, "detail": detail}
    _update_job(tx, lease, status="failed", error=error, lease=None, finished_at=get_current_time())


def requeue_job(tx: Transaction, lease: Lease, *, counts_as_attempt: bool) -> None:
    """Queue the job again. A worker's graceful shutdown does not count as an attempt."""
    attempts = jobs.c.attempts if counts_as_attempt else jobs.c.attempts - 1
    _update_job(tx, lease, status="queued", progress=0, lease=None, attempts=attempts)


def _update_job(tx: Transaction, lease: Lease, /, **values: Any) -> bool:
    """Update the job if `lease` is still its current lease, and return whether it is."""
    return tx.execute(jobs.update().where(_build_lease_filter(lease)).values(values)).rowcount == 1


def _build_lease_filter(lease: Lease) -> ColumnElement[bool]:
    return (jobs.c.id == lease.job_id) & (jobs.c.lease == lease.token)


def _build_claimable_filter() -> ColumnElement[bool]:
    has_expired_lease = (jobs.c.status == "running") & (jobs.c.lease_ends_at < get_current_time())
    return (jobs.c.status == "queued") | has_expired_lease


def _compute_lease_end(tx: Transaction) -> datetime:
    return get_current_time() + timedelta(seconds=tx.settings.job_lease_seconds)
