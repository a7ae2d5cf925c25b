"""What staff record about a session: acknowledgements, reviews and voiding."""

from collections.abc import Collection

from sqlalchemy import select

from askless.audit.service import record_audit_entries, record_audit_entry
from askless.calibrations.loaded import ItemAnswer
from askless.core.clock import get_current_time
from askless.database.paging import Page, fetch_page
from askless.database.transaction import Transaction
from askless.sessions.alerts import list_session_alerts, move_alerts
from askless.sessions.deterioration import update_deterioration
from askless.sessions.errors import AlertNotFoundError, SessionChangedError
from askless.sessions.lifecycle import open_series
from askless.sessions.models import Session, StoredNote
from askless.sessions.replacements import open_latest_version
from askless.sessions.schemas import Alert, AlertFilter, StaffNote, StaffSession
from askless.sessions.storage import (
    build_access_filter,
    enqueue_write_back,
    open_session,
    save_session,
    update_review_state,
)
from askless.sessions.tables import alerts, sessions
from askless.sessions.views import build_staff_view

_IS_OPEN = alerts.c.acknowledged_at.is_(None)


def list_alerts(tx: Transaction, filters: AlertFilter) -> Page[Alert]:
    query = select(alerts).join(sessions).where(build_access_filter(tx.caller))
    if filters.acknowledged is not None:
        query = query.where(~_IS_OPEN if filters.acknowledged else _IS_OPEN)
    page = fetch_page(tx, query, alerts.c.id, filters, lambda row: Alert(**row._asdict()))
    record_audit_entries(tx, "session.list", {alert.session_id for alert in page.items})
    return page


def acknowledge_alert(tx: Transaction, alert_id: str, staff_note: StaffNote) -> Alert:
    """Record the first acknowledgement of an alert. A later, different note joins the reviews."""
    query = select(sessions.c.id).join(alerts).where(alerts.c.id == alert_id)
    session_id = tx.execute(query.where(build_access_filter(tx.caller))).scalar()
    if session_id is None:
        raise AlertNotFoundError(alert_id)
    session = open_session(tx, session_id)
    values = {
        "acknowledged_at": get_current_time(),
        "acknowledged_by": tx.caller.name,
        "note": staff_note.note,
    }
    tx.execute(alerts.update().where(alerts.c.id == alert_id, _IS_OPEN).values(values))
    alert = next(each for each in list_session_alerts(tx, session) if each.id == alert_id)
    if staff_note.note not in (None, alert.note, *(each["note"] for each in session.reviews)):
        session.reviews.append(_sign_note(tx, staff_note.note))
        save_session(tx, session, "reviews")
    update_review_state(tx, session)
    record_audit_entry(tx, "alert.acknowledge", alert_id)
    return alert


def review_session(
    tx: Transaction,
    session_id: str,
    staff_note: StaffNote,
    seen_reasons: Collection[str] | None = None,
) -> StaffSession:
    """Clear every review reason but an alert, which is acknowledged by its id.

    With `seen_reasons`, the review is rejected if a reason arose after the reviewer read them.
    """
    session = open_session(tx, session_id)
    if seen_reasons is not None and not set(session.review_reasons) <= set(seen_reasons):
        detail = "There is a new reason for review. Read it, then record again."
        raise SessionChangedError(detail)
    session.reviews.append(_sign_note(tx, staff_note.note))
    session.reviewed_reasons = list(session.review_reasons)
    save_session(tx, session, "reviews", "reviewed_reasons")
    update_review_state(tx, session)
    record_audit_entry(tx, "session.review", session.id)
    return build_staff_view(tx, session)


def void_session(tx: Transaction, session_id: str, staff_note: StaffNote) -> StaffSession:
    """Remove a session's result. Its review reasons stand, since somebody gave those answers."""
    session = open_session(tx, session_id)
    _mark_voided(tx, session, staff_note.note)
    return build_staff_view(tx, session)


def void_series(tx: Transaction, session_id: str, staff_note: StaffNote) -> None:
    """Void a session and the others that share its link, each in its latest version."""
    for session in open_series(tx, session_id):
        _mark_voided(tx, open_latest_version(tx, session.id), staff_note.note)


def replace_session(
    tx: Transaction, session: Session, successor: Session, answers: Collection[ItemAnswer]
) -> None:
    """Void a locked session in favour of a `successor` that is about to receive `answers`."""
    _mark_voided(tx, session, "Replaced by a later version of the response.")
    session.replaced_by = successor.id
    save_session(tx, session, "replaced_by")
    move_alerts(tx, session, successor, answers)
    update_review_state(tx, session)
    update_review_state(tx, successor)


def _mark_voided(tx: Transaction, session: Session, note: str | None) -> None:
    if session.status != "voided":
        session.status, session.voiding = "voided", _sign_note(tx, note)
        session.ended_at = session.ended_at or get_current_time()
        save_session(tx, session, "status", "voiding", "ended_at")
        enqueue_write_back(tx, session)
        update_deterioration(tx, session)
    record_audit_entry(tx, "session.void", session.id)


def _sign_note(tx: Transaction, note: str | None) -> StoredNote:
    return StoredNote(by=tx.caller.name, at=get_current_time().isoformat(), note=note)
