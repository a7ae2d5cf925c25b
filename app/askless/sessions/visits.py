"""Completed sessions in the order in which they were answered, for histories and reports."""

from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select

from askless.database.transaction import Transaction
from askless.sessions.models import ResponseLog, Session
from askless.sessions.storage import build_session, disable_index
from askless.sessions.subjects import SubjectKey
from askless.sessions.tables import alerts, sessions

# Larger batches outlive garbage collections, which then scan the whole heap.
_FETCH_BATCH_SIZE = 200
_AUTHORED_AT = func.coalesce(sessions.c.authored_at, sessions.c.ended_at)
_SELECT_VISITS = select(
    *sessions.c["id", "calibration_id", "subject", "subject_system"], _AUTHORED_AT
).where(disable_index(sessions.c.status) == "completed")
_SELECT_RESPONSE_LOGS = select(*sessions.c["id", "first_step", "response_history"]).where(
    sessions.c.id.in_(bindparam("session_ids", expanding=True))
)


class Visit(NamedTuple):
    """A completed session without its answers, which are far slower to load."""

    session_id: str
    calibration_id: str
    subject: str | None
    subject_system: str | None
    authored_at: datetime


class AlertTimes(NamedTuple):
    raised_at: datetime
    acknowledged_at: datetime | None


def get_visit_time(session: Session) -> datetime:
    """Return the `authored_at` of an ended session's visit."""
    return session.authored_at or session.ended_at or session.created_at


def list_subject_visits(
    tx: Transaction, key: SubjectKey, edge_count: int | None = None
) -> list[Visit]:
    """Return a subject's visits, oldest first. It makes no access check.

    `edge_count` bounds the work: it reads only that many of the first and of the last stored.
    """
    query = _SELECT_VISITS.where(
        sessions.c.subject == key.subject,
        sessions.c.subject_system == key.subject_system,
        disable_index(sessions.c.site) == key.site,
    ).limit(edge_count)
    visits = {Visit(*row) for row in tx.execute(query.order_by(sessions.c.id))}
    if len(visits) == edge_count:
        visits |= {Visit(*row) for row in tx.execute(query.order_by(sessions.c.id.desc()))}
    return sorted(visits, key=lambda visit: (visit.authored_at, visit.session_id))


def iter_site_visits(tx: Transaction, site: str, start: datetime) -> Iterator[Visit]:
    """Yield a site's visits from `start` on, by subject and then oldest first."""
    query = _SELECT_VISITS.where(sessions.c.site == site, start <= _AUTHORED_AT)
    order: tuple[ColumnElement[str], ...] = (sessions.c.subject, sessions.c.subject_system)
    query = query.order_by(*order, _AUTHORED_AT, sessions.c.id)
    with tx.execute(query.execution_options(yield_per=_FETCH_BATCH_SIZE)) as rows:
        yield from map(Visit._make, chain.from_iterable(rows.partitions()))


def load_sessions(tx: Transaction, visits: Collection[Visit]) -> dict[str, Session]:
    """Return the sessions of `visits` by id, without any that was erased meanwhile."""
    query = select(sessions).where(sessions.c.id.in_({visit.session_id for visit in visits}))
    return {row.id: build_session(row) for row in tx.execute(query)}


def iter_response_logs(
    tx: Transaction, session_ids: list[str]
) -> Iterator[tuple[str, ResponseLog]]:
    """Yield the id and the responses of each session, in no particular order."""
    for session_id, first_step, history in tx.execute(
        _SELECT_RESPONSE_LOGS, {"session_ids": session_ids}
    ):
        yield session_id, ResponseLog(first_step=first_step, response_history=history)


def iter_alert_times(
    tx: Transaction, site: str, start: datetime, end: datetime
) -> Iterator[AlertTimes]:
    """Yield the times of the alerts that were raised at `site` from `start` to `end`."""
    query = select(alerts.c.raised_at, alerts.c.acknowledged_at).join(sessions)
    is_at_site = disable_index(sessions.c.site) == site
    query = query.where(is_at_site, alerts.c.raised_at.between(start, end))
    with tx.execute(query.execution_options(yield_per=_FETCH_BATCH_SIZE)) as rows:
        yield from map(AlertTimes._make, rows)
