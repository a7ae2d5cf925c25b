"""Storing a QuestionnaireResponse as a session, once however often it is sent."""

from dataclasses import dataclass

from askless.audit.service import record_audit_entry
from askless.calibrations.loaded import AnswerValues, LoadedCalibration, get_loaded_calibration
from askless.database.transaction import Transaction
from askless.fhir.answers import read_earlier_alerts, read_values
from askless.fhir.attribution import split_ehr_reference
from askless.fhir.catalog import resolve_calibration
from askless.fhir.elements import parse_valid_elements
from askless.fhir.extra_items import separate_extra_items
from askless.fhir.messages import Message, parse_date_time
from askless.fhir.terminology import CALIBRATIONS
from askless.fhir.versions import (
    ResponseIdentity,
    Stage,
    complete_subject,
    find_repeat,
    get_stage,
    lock_versions,
)
from askless.http.errors import validate_model
from askless.sessions.alerts import list_session_alerts
from askless.sessions.errors import SessionOverError
from askless.sessions.lifecycle import convert_to_full_form, create_session, set_provenance
from askless.sessions.models import Provenance, Session
from askless.sessions.queries import list_subject_sessions
from askless.sessions.review import replace_session
from askless.sessions.schemas import SessionRequest
from askless.sessions.service import Submission, SubmissionResult, submit_responses
from askless.sessions.state import replay_answers
from askless.sessions.visits import get_visit_time


@dataclass(frozen=True, slots=True)
class StoreRequest:
    identity: ResponseIdentity
    calibration_id: str
    full_form: bool


def prepare_store_request(
    tx: Transaction, message: Message, idempotency_key: str | None
) -> StoreRequest:
    """Do the part that needs no write lock. Its replay leaves the steps cached for the rest."""
    screener, calibration = resolve_calibration(tx, message)
    message = separate_extra_items(message, calibration)
    values = read_values(message, calibration)
    full_form = _is_full_form(message, calibration, values)
    _decline_blanks(message, calibration, values, full_form=full_form)
    session_request = validate_model(SessionRequest, _get_session_fields(tx, message, screener))
    identity = ResponseIdentity(message, session_request, idempotency_key, values)
    return StoreRequest(identity, calibration.id, full_form)


def store_response(tx: Transaction, request: StoreRequest) -> tuple[Session, bool]:
    """Return the session of a response, and whether the response is stored for the first time.

    A repeat, or a version that a later one has superseded, adds only its alerts. An unfinished
    session continues. An ended one never changes, so other answers make a further session.
    """
    message, versions = request.identity.message, lock_versions(tx, request.identity)
    was_adaptive = any(each.step["decision"] and not each.full_form for each in versions)
    full_form = any(version.full_form for version in versions) or (
        request.full_form and not (was_adaptive and _is_partial_correction(tx, request, versions))
    )
    variant = _build_variant(tx, request, versions, full_form=full_form)
    session = _select_version(tx, request, versions, variant, full_form=full_form)
    if session is None:
        # A full form that began as an adaptive session is no random sample either.
        is_requested = full_form and (was_adaptive or any(v.full_form_requested for v in versions))
        session = _create_session(
            tx, request.identity, request.calibration_id, variant, full_form_requested=is_requested
        )
        is_new = True
    else:
        record_audit_entry(tx, "session.read", session.id)
        is_new = False
    if session.status == "in_progress" and full_form and not session.full_form:
        convert_to_full_form(tx, session)
    submission = _build_submission(tx, message, session)
    if session.status != "voided":
        _promote_version(tx, message, session, versions, submission)
    result = submit_responses(tx, session.id, submission)
    if result.error and not isinstance(result.error, SessionOverError):
        raise result.error
    # A session that held nothing but an alert had not stored this response.
    return result.session, is_new or (not session.responses and bool(result.session.responses))


