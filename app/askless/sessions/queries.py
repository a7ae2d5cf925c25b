"""Finding sessions by their attributes, for FHIR, exports, monitoring and recalibration."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from sqlalchemy import ColumnElement, and_, exists, func, select, true

from askless.calibrations.loaded import LoadedCalibration
from askless.core.fields import Period
from askless.core.secrets import compute_digest, compute_respondent_id
from askless.database.transaction import Transaction
from askless.sessions.models import Session, Status
from askless.sessions.schemas import SessionRequest
from askless.sessions.storage import build_access_filter, build_session, disable_index, find_session
from askless.sessions.tables import sessions
from askless_engines.core.arrays import UNASKED
from askless_engines.data.responses import Responses

FETCH_BATCH_SIZE = 1_000


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionSelection:
    """Conditions on sessions. None matches every value."""

    ids: Collection[str] | None = None
    screener: str | None = None
    calibration_id: str | None = None
    statuses: Collection[Status] | None = None
    period: Period | None = None
    created_after: datetime | None = None
    only_full_forms: bool = False  # other than requested ones


def iter_sessions(tx: Transaction, selection: SessionSelection) -> Iterator[Session]:
    """Yield the selected sessions that the caller may read, newest first, a batch at a time."""
    query = select(sessions).where(_build_filter(tx, selection)).order_by(sessions.c.id.desc())
    with tx.execute(query.execution_options(yield_per=FETCH_BATCH_SIZE)) as rows:
        yield from map(build_session, rows)


def iter_sessions_after(
    tx: Transaction, selection: SessionSelection, after_id: str, limit: int
) -> Iterator[Session]:
    """Yield up to `limit` selected sessions with an id above `after_id`, oldest first."""
    query = select(sessions).where(_build_filter(tx, selection), sessions.c.id > after_id)
    with tx.execute(query.order_by(sessions.c.id).limit(limit)) as rows:
        yield from map(build_session, rows)


def count_sessions(tx: Transaction, selection: SessionSelection) -> int:
    return tx.count_rows(_build_filter(tx, selection))


def find_latest_session_id(tx: Transaction, selection: SessionSelection) -> str | None:
    return tx.execute(select(func.max(sessions.c.id)).where(_build_filter(tx, selection))).scalar()


def list_calibration_ids(tx: Transaction, selection: SessionSelection) -> list[str]:
    """Return the ids of the calibrations that the selected sessions ran, sorted."""
    query = select(sessions.c.calibration_id).where(_build_filter(tx, selection)).distinct()
    return sorted(tx.execute(query).scalars())


def is_unopened(session_id: ColumnElement[str]) -> ColumnElement[bool]:
    """Return the SQL condition that a session is in progress, and has had no answer."""
    return exists().where(
        sessions.c.id == session_id,
        disable_index(sessions.c.status) == "in_progress",
        sessions.c.active_at == sessions.c.created_at,
    )


def find_token_session(tx: Transaction) -> Session | None:
    """Return the session of the caller's token, with no lock and no check that it is current."""
    return find_session(tx, sessions.c.id == tx.caller.session_id)


def find_session_by_id(tx: Transaction, session_id: str) -> Session | None:
    """Return a session that the calling member of staff may read, with no lock."""
    return find_session(tx, sessions.c.id == session_id, build_access_filter(tx.caller))


def find_session_by_key(tx: Transaction, idempotency_key: str) -> Session | None:
    """Return the session that `idempotency_key` started at the caller's site, with no lock."""
    has_key = sessions.c.idempotency_digest == compute_digest(idempotency_key)
    return find_session(tx, sessions.c.site == tx.caller.site, has_key)


def list_subject_sessions(tx: Transaction, request: SessionRequest) -> list[Session]:
    """Return this site's sessions of a request's subject and screener, newest first."""
    if request.subject is None:
        return []
    query = select(sessions).filter_by(subject=request.subject).order_by(sessions.c.id.desc())
    expected = tx.caller.site, request.screener, request.subject_system
    candidates = map(build_session, tx.execute(query))
    return [
        each for each in candidates if (each.site, each.screener, each.subject_system) == expected
    ]


def convert_to_responses(calibration: LoadedCalibration, selected: Sequence[Session]) -> Responses:
    """Return one row for each session. A declined item is a blank, and a subject is a digest."""
    rows = [calibration.encode_answers(session.values) for session in selected]
    answers = np.maximum(np.array(rows, dtype=np.int8), UNASKED)
    return Responses(
        calibration.instrument,
        answers.reshape(len(selected), len(calibration.items)),
        respondents=np.array(
            [compute_respondent_id(s.site, s.subject, s.subject_system) for s in selected],
            dtype=object,
        ),
        adaptive=np.array([not each.is_sampled_full_form for each in selected], dtype=bool),
        sources=np.array([session.id for session in selected], dtype=object),
    )


def _build_filter(tx: Transaction, selection: SessionSelection) -> ColumnElement[bool]:
    conditions = [build_access_filter(tx.caller)]
    if selection.ids is not None:
        conditions.append(sessions.c.id.in_(selection.ids))
    if selection.screener:
        conditions.append(sessions.c.screener == selection.screener)
    if selection.calibration_id:
        conditions.append(sessions.c.calibration_id == selection.calibration_id)
    if selection.statuses:
        conditions.append(sessions.c.status.in_(selection.statuses))
    if selection.period:
        conditions.append(selection.period.build_filter(sessions.c.created_at))
    if selection.created_after:
        conditions.append(sessions.c.created_at >= selection.created_after)
    if selection.only_full_forms:
        conditions.append(sessions.c.full_form == true())  # as the partial index spells it
        conditions.append(~sessions.c.full_form_requested)
    return and_(*conditions)
