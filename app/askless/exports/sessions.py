"""Export of sessions as CSV. It streams in batches, so memory does not grow with its size."""

from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from askless.audit.exports import SESSIONS_EXPORTED, encode_batch, record_export_batch
from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import AnswerValues, LoadedCalibration, get_loaded_calibration
from askless.context import Context
from askless.core.caller import Caller
from askless.core.fields import Period
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.screeners.service import get_screener_row
from askless.sessions.decisions import (
    DecisionFields,
    ResultFields,
    ScoreFields,
    build_decision_fields,
)
from askless.sessions.models import Session
from askless.sessions.queries import SessionSelection, iter_sessions_after, list_calibration_ids
from askless_engines.data.instrument import Name
from askless_engines.report import Cell
from askless_engines.report.formatting import CSV_LINE_END, format_csv

CELLS_PER_BATCH = 50_000

ItemState = Literal["answered", "declined", "unanswered", "not_asked"]


class SessionExportRequest(Period):
    layout: Literal["wide", "long"] = "wide"
    """`wide` has a row for each session, and `long` for each item of each session."""
    screener: Name | None = None


class _SessionCells(NamedTuple):
    """The first columns of both layouts. The field names are the published header."""

    needs_review: int
    review_reasons: str
    session: str
    site: str
    subject: str | None
    screener: str
    calibration: str
    language: str
    full_form: int
    status: str
    started_at: str
    ended_at: str | None
    result: str | None
    band: int | None
    reason: str | None
    probability: float | None
    score: float | None
    lowest_score: float | None
    highest_score: float | None
    subject_system: str | None
    authored_at: str | None
    score_id: str | None


class _SeverityCells(NamedTuple):
    """The columns that follow those of `_SessionCells`, for the same score."""

    severity_band: str | None = None
    prorated_score: float | None = None
    estimate_metric: str | None = None
    estimate_value: float | None = None
    estimate_standard_error: float | None = None
    estimate_low: float | None = None
    estimate_high: float | None = None


# Each score of an instrument with several has these columns, as `SCORE_ID:NAME`.
_SCORE_COLUMNS = (
    "result",
    "band",
    "score",
    "lowest_score",
    "highest_score",
    *_SeverityCells._fields,
)


class _Columns(NamedTuple):
    """The ids that have columns: those of every calibration that the selected sessions ran."""

    item_ids: list[str]
    score_ids: list[str]


class _ItemCells(NamedTuple):
    """The remaining columns of the long layout. The field names are the published header."""

    item: str
    order: int | None
    state: ItemState
    value: int | None = None
    alert: int | None = None
    answered_at: str | None = None


async def export_sessions(context: Context, request: SessionExportRequest) -> AsyncIterator[str]:
    """Return the CSV text in chunks. Errors are raised by this call, before any chunk is sent."""
    columns = await context.read(_list_columns, request)
    entry_id = await context.write(_record_export, request)

    async def iter_chunks() -> AsyncIterator[str]:
        yield format_csv([_build_header(request, columns)])
        after_id: str | None = "" if columns.item_ids else None
        while after_id is not None:
            chunk, after_id = await context.offload(
                _export_batch, request, entry_id, columns, after_id
            )
            yield chunk

    return iter_chunks()


def _record_export(tx: Transaction, request: SessionExportRequest) -> str:
    """Audit the export with its filters, and return the entry's id. No `site` means every site."""
    site = None if tx.caller.role == "admin" else tx.caller.site
    filters = request.model_dump(mode="json")
    return record_audit_entry(tx, SESSIONS_EXPORTED, request.screener, site=site, **filters)


def _list_columns(tx: Transaction, request: SessionExportRequest) -> _Columns:
    if request.screener:
        get_screener_row(tx, request.screener)  # raises if it does not exist
    item_ids: list[str] = []
    score_ids: list[str] = []
    for calibration_id in list_calibration_ids(tx, _build_selection(request)):
        calibration = get_loaded_calibration(tx, calibration_id)
        item_ids += calibration.items
        if len(calibration.scores) > 1:
            score_ids += calibration.scores
    return _Columns(list(dict.fromkeys(item_ids)), list(dict.fromkeys(score_ids)))


def _build_selection(request: SessionExportRequest) -> SessionSelection:
    return SessionSelection(screener=request.screener, period=request)


def _build_header(request: SessionExportRequest, columns: _Columns) -> tuple[str, ...]:
    """Return the column names. An item id that equals a session column's name gets a prefix."""
    score_columns = (f"{each}:{name}" for each in columns.score_ids for name in _SCORE_COLUMNS)
    first_columns = (*_SessionCells._fields, *_SeverityCells._fields, *score_columns)
    if request.layout == "long":
        return first_columns + _ItemCells._fields
    item_columns = (f"item_{name}" if name in first_columns else name for name in columns.item_ids)
    return *first_columns, *item_columns