def record_alerts(
    tx: Transaction,
    message: Message,
    screener: str,
    calibration: LoadedCalibration,
    submission: Submission,
    idempotency_key: str | None = None,
) -> SubmissionResult:
    """Raise the alerts of a key's message that is not stored, on the latest version of it.

    If there is none, a new session holds them, and the response continues it when it is stored.
    """
    session_request = parse_valid_elements(
        SessionRequest, _get_session_fields(tx, message, screener)
    )
    identity = ResponseIdentity(message, session_request, idempotency_key)
    session = next(iter(lock_versions(tx, identity)), None)
    session = session or _find_alert_holder(tx, session_request, calibration, submission)
    if session is None:
        session = _create_session(tx, identity, calibration.id)
        _save_provenance(tx, session, message.provenance | {"status": "in-progress"})
    return submit_responses(tx, session.id, submission)


def _get_session_fields(tx: Transaction, message: Message, screener: str) -> dict[str, str | None]:
    subject = split_ehr_reference(tx, message.subject)
    return {
        "screener": screener,
        "subject": subject.value if subject else None,
        "subject_system": subject.system if subject else None,
        "language": message.language,
    }


def _build_variant(
    tx: Transaction, request: StoreRequest, versions: list[Session], *, full_form: bool
) -> object:
    """Return what distinguishes this version's idempotency key from the first version's."""
    identity = request.identity
    if get_stage(identity.message.provenance) == Stage.AMENDED:
        sent, answers = identity.message.sent, sorted((identity.values or {}).items())
        return [
            "amended",
            answers,
            sent.get("authored"),
            sent.get("meta"),
            identity.idempotency_key,
        ]
    if not versions:
        return None
    return _replay_message(tx, identity.message, versions[-1], full_form=full_form)


def _select_version(
    tx: Transaction,
    request: StoreRequest,
    versions: list[Session],
    variant: object,
    *,
    full_form: bool,
) -> Session | None:
    """Return the session that the response repeats or continues, or None if it needs its own."""
    message = request.identity.message
    stage = get_stage(message.provenance)
    if variant and (repeat := find_repeat(tx, request.identity, variant)):
        return repeat
    live = [version for version in versions if version.status != "voided"]
    # An amendment may restore the answers of a version that was replaced.
    for version in live if stage == Stage.AMENDED else versions:
        path = _replay_message(tx, message, version, full_form=full_form)
        if version.status != "in_progress" and path.items() <= version.values.items():
            return version
    for version in live:
        stored_stage = get_stage(version.provenance) if version.provenance else stage
        if version.status == "in_progress" or stored_stage > stage:
            return version
    return None


def _promote_version(
    tx: Transaction, message: Message, session: Session, versions: list[Session], sent: Submission
) -> None:
    """Give `session` the message's provenance, and void the versions that it supersedes.

    An amendment supersedes every other version, and any version supersedes a draft.
    """
    stage = get_stage(message.provenance)
    if session.provenance and get_stage(session.provenance) > stage:
        return
    provenance, visit_times = session.provenance or {}, []
    for version in versions:
        is_superseded = stage == Stage.AMENDED or get_stage(version.provenance) == Stage.DRAFT
        if is_superseded and version.id != session.id and version.status != "voided":
            if version.status == "completed":
                visit_times.append(get_visit_time(version))
            replace_session(tx, version, session, [*sent.answers, *sent.retracted])
            provenance = (version.provenance or {}) | provenance
    if visit_times:  # without `authored`, the visit would move to the time of its amendment
        visit_times.append(get_visit_time(session))
        provenance = Provenance(authored=min(visit_times).isoformat()) | provenance
    _save_provenance(tx, session, provenance | message.provenance)


def _save_provenance(tx: Transaction, session: Session, provenance: Provenance) -> None:
    if provenance == session.provenance:  # a repeat must not queue another write-back
        return
    authored = provenance.get("authored")
    set_provenance(tx, session, provenance, parse_date_time(authored) if authored else None)


