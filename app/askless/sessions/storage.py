"""Loading, locking and saving sessions, with the rules for who may access which."""

import sys
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select, true

from askless.calibrations.loaded import get_loaded_calibration
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.ehr.records import enqueue_write
from askless.notifications.events import EventType, enqueue_event
from askless.sessions.errors import SessionNotFoundError, TabletLockedError
from askless.sessions.models import Session
from askless.sessions.state import compute_review_reasons
from askless.sessions.tables import alerts, sessions

# Python matches interned keywords by identity, and any others by comparing each pair.
_FIELD_NAMES = tuple(sys.intern(str(column.key)) for column in sessions.c)
_HAS_ID = sessions.c.id == bindparam("session_id")
_SELECT_SESSION = select(sessions).where(_HAS_ID)
_LOCK_SESSION = _SELECT_SESSION.with_for_update(key_share=True)
_UPDATE_SESSION = sessions.update().where(_HAS_ID)
_FIND_OPEN_ALERT = (
    select(alerts.c.id)
    .where(alerts.c.session_id == bindparam("session_id"), alerts.c.acknowledged_at.is_(None))
    .limit(1)
)


def build_session(row: AnyRow) -> Session:
    """Return the session in a row of `select(sessions)`."""
    return Session(**dict(zip(_FIELD_NAMES, row, strict=True)))


def build_access_filter(
    caller: Caller, site: ColumnElement[str] = sessions.c.site
) -> ColumnElement[bool]:
    """Return the condition for the sessions that a member of staff may list."""
    return true() if caller.role == "admin" else site == caller.site


