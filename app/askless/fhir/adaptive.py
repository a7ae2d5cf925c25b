"""`$next-question`: stateless for a key, and recorded as it arrives for a session's token."""

import secrets
from contextlib import suppress
from dataclasses import replace

from askless.calibrations.loaded import AnswerValues, LoadedCalibration, get_loaded_calibration
from askless.calibrations.wording import select_wording
from askless.core.errors import ServiceError
from askless.database.transaction import Transaction
from askless.fhir.answers import read_earlier_alerts, read_values
from askless.fhir.canonicals import format_canonical
from askless.fhir.catalog import is_canonical_of, resolve_calibration
from askless.fhir.elements import Identifier
from askless.fhir.errors import AnotherSessionError, InvalidResourceError
from askless.fhir.findings import build_findings
from askless.fhir.messages import Message, read_alert_subject
from askless.fhir.responses import ResponseContent
from askless.fhir.storage import record_alerts
from askless.fhir.terminology import PASSES, SESSIONS
from askless.languages.service import get_translator
from askless.languages.tags import select_help_language
from askless.screeners.service import get_screener_row, require_active_screener
from askless.sessions.errors import SessionNotFoundError
from askless.sessions.models import Session
from askless.sessions.queries import find_token_session
from askless.sessions.service import Submission, SubmissionMode, SubmissionResult, submit_responses
from askless.sessions.state import (
    Replay,
    has_declined_alert_item,
    has_undetermined_result,
    replay_answers,
)
from askless.sessions.storage import list_series, open_session
from askless.sessions.views import get_session_wording
from askless.sites.service import get_patient_help

# JSON objects in a token's message. Ours take five for an item and four for an option.
BASE_OBJECT_LIMIT = 1_000
OBJECTS_PER_ITEM_OR_OPTION = 10
VALUES_PER_OBJECT = 5


def compute_stateless_step(tx: Transaction, message: Message, base: str) -> ResponseContent:
    """Replay a key's message, and return the reply with its findings. Nothing is stored."""
    screener, calibration = resolve_calibration(tx, message)
    values = read_values(message, calibration)
    if not values:  # a loop that has begun can finish
        require_active_screener(get_screener_row(tx, screener))
    alerting = calibration.select_alerting(values.items())
    alerts = list(dict.fromkeys([*read_earlier_alerts(message, calibration), *alerting]))
    replay = replay_answers(calibration, values)
    decision = replay.decision
    needs_review = bool(alerts) or _is_unsettled(calibration, replay)
    wording = select_wording(tx, calibration, message.language)
    help_language = select_help_language(message.language, wording.language)
    return ResponseContent(
        calibration,
        canonical=message.canonical or format_canonical(base, screener),
        wording=wording,
        translator=get_translator(tx, wording.language),
        requested_language=message.language,
        status="completed" if decision else "in_progress",
        values=_add_alerting_values(replay.values, values, calibration),
        pending=replay.step["item"],
        # A blank form gets none, because a client may keep one and hand it to every patient.
        identifiers=_get_pass_identifiers(message) if values or alerts else {},
        help=get_patient_help(tx, tx.caller.site, help_language).text if alerts else None,
        findings=build_findings(
            calibration, replay.values, alerts, decision, needs_review=needs_review
        ),
    )


def record_loop_alerts(
    tx: Transaction, message: Message, reply: ResponseContent
) -> ResponseContent:
    """Store the alerts of a key's loop, which may be abandoned, and name their session in `reply`.

    Later messages, and the response when it is stored, then find that session.
    """
    screener, calibration = resolve_calibration(tx, message)
    submission = _build_submission(message, calibration, "alerts_only")
    identifiers = tuple(
        Identifier(system=key, value=value) for key, value in reply.identifiers.items()
    )
    form = message.form.model_copy(update={"identifier": (*message.form.identifier, *identifiers)})
    message = replace(message, form=form, subject=read_alert_subject(message.sent))
    session = record_alerts(tx, message, screener, calibration, submission).session
    return replace(reply, identifiers={SESSIONS: session.id})