def _export_batch(
    database: Database,
    caller: Caller,
    request: SessionExportRequest,
    entry_id: str,
    columns: _Columns,
    after_id: str,
) -> tuple[str, str | None]:
    """Return the CSV lines of the sessions after `after_id`, and the next `after_id` or None.

    Their ids are first added to the audit entry `entry_id`, so no session is sent unrecorded.
    """
    batch_size = max(CELLS_PER_BATCH // len(columns.item_ids), 1)
    session_ids, lines = [], []
    with database.begin_read(caller) as tx:
        # Each session is released once it is formatted, so garbage collections stay short.
        sessions = iter_sessions_after(tx, _build_selection(request), after_id, batch_size)
        for calibration_id, group in groupby(sessions, attrgetter("calibration_id")):
            calibration = get_loaded_calibration(tx, calibration_id)
            for session in group:
                session_ids.append(session.id)
                lines.append(_format_session(session, calibration, request, columns))
    if session_ids:
        batch = encode_batch(session_ids)
        with database.begin_write(caller) as tx:
            record_export_batch(tx, entry_id, batch)
    return "".join(lines), session_ids[-1] if len(session_ids) == batch_size else None


def _format_session(
    session: Session,
    calibration: LoadedCalibration,
    request: SessionExportRequest,
    columns: _Columns,
) -> str:
    """Return the session's CSV lines. In the long layout, they all start with the same cells."""
    first_cells = _build_first_cells(session, calibration, columns.score_ids)
    if request.layout == "wide":
        return format_csv([first_cells + _build_wide_cells(session, calibration, columns.item_ids)])
    prefix = format_csv([(*first_cells, None)]).removesuffix(CSV_LINE_END)
    # No item cell holds a line break.
    item_lines = format_csv(_iter_long_cells(session, calibration)).splitlines(keepends=True)
    return "".join(prefix + line for line in item_lines)


def _build_wide_cells(
    session: Session, calibration: LoadedCalibration, item_ids: list[str]
) -> tuple[Cell, ...]:
    """Return each item's value or else its state. Another instrument's item is blank."""
    values = session.values
    states = _classify_items(session, calibration, values)
    return tuple(
        [values[each] if states.get(each) == "answered" else states.get(each) for each in item_ids]
    )


def _iter_long_cells(session: Session, calibration: LoadedCalibration) -> Iterator[_ItemCells]:
    """Yield the cells of each item of the instrument, whether or not it was asked."""
    responses = session.responses
    indices = {response["item"]: index for index, response in enumerate(responses)}
    for item_id, state in _classify_items(session, calibration, session.values).items():
        if item_id not in indices:
            yield _ItemCells(item=item_id, order=None, state=state)
            continue
        response = responses[indices[item_id]]
        yield _ItemCells(
            item=item_id,
            order=indices[item_id] + 1,
            state=state,
            value=response["value"],
            alert=int(response["value"] in calibration.alert_values.get(item_id, ())),
            answered_at=response["at"],
        )


def _classify_items(
    session: Session, calibration: LoadedCalibration, values: AnswerValues
) -> dict[str, ItemState]:
    """Return the state of each item, in instrument order."""
    states: dict[str, ItemState] = dict.fromkeys(calibration.items, "not_asked")
    if pending_item_id := session.step["item"]:
        states[pending_item_id] = "unanswered"
    for item_id, value in values.items():
        states[item_id] = "declined" if value is None else "answered"
    return states


def _build_first_cells(
    session: Session, calibration: LoadedCalibration, score_ids: list[str]
) -> tuple[Cell, ...]:
    """Return the cells that precede those of the items, in both layouts."""
    decision = build_decision_fields(session, calibration)
    cells: list[Cell] = [*_build_session_cells(session, decision), *_build_severity_cells(decision)]
    if score_ids:
        scores = {each["score_id"]: each for each in decision["scores"]} if decision else {}
        results = {each["score_id"]: each for each in decision["results"]} if decision else {}
        for score_id in score_ids:
            cells += _build_score_cells(scores.get(score_id), results.get(score_id))
    return tuple(cells)


def _build_score_cells(score: ScoreFields | None, result: ResultFields | None) -> tuple[Cell, ...]:
    if score is None:
        return (None,) * len(_SCORE_COLUMNS)
    result_cells = (result["result"], result["band"]) if result else (None, None)
    return *result_cells, score["score"], *score["score_range"], *_build_severity_cells(score)


def _build_severity_cells(score: ScoreFields | None) -> _SeverityCells:
    if score is None:
        return _SeverityCells()
    if (estimate := score["estimate"]) is None:
        return _SeverityCells(score["severity"], score["prorated_score"])
    return _SeverityCells(
        score["severity"],
        score["prorated_score"],
        estimate["metric"],
        estimate["value"],
        estimate["standard_error"],
        *estimate["interval"],
    )


def _build_session_cells(session: Session, decision: DecisionFields | None) -> _SessionCells:
    min_score, max_score = decision["score_range"] if decision else (None, None)
    return _SessionCells(
        needs_review=int(session.needs_review),
        review_reasons=" ".join(session.review_reasons),
        session=session.id,
        site=session.site,
        subject=session.subject,
        screener=session.screener,
        calibration=session.calibration_id,
        language=session.language,
        full_form=int(session.is_sampled_full_form),
        status=session.status,
        started_at=session.created_at.isoformat(),
        ended_at=_format_timestamp(session.ended_at),
        result=decision["result"] if decision else None,
        band=decision["band"] if decision else None,
        reason=decision["reason"] if decision else None,
        probability=decision["probability"] if decision else None,
        score=decision["score"] if decision else None,
        lowest_score=min_score,
        highest_score=max_score,
        subject_system=session.subject_system,
        authored_at=_format_timestamp(session.authored_at),
        score_id=decision["score_id"] if decision else None,
    )


def _format_timestamp(timestamp: datetime | None) -> str | None:
    return timestamp.isoformat() if timestamp else None
