"""A session as a QuestionnaireResponse and as an Observation, for staff."""

from askless.calibrations.loaded import get_loaded_calibration
from askless.database.transaction import Transaction
from askless.fhir.attribution import build_attribution
from askless.fhir.canonicals import format_canonical
from askless.fhir.findings import Finding, build_findings
from askless.fhir.responses import ResponseContent, build_resource
from askless.fhir.terminology import (
    ABSENT_REASONS,
    FINDINGS,
    LOINC,
    SCREENERS,
    SESSIONS,
    Json,
    build_coding,
    build_concept,
    drop_empty_fields,
)
from askless.languages.service import get_translator
from askless.sessions.models import Session, Status
from askless.sessions.state import list_recorded_answers
from askless.sessions.views import get_session_wording
from askless.sessions.wording import RESULT_LABELS, REVIEW_REASON_TEXTS, explain_result
from askless_engines.data.instrument import localize_text

_CATEGORIES = "http://terminology.hl7.org/CodeSystem/observation-category"
_INTERPRETATIONS = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
_OBSERVATION_STATUSES: dict[Status, str] = {
    "in_progress": "preliminary",
    "completed": "final",
    "expired": "cancelled",
    "voided": "entered-in-error",
}
SURVEY_CATEGORY = build_concept(_CATEGORIES, "survey", "Survey")


def build_questionnaire_response(tx: Transaction, session: Session, base: str) -> Json:
    wording = get_session_wording(tx, session)
    content = ResponseContent(
        get_loaded_calibration(tx, session.calibration_id),
        canonical=format_canonical(base, session.screener),
        wording=wording,
        translator=get_translator(tx, wording.language),
        status=session.status,
        values=session.values,
        pending=session.pending_item,
        identifiers={SESSIONS: session.id},
        findings=_build_session_findings(tx, session),
    )
    provenance, attribution = session.provenance or {}, build_attribution(tx, session)
    return build_resource(content, provenance.get("extra_items", [])) | drop_empty_fields(
        id=session.id,
        language=session.language,
        identifier=provenance.get("identifier"),
        **vars(attribution),
    )


def build_observation(tx: Transaction, session: Session) -> Json:
    """Return the result under our own code, since LOINC has codes only for totals."""
    calibration, findings = (
        get_loaded_calibration(tx, session.calibration_id),
        _build_session_findings(tx, session),
    )
    title = f"{localize_text(calibration.instrument.title)}: screening result"
    notes = [REVIEW_REASON_TEXTS[reason] for reason in session.review_reasons]
    attribution = build_attribution(tx, session)
    return drop_empty_fields(
        resourceType="Observation",
        id=session.id,
        identifier=[{"system": SESSIONS, "value": session.id}],
        status=_OBSERVATION_STATUSES[session.status],
        category=[SURVEY_CATEGORY],
        code=build_concept(SCREENERS, session.screener) | {"text": title},
        subject=attribution.subject,
        encounter=attribution.encounter,
        effectiveDateTime=attribution.authored,
        performer=attribution.performers,
        **_build_value(session, findings),
        interpretation=_build_interpretation(session),
        note=[{"text": text} for text in (*notes, explain_result(session, calibration))],
        derivedFrom=[{"reference": f"QuestionnaireResponse/{session.id}"}],
        component=[_build_component(finding) for finding in findings if finding.name != "result"],
    )


def _build_session_findings(tx: Transaction, session: Session) -> list[Finding]:
    calibration = get_loaded_calibration(tx, session.calibration_id)
    alerts = calibration.select_alerting(list_recorded_answers(session))
    return build_findings(
        calibration, session.values, alerts, session.decision, needs_review=session.needs_review
    )


def _build_value(session: Session, findings: list[Finding]) -> Json:
    """Return the value element. A chart may show only its text, so review comes first."""
    prefix = "Needs review. " if session.needs_review else ""
    if decision := session.decision:
        codings = [finding.value for finding in findings if finding.name == "result"]
        text = prefix + RESULT_LABELS[decision.result]
        return {"valueCodeableConcept": drop_empty_fields(coding=codings, text=text)}
    reason = "temp-unknown" if session.status == "in_progress" else "unknown"
    return {
        "dataAbsentReason": build_concept(ABSENT_REASONS, reason) | {"text": f"{prefix}No result"}
    }


def _build_interpretation(session: Session) -> list[Json]:
    """Return the interpretation flags. A session that needs review is never negative."""
    flags = []
    if session.needs_review:
        code = "AA" if session.has_alert else "A"
        flags.append(build_concept(_INTERPRETATIONS, code) | {"text": "Needs review"})
    result = session.decision and session.decision.result
    if result == "eligible":
        flags.append(build_concept(_INTERPRETATIONS, "POS", "Positive"))
    elif result == "not_eligible" and not flags:
        flags.append(build_concept(_INTERPRETATIONS, "NEG", "Negative"))
    return flags


def _build_component(finding: Finding) -> Json:
    loinc = [code for code in finding.codes if code["system"] == LOINC]
    code = {"coding": [*loinc, build_coding(FINDINGS, finding.name)], "text": finding.text}
    match finding.value:
        case bool() as value:
            return {"code": code, "valueBoolean": value}
        case dict() as value:
            return {"code": code, "valueCodeableConcept": {"coding": [value]}}
        case value:
            return {"code": code, "valueQuantity": {"value": value}}