def _is_full_form(message: Message, calibration: LoadedCalibration, values: AnswerValues) -> bool:
    """Return whether the patient was given every item, and so is judged on all the answers.

    Full forms measure the screener's errors, so a loop that ran to the end must not pass for
    one: those are the positive and the hard cases. A loop that lost its pinned calibration is
    recognized by having exactly the answers that the screener asks for, in that order.
    """
    replay, item_order = replay_answers(calibration, values), list(values)
    has_every_item, has_unasked_items = (
        calibration.has_every_item(values),
        replay.values != values,
    )
    if message.form.get_identifier(CALIBRATIONS):
        is_amended = message.response.status == "amended"
        return message.is_complete and has_unasked_items and (has_every_item or is_amended)
    if has_every_item:
        form_order = [item for item in calibration.items if item in values]
        return item_order == form_order or item_order != list(replay.values)
    return message.is_complete and (replay.decision is None or has_unasked_items)


def _is_partial_correction(tx: Transaction, request: StoreRequest, versions: list[Session]) -> bool:
    """Return whether the response lacks some item, adds none, and reaches no cutoff as it is."""
    calibration = get_loaded_calibration(tx, request.calibration_id)
    values, known_items = request.identity.values or {}, {i for v in versions for i in v.values}
    if calibration.has_every_item(values) or not values.keys() <= known_items:
        return False
    replay = replay_answers(
        calibration, {**dict.fromkeys(calibration.items), **values}, full_form=True
    )
    return replay.decision is not None and replay.decision.result != "eligible"


def _decline_blanks(
    message: Message, calibration: LoadedCalibration, values: AnswerValues, *, full_form: bool
) -> dict[str, int | None]:
    """Return the answers that a session asks for. Blanks of a complete response are declines."""
    blanks = dict.fromkeys(calibration.items) if message.is_complete else {}
    return replay_answers(calibration, {**blanks, **values}, full_form=full_form).values


def _replay_message(
    tx: Transaction, message: Message, session: Session, *, full_form: bool
) -> dict[str, int | None]:
    calibration = get_loaded_calibration(tx, session.calibration_id)
    values = read_values(message, calibration)
    return _decline_blanks(message, calibration, values, full_form=full_form)


def _build_submission(tx: Transaction, message: Message, session: Session) -> Submission:
    """Return the message's answers. One that only the session has is not a blank."""
    calibration = get_loaded_calibration(tx, session.calibration_id)
    values = session.values | read_values(message, calibration)
    values |= _decline_blanks(message, calibration, values, full_form=session.full_form)
    retracted = read_earlier_alerts(message, calibration)
    return Submission(list(values.items()), "form", retracted=retracted)


def _create_session(
    tx: Transaction,
    identity: ResponseIdentity,
    calibration_id: str,
    variant: object = None,
    *,
    full_form_requested: bool = False,
) -> Session:
    key = next(iter(identity.list_keys(variant)), None)
    session, _ = create_session(
        tx,
        complete_subject(tx, identity).model_copy(update={"full_form": full_form_requested}),
        calibration_id=calibration_id,
        idempotency_key=key,
        language=identity.message.external_language,
    )
    return session


def _find_alert_holder(
    tx: Transaction, request: SessionRequest, calibration: LoadedCalibration, submission: Submission
) -> Session | None:
    """Find a session made by `record_alerts` whose same alerts still await acknowledgement.

    It keeps a retry from alerting twice where the message has no identifier of its own yet.
    """
    alerting = {*calibration.select_alerting(submission.answers), *submission.retracted}
    for session in list_subject_sessions(tx, request):
        is_holder = session.provenance and session.pending_item and not session.responses
        if is_holder and session.calibration_id == calibration.id:
            alerts = list_session_alerts(tx, session)
            if alerting <= {(each.item, each.value) for each in alerts if not each.acknowledged_at}:
                return session
    return None
