"""Searching sessions by patient and by when they were answered, in resumable order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, and_, false, func, literal, or_, select, tuple_

from askless.database.schema import UtcDateTime
from askless.database.transaction import Transaction
from askless.sessions.models import Session
from askless.sessions.storage import build_access_filter, build_session, disable_index
from askless.sessions.tables import sessions

SearchOrder = Literal["newest_stored", "newest_answered", "oldest_answered"]

FETCH_BATCH_SIZE = 50

_ANSWERED_AT = func.coalesce(sessions.c.authored_at, sessions.c.active_at, type_=UtcDateTime)


class SubjectPattern(NamedTuple):
    subject: str
    system: str | None
    matches_any_system: bool = False


class Position(NamedTuple):
    """A session's sort key in every order."""

    answered_at: datetime
    session_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionSearch:
    subject_groups: Sequence[Sequence[SubjectPattern]]  # a session matches a pattern of each group
    answered_from: datetime | None
    answered_before: datetime | None
    order: SearchOrder
    start: Position | None  # inclusive


def get_position(session: Session) -> Position:
    return Position(session.authored_at or session.active_at, session.id)


def iter_matching_sessions(tx: Transaction, search: SessionSearch, limit: int) -> Iterator[Session]:
    """Yield up to `limit` matching sessions that the caller may read. They are not audited."""
    key: list[ColumnElement[Any]] = [sessions.c.id]
    if search.order != "newest_stored":
        key.insert(0, _ANSWERED_AT)
    is_ascending = search.order == "oldest_answered"
    query = select(sessions).where(_build_filter(tx, search))
    if search.start:
        values = (literal(search.start.answered_at, UtcDateTime), literal(search.start.session_id))
        start = tuple_(*values[-len(key) :])
        query = query.where(tuple_(*key) >= start if is_ascending else tuple_(*key) <= start)
    query = query.order_by(*(column if is_ascending else column.desc() for column in key))
    with tx.execute(query.limit(limit).execution_options(yield_per=FETCH_BATCH_SIZE)) as rows:
        yield from map(build_session, rows)


def _build_filter(tx: Transaction, search: SessionSearch) -> ColumnElement[bool]:
    site = sessions.c.site
    conditions = [
        build_access_filter(tx.caller, disable_index(site) if search.subject_groups else site),
        *(or_(false(), *map(_build_subject_filter, group)) for group in search.subject_groups),
    ]
    if search.answered_from:
        conditions.append(search.answered_from <= _ANSWERED_AT)
    if search.answered_before:
        conditions.append(search.answered_before > _ANSWERED_AT)
    return and_(*conditions)


def _build_subject_filter(pattern: SubjectPattern) -> ColumnElement[bool]:
    has_subject = sessions.c.subject == pattern.subject
    if pattern.matches_any_system:
        return has_subject
    return has_subject & (sessions.c.subject_system == pattern.system)
