"""The sessions that hold successive versions of one patient's response."""

from contextlib import suppress

from sqlalchemy import select

from askless.database.transaction import Transaction
from askless.sessions.errors import SessionNotFoundError
from askless.sessions.models import Session
from askless.sessions.storage import open_session
from askless.sessions.tables import sessions


def open_latest_version(tx: Transaction, session_id: str) -> Session:
    """Lock a session and its successors for the same patient, and return the last."""
    session = open_session(tx, session_id)
    with suppress(SessionNotFoundError):  # the successor was erased
        while session.replaced_by:
            successor = open_session(tx, session.replaced_by)
            if _get_patient(successor) != _get_patient(session):
                break
            session = successor
    return session


def list_version_ids(tx: Transaction, latest: Session) -> list[str]:
    """Return the id of `latest`, then those of the patient's sessions that it replaces."""
    query = select(sessions.c.id, sessions.c.replaced_by).filter_by(**_get_patient(latest))
    rows = tx.execute(query.where(sessions.c.replaced_by.is_not(None))).all()
    version_ids = [latest.id]
    for version_id in version_ids:  # the list grows during the loop
        version_ids += [row.id for row in rows if row.replaced_by == version_id]
    return version_ids


def _get_patient(session: Session) -> dict[str, str | None]:
    return {
        "site": session.site,
        "subject": session.subject,
        "subject_system": session.subject_system,
    }
