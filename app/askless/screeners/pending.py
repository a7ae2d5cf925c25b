"""Publications that wait for their calibration: storing, listing and cancelling them."""

from datetime import timedelta

from sqlalchemy import func, select

from askless.audit.service import record_audit_entry
from askless.core.clock import get_current_time
from askless.database.names import reject_case_conflict
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.jobs.errors import AlreadyFinishedError
from askless.jobs.service import join_job_status
from askless.screeners.errors import PendingPublicationNotFoundError
from askless.screeners.schemas import PendingPublicationView, PendingStatus, PublicationOptions
from askless.screeners.tables import pending_publications

FAILURE_NOTICE_PERIOD = timedelta(days=7)

_QUERY = join_job_status(select(pending_publications))
_COLUMNS = _QUERY.selected_columns
_IS_WAITING = _COLUMNS.outcome.is_(None) & _COLUMNS.status.in_(("queued", "running"))


def lock_publications(tx: Transaction) -> None:
    """Order this transaction with all others that publish, retire or cancel."""
    tx.acquire_advisory_lock("publications")


def add_pending_publication(
    tx: Transaction, name: str, calibration_id: str, options: PublicationOptions
) -> None:
    """Record the caller's request to publish a queued calibration as the screener `name`."""
    waiting_ids = _QUERY.with_only_columns(_COLUMNS.calibration_id).where(_IS_WAITING)
    is_waiting = pending_publications.c.calibration_id.in_(waiting_ids.correlate(None))
    reject_case_conflict(tx, "screener", pending_publications.c.screener, name, is_waiting)
    tx.insert(
        pending_publications,
        calibration_id=calibration_id,
        screener=name,
        author_id=tx.caller.id,
        author_name=tx.caller.name,
        options=options.model_dump(include=set(PublicationOptions.model_fields)),
    )


def find_pending_row(tx: Transaction, calibration_id: str) -> AnyRow | None:
    return tx.execute(_QUERY.where(_COLUMNS.calibration_id == calibration_id)).first()


def find_pending_publication(tx: Transaction, calibration_id: str) -> PendingPublicationView | None:
    row = find_pending_row(tx, calibration_id)
    return None if row is None else _build_view(row)


def list_pending_publications(tx: Transaction, paging: Paging) -> Page[PendingPublicationView]:
    """List the requests of every status, newest first."""
    return fetch_page(tx, _QUERY, pending_publications.c.calibration_id, paging, _build_view)


def list_unresolved_publications(tx: Transaction) -> list[PendingPublicationView]:
    """List the requests that wait, and those that were rejected or failed recently."""
    is_unsuccessful = func.coalesce(_COLUMNS.outcome, _COLUMNS.status).in_(("rejected", "failed"))
    is_recent = _COLUMNS.finished_at > get_current_time() - FAILURE_NOTICE_PERIOD
    query = _QUERY.where(_IS_WAITING | (is_unsuccessful & is_recent))
    return [_build_view(row) for row in tx.execute(query.order_by(_COLUMNS.calibration_id))]


def cancel_pending_publication(tx: Transaction, calibration_id: str) -> PendingPublicationView:
    """Cancel a waiting publication. Its calibration continues."""
    lock_publications(tx)
    pending = find_pending_publication(tx, calibration_id)
    if pending is None:
        raise PendingPublicationNotFoundError(calibration_id)
    if pending.status == "waiting":
        set_outcome(tx, calibration_id, "cancelled")
        record_audit_entry(tx, "calibration.cancel_publication", calibration_id)
    elif pending.status != "cancelled":
        raise AlreadyFinishedError(
            f"This publication no longer waits: its `status` is {pending.status!r}."
        )
    return pending.model_copy(update={"status": "cancelled"})


def supersede_pending_publications(tx: Transaction, name: str) -> None:
    """End the requests that wait to publish `name`, which must not undo a later decision."""
    for row in tx.execute(_QUERY.where(_IS_WAITING, _COLUMNS.screener == name)).all():
        set_outcome(tx, row.calibration_id, "superseded")


def set_outcome(
    tx: Transaction, calibration_id: str, outcome: PendingStatus, detail: str | None = None
) -> None:
    update = pending_publications.update().filter_by(calibration_id=calibration_id)
    tx.execute(update.values(outcome=outcome, detail=detail))


def _build_view(row: AnyRow) -> PendingPublicationView:
    job_outcome = row.status if row.status in ("failed", "cancelled") else "waiting"
    status = row.outcome or job_outcome
    return PendingPublicationView(
        calibration=row.calibration_id,
        screener=row.screener,
        requested_by=row.author_name,
        requested_at=row.created_at,
        status=status,
        detail=row.error["detail"] if status == "failed" else row.detail,
    )