def validate_message_size(tx: Transaction, object_count: int, value_count: int) -> None:
    """Reject a token's message that is too large for its instruments, since others wait for it."""
    series = list_series(tx, _get_token_session(tx))
    instruments = (get_loaded_calibration(tx, part.calibration_id).instrument for part in series)
    part_count = max(sum(1 + len(item.options) for item in each.items) for each in instruments)
    limit = BASE_OBJECT_LIMIT + OBJECTS_PER_ITEM_OR_OPTION * part_count
    if object_count > limit or value_count > VALUES_PER_OBJECT * limit:
        raise InvalidResourceError(
            f"This message holds more than {limit:,} objects or {VALUES_PER_OBJECT * limit:,} "
            "values. Send only the last reply."
        )


def precompute_steps(tx: Transaction, message: Message) -> None:
    """Cache the values and steps of a token's message, so that its write is short."""
    with suppress(ServiceError):  # `submit_message` reports it
        session = _get_token_session(tx)
        calibration = get_loaded_calibration(tx, session.calibration_id)
        values = session.values | read_values(message, calibration)
        replay_answers(calibration, values, full_form=session.full_form)


def submit_message(
    tx: Transaction, session_id: str, message: Message, base: str
) -> tuple[SubmissionResult, ResponseContent]:
    """Submit a token's message to its session. The reply has no findings."""
    before = open_session(tx, session_id)
    if not _belongs_to_session(message, before):
        detail = "This response belongs to another screener or session. Start from an empty one."
        raise AnotherSessionError(detail)
    calibration = get_loaded_calibration(tx, before.calibration_id)
    submission = _build_submission(message, calibration, "form")
    result = submit_responses(tx, session_id, submission)
    session, values, help_ = result.session, dict(submission.answers), result.help
    # Of a session that had ended, the reply only echoes the message.
    if before.status == "in_progress":
        values = _add_alerting_values(session.values, values, calibration)
        if session.has_alert:
            help_ = get_patient_help(tx, session.site, session.help_language)
    elif help_:  # a form filler shows the help item, and may not show an OperationOutcome
        result = replace(result, error=None)
    wording = get_session_wording(tx, session)
    reply = ResponseContent(
        calibration,
        canonical=message.canonical or format_canonical(base, session.screener),
        wording=wording,
        translator=get_translator(tx, wording.language),
        status=session.status,
        values=values,
        pending=session.pending_item,
        identifiers={SESSIONS: session.id},
        help=help_.text if help_ else None,
    )
    return result, reply


def _build_submission(
    message: Message, calibration: LoadedCalibration, mode: SubmissionMode
) -> Submission:
    answers = list(read_values(message, calibration).items())
    return Submission(answers, mode, retracted=read_earlier_alerts(message, calibration))


def _get_token_session(tx: Transaction) -> Session:
    if (session := find_token_session(tx)) is None:
        raise SessionNotFoundError(tx.caller.session_id or "")
    return session


def _add_alerting_values(
    path: AnswerValues, sent: AnswerValues, calibration: LoadedCalibration
) -> dict[str, int | None]:
    """Return `path` with the alerting answers in `sent`, which stay even if off the path."""
    return {**path, **dict(calibration.select_alerting(sent.items()))}


def _is_unsettled(calibration: LoadedCalibration, replay: Replay) -> bool:
    is_declined = has_declined_alert_item(calibration, replay.values)
    return is_declined or has_undetermined_result(replay.step)


def _get_pass_identifiers(message: Message) -> dict[str, str]:
    """Return what distinguishes this pass from another with the same answers, once stored."""
    if session_id := message.form.get_identifier(SESSIONS):
        return {SESSIONS: session_id}
    return {PASSES: message.form.get_identifier(PASSES) or secrets.token_hex(16)}


def _belongs_to_session(message: Message, session: Session) -> bool:
    """Return False for another session's message, such as the last patient's on a tablet."""
    is_other_screener = message.canonical and not is_canonical_of(
        message.canonical, session.screener
    )
    return not is_other_screener and message.form.get_identifier(SESSIONS) in (None, session.id)
