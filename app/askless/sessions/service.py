"""Submitting and withdrawing responses. REST, the pages and FHIR all come through here.

The invariant: an alerting answer that arrives with a credential that was ever valid for its
session raises an alert and returns the site's help text, whatever else is wrong with the request.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import ItemAnswer, LoadedCalibration, get_loaded_calibration
from askless.core.clock import get_current_time
from askless.core.errors import ServiceError
from askless.database.transaction import Transaction
from askless.sessions import state
from askless.sessions.alerts import raise_alert, record_retracted_alert, withdraw_alerts
from askless.sessions.deterioration import update_deterioration
from askless.sessions.models import Session
from askless.sessions.storage import (
    enqueue_session_event,
    enqueue_write_back,
    lock_session,
    open_session,
    record_activity,
    require_access,
    save_session,
    update_review_state,
)
from askless.sites.service import PatientHelp, get_patient_help

# A retry that succeeds confirms the value of the last answer, which is often the most private.
FINAL_RETRY_WINDOW = timedelta(minutes=2)

SubmissionMode = Literal["single", "form", "alerts_only"]
Outcome = Literal["accepted", "duplicate", "rejected"]

_INTEGER = TypeAdapter(int)


@dataclass(frozen=True, slots=True)
class Submission:
    """The answers of one request.

    Attributes:
        mode: `single` is one answer, to the pending item. `form` is any set of answers: those
            that the session asks for count, and the rest are recorded as unscored. `alerts_only`
            counts nothing, and is for a request that is invalid or is not to be stored.
        replaces: For `single`, the stored answer that the patient saw and chose to review.
        retracted: Alerting answers that the patient gave earlier and has since changed.
    """

    answers: Sequence[ItemAnswer]
    mode: SubmissionMode = "single"
    replaces: ItemAnswer | None = None
    retracted: Sequence[ItemAnswer] = ()


@dataclass(frozen=True, slots=True)
class SubmissionResult:
    """The outcome of a submission. Of a rejected one, show the caller only `error` and `help`."""

    outcome: Outcome
    session: Session
    help: PatientHelp | None  # set if and only if the submission has an alerting answer
    error: ServiceError | None = None


def submit_responses(tx: Transaction, session_id: str, submission: Submission) -> SubmissionResult:
    """Apply a submission to a session, and raise its alerts whether or not it is accepted.

    A rejection is returned and not raised, so that the transaction commits the alerts. This
    raises only if the caller's credential was never valid for the session. It is idempotent.
    """
    session = lock_session(tx, session_id)
    calibration = get_loaded_calibration(tx, session.calibration_id)
    outcome: Outcome = "rejected"
    change, error = state.ResponseChange(), None
    try:
        if submission.mode != "alerts_only":
            require_access(tx, session)
            if _is_duplicate(tx, session, submission):
                outcome = "duplicate"
            else:
                change, outcome = (
                    _apply_submission(tx, session, calibration, submission),
                    "accepted",
                )
    except ServiceError as rejection:
        error = rejection
    if outcome == "duplicate" and tx.caller.role != "patient":
        record_audit_entry(tx, "session.read", session.id)  # no stored response records this access
    if _is_past_alert_window(tx, session):
        return SubmissionResult(outcome, session, None, error)
    alerting = calibration.select_alerting(dict.fromkeys(submission.answers))
    to_record = submission.answers if outcome == "accepted" else alerting
    _store_submission(tx, session, change, to_record, alerting, submission.retracted)
    has_alert = alerting or submission.retracted
    help_ = get_patient_help(tx, session.site, session.help_language) if has_alert else None
    return SubmissionResult(outcome, session, help_, error)


def parse_answers_leniently(candidates: Iterable[Mapping[str, object]]) -> list[ItemAnswer]:
    """Return an answer for each mapping with an `item` and a `value` that reads as an integer."""
    answers: list[ItemAnswer] = []
    for fields in candidates:
        with suppress(ValidationError):
            value = _INTEGER.validate_python(str(fields.get("value")))
            answers.append((str(fields.get("item")), value))
    return answers


def withdraw_response(tx: Transaction, session_id: str, item: str) -> Session:
    """Withdraw the response to `item` and every later one. It is idempotent."""
    session = open_session(tx, session_id)
    state.require_in_progress(session)
    if item != session.pending_item:
        withdraw_alerts(tx, session, state.withdraw_responses(session, item, get_current_time()))
        record_activity(tx, session, "response_history")
        update_review_state(tx, session)
    if tx.caller.role != "patient":
        record_audit_entry(tx, "session.withdraw", session.id)
    return session


def _is_duplicate(tx: Transaction, session: Session, submission: Submission) -> bool:
    """Return whether the submission repeats stored answers.

    Of an ended session a token may repeat only the last answer, and only briefly. It could
    otherwise read the answers by guessing.
    """
    stored_answers = session.values.items()
    if tx.caller.role != "patient" or session.status == "in_progress":
        return all(answer in stored_answers for answer in submission.answers)
    retry_deadline = min(session.active_at + FINAL_RETRY_WINDOW, session.expires_at)
    return (
        session.status == "completed"
        and get_current_time() < retry_deadline
        and next(reversed(stored_answers), None) in submission.answers
    )


def _apply_submission(
    tx: Transaction, session: Session, calibration: LoadedCalibration, submission: Submission
) -> state.ResponseChange:
    """Change `session` in memory, or raise the reason to reject and leave it unchanged."""
    state.require_in_progress(session)
    is_replacement = submission.replaces and submission.replaces in session.values.items()
    if submission.mode == "single" and not is_replacement:
        ((item, _),) = submission.answers
        state.require_pending(session, item)
    return state.apply_responses(
        session, calibration, dict(submission.answers), tx.caller.id, get_current_time()
    )


def _is_past_alert_window(tx: Transaction, session: Session) -> bool:
    """Return whether the caller is a patient whose link lapsed too long ago to raise an alert."""
    window = timedelta(days=tx.settings.late_alert_days)
    return tx.caller.role == "patient" and get_current_time() > session.expires_at + window


def _store_submission(
    tx: Transaction,
    session: Session,
    change: state.ResponseChange,
    answers: Sequence[ItemAnswer],
    alerting: Sequence[ItemAnswer],
    retracted: Sequence[ItemAnswer],
) -> None:
    """Write `change`, the alerts, and those of `answers` that did not count."""
    counted = session.values.items()
    retracted = [each for each in retracted if each not in counted and each not in alerting]
    recorded = set(state.list_recorded_answers(session))
    if session.replaced_by:  # the alerts of its recorded answers may have moved to its successor
        alerting = [answer for answer in alerting if answer not in recorded]
        retracted = [answer for answer in retracted if answer not in recorded]
    withdraw_alerts(tx, session, change.withdrawn_items, keep=alerting)
    for answer in retracted:
        record_retracted_alert(tx, session, answer)
    raised = [answer for answer in alerting if raise_alert(tx, session, answer)]

    unscored = [
        answer
        for answer in (*retracted, *answers)
        if answer not in counted and (answer in raised or answer not in recorded)
    ]
    state.record_unscored_responses(session, unscored, tx.caller.id, get_current_time())

    is_completed = bool(change.added) and session.status == "completed"
    if change.added:
        ending_fields = ("status", "ended_at") if is_completed else ()
        record_activity(tx, session, "response_history", *ending_fields)
    elif unscored:
        save_session(tx, session, "response_history")
    if change.added or unscored or raised:
        update_review_state(tx, session)
    if is_completed or raised:  # a late alert changes what the chart must show
        enqueue_write_back(tx, session)
    if is_completed:
        update_deterioration(tx, session)
        enqueue_session_event(tx, "session.completed", session)
