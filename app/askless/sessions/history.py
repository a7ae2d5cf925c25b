"""A subject's scores over time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from askless.audit.service import record_audit_entries
from askless.calibrations.loaded import LoadedCalibration, get_loaded_calibration
from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Line
from askless.database.paging import Page
from askless.database.transaction import Transaction
from askless.sessions import change
from askless.sessions.change import Change, Finding
from askless.sessions.decisions import build_decision_view
from askless.sessions.schemas import SessionScore
from askless.sessions.subjects import SubjectKey, list_similar_subjects, select_subject
from askless.sessions.visits import Visit, list_subject_visits, load_sessions
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen
from askless_engines.runtime.results import Result

_LOAD_BATCH_SIZE = 500


class HistoryQuery(Frozen):
    subject: Line = Field(examples=["chart-1042"])
    """Matched exactly."""
    site: Name | None = None
    """Needed where several sites use this reference."""
    subject_system: Line | None = None
    """Needed where several identifier systems use this reference. `none` selects no system."""
    cursor: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,9}$")] | None = None
    """The `next` of the page before."""
    limit: int = Field(200, ge=1, le=200)


class _Visit(BaseModel):
    session: str = Field(examples=[EXAMPLE_ID])
    instrument: str = Field(examples=["phq9"])
    calibration: str = Field(examples=[EXAMPLE_ID])
    authored_at: datetime = Field(description="A stored form's `authored`, else when it completed.")
    has_alert: bool


class HistoryEntry(SessionScore, _Visit):
    result: Result | None = Field(description="Null if the screener has no cutoff on this score.")
    change: Change | None = Field(
        None,
        description="Against the first entry of this score. Null for that entry, and for a score "
        "without `reliable_change`.",
    )
    change_since_previous: Change | None = None
    response: Finding | None = Field(
        None, description="PHQ-9 and GAD-7, from a first score of 10 or more: it fell by half."
    )
    remission: Finding | None = Field(
        None, description="PHQ-9 and GAD-7, from a first score of 10 or more: it is under 5."
    )

    @property
    def is_deterioration(self) -> bool:
        return "deteriorated" in (self.change, self.change_since_previous)


def get_history(tx: Transaction, query: HistoryQuery) -> Page[HistoryEntry]:
    """Return a page of a subject's entries, oldest first."""
    keys = (key for key in list_similar_subjects(tx, query.subject) if key.subject == query.subject)
    key = select_subject(tx, keys, query.site, query.subject_system)
    entries = list_history_entries(tx, key) if key else []
    start = int(query.cursor or 0)
    end = start + query.limit
    record_audit_entries(tx, "session.list", {entry.session for entry in entries[start:end]})
    return Page(items=entries[start:end], next=str(end) if end < len(entries) else None)


def list_history_entries(tx: Transaction, key: SubjectKey) -> list[HistoryEntry]:
    """Return all of a subject's entries, oldest first. The caller checks access, and audits."""
    return [*compare_visits(tx, list_subject_visits(tx, key))]


def compare_visits(tx: Transaction, visits: list[Visit]) -> Iterator[HistoryEntry]:
    """Yield an entry for each score of `visits`, compared with earlier ones of the same subject.

    Each subject's visits must be in chronological order.
    """
    earlier_entries: dict[tuple[str | None, ...], list[HistoryEntry]] = defaultdict(list)
    for visit, entry in _iter_entries(tx, visits):
        series_key = visit.subject, visit.subject_system, entry.instrument, entry.score_id
        if earlier := earlier_entries[series_key]:
            calibration = get_loaded_calibration(tx, visit.calibration_id)
            _set_changes(calibration, entry, earlier[0], earlier[-1])
        earlier.append(entry)
        yield entry


def group_by_score(entries: Iterable[HistoryEntry]) -> list[list[HistoryEntry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.instrument, entry.score_id].append(entry)
    return list(groups.values())


def _iter_entries(tx: Transaction, visits: list[Visit]) -> Iterator[tuple[Visit, HistoryEntry]]:
    for start in range(0, len(visits), _LOAD_BATCH_SIZE):
        batch = visits[start : start + _LOAD_BATCH_SIZE]
        sessions = load_sessions(tx, batch)
        for visit in batch:
            calibration = get_loaded_calibration(tx, visit.calibration_id)
            session = sessions.get(visit.session_id)
            if session is None or (decision := build_decision_view(session, calibration)) is None:
                continue  # it was erased or voided meanwhile
            results = {each.score_id: each.result for each in decision.results}
            for score in decision.scores:
                entry = HistoryEntry(
                    **vars(score),
                    session=session.id,
                    instrument=calibration.instrument.id,
                    calibration=calibration.id,
                    authored_at=visit.authored_at,
                    has_alert=session.has_alert,
                    result=results.get(score.score_id),
                )
                yield visit, entry


def _set_changes(
    calibration: LoadedCalibration, entry: HistoryEntry, first: HistoryEntry, previous: HistoryEntry
) -> None:
    score, score_range = calibration.scores[entry.score_id], entry.score_range
    entry.change = change.classify_change(score, first.score_range, score_range)
    entry.change_since_previous = change.classify_change(score, previous.score_range, score_range)
    if change.has_response_criteria(calibration.instrument, score):
        entry.response = change.classify_response(first.score_range, score_range)
        entry.remission = change.classify_remission(first.score_range, score_range)
