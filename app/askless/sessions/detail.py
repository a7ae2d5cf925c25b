"""Reading one session. Each read by staff is recorded in the audit log."""

from dataclasses import dataclass

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import LoadedCalibration, get_loaded_calibration
from askless.database.paging import Page
from askless.database.transaction import Transaction
from askless.sessions.decisions import get_score_title
from askless.sessions.models import Session
from askless.sessions.replacements import open_latest_version
from askless.sessions.schemas import PatientSession, StaffSession, Trace
from askless.sessions.storage import list_series, open_session, select_unfinished
from askless.sessions.views import build_staff_view, build_staff_views, build_trace, build_view
from askless.sessions.wording import get_estimate_label
from askless.sessions.worklist import list_earlier_results, record_listing
from askless_engines.data.instrument import Instrument, Item, localize_text


@dataclass(frozen=True, slots=True)
class SessionDetail:
    """Everything on a clinician's page about one session."""

    session: StaffSession
    trace: Trace
    instrument: Instrument
    calibration: LoadedCalibration
    items: dict[str, Item]
    other_parts: list[StaffSession]  # the rest of its series, and their amendments
    earlier_results: Page[StaffSession]
    can_hand_over: bool
    has_unreviewed_reasons: bool

    def get_answer_label(self, item: str, value: int | None) -> str:
        labels = {option.value: option.label for option in self.items[item].options}
        return "Declined to answer" if value is None else localize_text(labels[value])

    @property
    def values(self) -> dict[str, int | None]:
        return {response.item: response.value for response in self.session.responses}

    @property
    def unanswered_items(self) -> list[Item]:
        known_ids = {*self.values, *(item.id for item in self.disabled_items)}
        return [item for item in self.instrument.items if item.id not in known_ids]

    @property
    def disabled_items(self) -> list[Item]:
        disabled_ids = self.calibration.classify_gated_items(self.values).disabled
        return [item for item in self.instrument.items if item.id in disabled_ids]

    @property
    def shows_scores(self) -> bool:
        """False for the predictors of an outcome, whose plain sum may mean nothing."""
        return all(target.outcome is None for target in self.calibration.targets.values())

    @property
    def estimate_labels(self) -> dict[str, str]:
        """The heading of each column of estimates in the trace, by score id."""
        if self.session.status == "voided" or not self.shows_scores:
            return {}
        scores = self.calibration.scores
        return {
            score_id: get_estimate_label(estimate)
            + (f", {get_score_title(scores[score_id])}" if len(scores) > 1 else "")
            for step in self.trace.steps
            for score_id, estimate in step.estimates.items()
        }


def read_session(tx: Transaction, session_id: str) -> Session:
    """Return a session that the caller may read, and audit a read by staff."""
    session = open_session(tx, session_id)
    if tx.caller.role != "patient":
        record_audit_entry(tx, "session.read", session.id)
    return session


def get_session(tx: Transaction, session_id: str) -> StaffSession | PatientSession:
    return build_view(tx, read_session(tx, session_id))


def get_trace(tx: Transaction, session_id: str) -> Trace:
    return build_trace(tx, read_session(tx, session_id))


def get_session_detail(tx: Transaction, session_id: str) -> SessionDetail:
    session = read_session(tx, session_id)
    calibration, series = (
        get_loaded_calibration(tx, session.calibration_id),
        list_series(tx, session),
    )
    view = build_staff_view(tx, session)
    parts = [part for part in series if part is not session]
    # An amendment takes a part's alerts to a session outside the series.
    latest_versions = [open_latest_version(tx, part.id) for part in parts if part.replaced_by]
    other_parts = build_staff_views(tx, list({s.id: s for s in parts + latest_versions}.values()))
    record_listing(tx, other_parts)
    return SessionDetail(
        session=view,
        trace=build_trace(tx, session),
        instrument=calibration.instrument,
        calibration=calibration,
        items=calibration.items,
        other_parts=other_parts,
        earlier_results=list_earlier_results(tx, view, [each.id for each in (view, *other_parts)]),
        has_unreviewed_reasons=session.has_unreviewed_reasons,
        can_hand_over=bool(select_unfinished(series)),
    )