def disable_index(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """Wrap `column` in an expression, so that SQLite does not prefer its index to a better one."""
    return func.coalesce(column, column)


def open_session(tx: Transaction, session_id: str) -> Session:
    """Lock a session that the caller may read and change."""
    session = lock_session(tx, session_id)
    require_access(tx, session)
    return session


def lock_session(tx: Transaction, session_id: str) -> Session:
    """Lock a session that the caller's credential was ever valid for, and expire it if due.

    Any other session is reported as not found. The credential may since have lost its access,
    so call `require_access` before returning anything of the session.

    A read transaction takes no lock. It returns the expired state, and defers storing it.
    """
    row = tx.execute(
        _SELECT_SESSION if tx.is_read_only else _LOCK_SESSION, {"session_id": session_id}
    ).first()
    session = build_session(row) if row else None
    if session is None or not _was_granted(tx, session):
        raise SessionNotFoundError(session_id)
    if session.status == "in_progress" and session.expires_at <= get_current_time():
        session.status, session.ended_at = "expired", session.expires_at
        update_review_state(tx, session)
        if tx.is_read_only:
            tx.write_or_defer(lambda tx: lock_session(tx, session_id))
        else:
            save_session(tx, session, "status", "ended_at")
            enqueue_session_event(tx, "session.expired", session)
    return session


def require_access(tx: Transaction, session: Session) -> None:
    """Raise if the caller is a patient whose token is retired, locked or on another session."""
    caller = tx.caller
    if caller.role != "patient":
        return
    if caller.is_retired or caller.session_id != session.id:
        raise SessionNotFoundError(session.id)
    if (locks_at := compute_lock_time(tx, session)) and get_current_time() > locks_at:
        raise TabletLockedError("This tablet has locked. Ask staff to hand it over.")


def compute_lock_time(tx: Transaction, session: Session) -> datetime | None:
    """Return when the caller's token locks if it stays idle, or None if it is no tablet's."""
    if tx.caller.tablet_since is None:
        return None
    idle_timeout = timedelta(minutes=tx.settings.tablet_idle_minutes)
    return max(tx.caller.tablet_since, session.active_at) + idle_timeout


def compute_expiry_time(tx: Transaction, open_until: datetime | None = None) -> datetime:
    """Return when a session that is active now expires, which is not before `open_until`."""
    expires_at = get_current_time() + timedelta(hours=tx.settings.session_idle_hours)
    return max(expires_at, open_until or expires_at)


def find_session(tx: Transaction, *conditions: ColumnElement[bool]) -> Session | None:
    """Return the newest session that meets `conditions`, with no lock or access check."""
    query = select(sessions).where(*conditions).order_by(sessions.c.id.desc()).limit(1)
    row = tx.execute(query).first()
    return build_session(row) if row else None


def list_series(tx: Transaction, session: Session) -> list[Session]:
    """Return the sessions that share a link with `session`, itself included, in order."""
    series = [session]
    if not session.in_series:
        return series
    while series[0].follows and (earlier := find_session(tx, sessions.c.id == series[0].follows)):
        series.insert(0, earlier)
    while later := find_session(tx, sessions.c.follows == series[-1].id):
        series.append(later)
    return series


def select_unfinished(series: list[Session]) -> list[Session]:
    return [
        each
        for each in series
        if each.status == "in_progress" and each.expires_at > get_current_time()
    ]


def save_session(tx: Transaction, session: Session, *field_names: str) -> None:
    """Write the named fields only, which leaves the indexes on the others untouched."""
    values = {name: getattr(session, name) for name in field_names}
    tx.execute(_UPDATE_SESSION, values | {"session_id": session.id})


def record_activity(tx: Transaction, session: Session, *field_names: str) -> None:
    """Restart the idle timeouts of a session and its series, and save the named fields too."""
    session.active_at = get_current_time()
    session.expires_at = compute_expiry_time(tx, session.open_until)
    save_session(tx, session, "active_at", "expires_at", *field_names)
    series = list_series(tx, session)
    extend_expiry(tx, select_unfinished(series[series.index(session) + 1 :]))


def extend_expiry(tx: Transaction, waiting: list[Session]) -> None:
    """Keep sessions from expiring while they wait for their patient."""
    for session in waiting:
        session.expires_at = compute_expiry_time(tx, session.open_until)
        save_session(tx, session, "expires_at")


def update_review_state(tx: Transaction, session: Session) -> None:
    """Recompute the review reasons and whether the session is on the worklist.

    An alert is cleared by its acknowledgement and any other reason by a review, in either
    order. A reason that goes away and returns needs a new review.
    """
    stored = session.review_reasons, session.reviewed_reasons, session.awaiting_review
    reasons = compute_review_reasons(session, get_loaded_calibration(tx, session.calibration_id))
    session.review_reasons = reasons
    session.reviewed_reasons = [reason for reason in session.reviewed_reasons if reason in reasons]
    session.awaiting_review = session.has_unreviewed_reasons or (
        "alert" in reasons and _has_open_alert(tx, session)
    )
    current = session.review_reasons, session.reviewed_reasons, session.awaiting_review
    if current != stored and not tx.is_read_only:
        save_session(tx, session, "review_reasons", "reviewed_reasons", "awaiting_review")


def enqueue_session_event(tx: Transaction, event_type: EventType, session: Session) -> None:
    enqueue_event(tx, event_type, session.site, session.id, needs_review=session.needs_review)


def enqueue_write_back(tx: Transaction, session: Session) -> None:
    """Queue an update of the patient's EHR, if any, after a change to a locked session."""
    if session.subject and session.subject_system and session.status in ("completed", "voided"):
        enqueue_write(tx, session.id, session.site, session.subject_system)


def _was_granted(tx: Transaction, session: Session) -> bool:
    """A token is granted every session of its series, and a clinic every session of its site."""
    caller = tx.caller
    if caller.role == "patient":
        return any(caller.session_id == each.id for each in list_series(tx, session))
    return caller.role == "admin" or caller.site == session.site


def _has_open_alert(tx: Transaction, session: Session) -> bool:
    return tx.execute(_FIND_OPEN_ALERT, {"session_id": session.id}).first() is not None
