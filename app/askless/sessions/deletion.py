"""Finding and deleting sessions for erasure and retention."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, select

from askless.database.transaction import Transaction
from askless.sessions.deterioration import IS_UNSEEN_DETERIORATION
from askless.sessions.models import Session
from askless.sessions.storage import build_session, disable_index
from askless.sessions.subjects import SubjectKey
from askless.sessions.tables import alerts, sessions


def list_subject_keys(tx: Transaction, subject: str) -> set[SubjectKey]:
    """Return the subjects with this reference, at every site and in every identifier system."""
    query = select(*sessions.c["site", "subject", "subject_system"]).filter_by(subject=subject)
    return {SubjectKey(*row) for row in tx.execute(query.distinct())}


def list_sessions_of_subject(tx: Transaction, key: SubjectKey) -> list[Session]:
    query = select(sessions).filter_by(subject=key.subject, subject_system=key.subject_system)
    query = query.where(disable_index(sessions.c.site) == key.site).order_by(sessions.c.id)
    return [build_session(row) for row in tx.execute(query)]


def list_alerted_session_ids(tx: Transaction, session_ids: Collection[str]) -> list[str]:
    """Return those of `session_ids` that have an unacknowledged alert, sorted."""
    is_open = alerts.c.session_id.in_(session_ids) & alerts.c.acknowledged_at.is_(None)
    return sorted(tx.execute(select(alerts.c.session_id).where(is_open).distinct()).scalars())


def list_session_ids_past_retention(tx: Transaction, ended_before: datetime) -> list[str]:
    """Return the sessions that ended before that time and that staff need not still see."""
    return list(tx.execute(select(sessions.c.id).where(_is_past_retention(ended_before))).scalars())


def lock_for_deletion(
    tx: Transaction, session_ids: Collection[str], ended_before: datetime | None = None
) -> list[str]:
    """Lock the sessions that exist and, given `ended_before`, are still past retention."""
    query = select(sessions.c.id).where(sessions.c.id.in_(session_ids))
    if ended_before:
        query = query.where(_is_past_retention(ended_before))
    # Locking in id order avoids deadlocks.
    return list(tx.execute(query.order_by(sessions.c.id).with_for_update()).scalars())


def delete_sessions(tx: Transaction, session_ids: Collection[str]) -> None:
    """Delete sessions, with their tokens, alerts and queued events."""
    tx.execute(sessions.delete().where(sessions.c.id.in_(session_ids)))


def _is_past_retention(ended_before: datetime) -> ColumnElement[bool]:
    is_on_worklist = sessions.c.awaiting_review | IS_UNSEEN_DETERIORATION
    return (sessions.c.ended_at < ended_before) & ~is_on_worklist
