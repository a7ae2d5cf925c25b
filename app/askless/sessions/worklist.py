"""The session lists that clinicians work from. Each scans one index until its page is full."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, and_, case, exists, func, select, true

from askless.audit.service import record_audit_entries
from askless.core.clock import get_current_time
from askless.database.paging import Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.sessions.deterioration import IS_UNSEEN_DETERIORATION
from askless.sessions.schemas import NO_SYSTEM, SessionFilter, StaffSession
from askless.sessions.storage import build_access_filter, build_session, disable_index
from askless.sessions.tables import alerts, sessions
from askless.sessions.views import build_staff_views

Queue = Literal["alerts", "review", "deteriorated", "stalled", "in-progress", "all"]

MAX_EARLIER_RESULTS = 5

# In decreasing order of typical selectivity. The first that is given chooses the index.
_FILTER_COLUMNS = ("subject", "awaiting_review", "status", "screener", "site")
_IS_AWAITING_REVIEW = sessions.c.awaiting_review == true()
_IS_IN_PROGRESS = sessions.c.status == "in_progress"
_HAS_OPEN_ALERT = exists().where(
    alerts.c.session_id == sessions.c.id, alerts.c.acknowledged_by.is_(None)
)


def list_queues(
    tx: Transaction, paging_by_queue: dict[Queue, Paging]
) -> dict[Queue, Page[StaffSession]]:
    """Return a page of each queue from one snapshot, so that no session falls between two.

    The caller audits them with `record_listing`, since an unchanged refresh is no new access.
    """
    idle_since = get_current_time() - timedelta(minutes=tx.settings.tablet_idle_minutes)
    conditions: dict[Queue, ColumnElement[bool] | None] = {
        "alerts": _IS_AWAITING_REVIEW & _HAS_OPEN_ALERT,
        "review": _IS_AWAITING_REVIEW & ~_HAS_OPEN_ALERT,
        "deteriorated": IS_UNSEEN_DETERIORATION,
        "stalled": _IS_IN_PROGRESS & _build_stalled_filter(idle_since),
        "in-progress": _IS_IN_PROGRESS,
        "all": None,
    }
    return {
        queue: _fetch_page(tx, conditions[queue], paging)
        for queue, paging in paging_by_queue.items()
    }


def list_sessions(tx: Transaction, filters: SessionFilter) -> Page[StaffSession]:
    """Return a page of the sessions that match `filters`, newest first."""
    values = [(sessions.c[name], getattr(filters, name)) for name in _FILTER_COLUMNS]
    indexed_column = next((column for column, value in values if value), None)
    conditions = [
        (column if column is indexed_column else disable_index(column)) == value
        for column, value in values
        if value is not None
    ]
    if filters.subject_system:
        conditions.append(
            func.coalesce(sessions.c.subject_system, NO_SYSTEM) == filters.subject_system
        )
    if filters.since or filters.until:
        conditions.append(filters.build_filter(sessions.c.created_at))
    page = _fetch_page(tx, and_(*conditions) if conditions else None, filters)
    record_listing(tx, page.items)
    return page


def list_earlier_results(
    tx: Transaction, session: StaffSession, excluded_ids: list[str]
) -> Page[StaffSession]:
    """Return the subject's latest sessions before this one, by when they were answered."""
    if session.subject is None:
        return Page(items=[], next=None)
    # An abandoned session ends days after its last answer.
    completed_at = case((sessions.c.status == "completed", sessions.c.ended_at))
    answered_at = func.coalesce(sessions.c.authored_at, completed_at, sessions.c.active_at)
    own_time = tx.execute(select(answered_at).where(sessions.c.id == session.id)).scalar_one()
    query = (
        select(sessions)
        .filter_by(subject=session.subject, subject_system=session.subject_system)
        .where(disable_index(sessions.c.site) == session.site)
        .where(answered_at <= own_time)
        .where(sessions.c.id.not_in(excluded_ids))
        .order_by(answered_at.desc(), sessions.c.id.desc())
    )
    rows = tx.execute(query.limit(MAX_EARLIER_RESULTS + 1)).all()
    views = build_staff_views(tx, [build_session(row) for row in rows[:MAX_EARLIER_RESULTS]])
    record_listing(tx, views)
    return Page(items=views, next=views[-1].id if len(rows) > len(views) else None)


def count_open_alerts(tx: Transaction) -> int:
    """Count the unacknowledged alerts of every site."""
    return tx.count_rows(alerts.c.acknowledged_at.is_(None))


def count_awaiting_review(tx: Transaction) -> int:
    """Count the sessions of every site that await review."""
    return tx.count_rows(_IS_AWAITING_REVIEW)


def record_listing(tx: Transaction, listed: Iterable[StaffSession]) -> None:
    record_audit_entries(tx, "session.list", {session.id for session in listed})


def _build_stalled_filter(idle_since: datetime) -> ColumnElement[bool]:
    """Match a patient who stopped within a screener, or between it and the one before."""
    previous = sessions.alias("previous")
    stopped_between = exists().where(
        previous.c.id == sessions.c.follows,
        previous.c.status != "in_progress",
        previous.c.active_at > previous.c.created_at,
        previous.c.active_at < idle_since,
    )
    has_answers = sessions.c.active_at > sessions.c.created_at
    return (sessions.c.active_at < idle_since) & (has_answers | stopped_between)


def _fetch_page(
    tx: Transaction, condition: ColumnElement[bool] | None, paging: Paging
) -> Page[StaffSession]:
    """Scan the index of `condition`, or that of the caller's site if there is none."""
    query = select(sessions)
    if condition is None:
        query = query.where(build_access_filter(tx.caller))
    else:
        site = disable_index(sessions.c.site)
        query = query.where(condition, build_access_filter(tx.caller, site))
    page = fetch_page(tx, query, sessions.c.id, paging, build_session)
    return Page(items=build_staff_views(tx, page.items), next=page.next)
