"""A session's answers, scores and panel as US Core screening Observations.

An Observation's id is its session's id, a hyphen and a key. The key is the same in every version
of a response, so that an amendment can update what an EHR holds.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from askless.calibrations.loaded import AnswerValues, LoadedCalibration, get_loaded_calibration
from askless.database.transaction import Transaction
from askless.fhir.attribution import Attribution, build_attribution
from askless.fhir.questions import list_option_codes
from askless.fhir.results import SURVEY_CATEGORY, build_observation
from askless.fhir.terminology import (
    ABSENT_REASONS,
    ASKED_DECLINED,
    ESTIMATES,
    FINDINGS,
    ITEMS,
    LOINC,
    OBSERVATIONS,
    PANELS,
    SCORES,
    T_SCORES,
    Json,
    build_coding,
    build_concept,
    drop_empty_fields,
)
from askless.instruments.loinc import get_panel_code, get_score_code
from askless.sessions.decisions import build_decision_view
from askless.sessions.models import Session
from askless.sessions.schemas import SessionDecision, SessionScore
from askless.sessions.wording import get_estimate_label, select_estimate
from askless_engines.data.instrument import Item, localize_text
from askless_engines.runtime.estimates import Estimate

RETRACTED = "entered-in-error"

_PROFILE = (
    "http://hl7.org/fhir/us/core/StructureDefinition/us-core-observation-screening-assessment"
)
_UCUM = "http://unitsofmeasure.org"
_SCORE_UNIT, _T_SCORE_UNIT = "{score}", "{T-score}"
_RESULT_ELEMENTS = ("valueCodeableConcept", "valueQuantity", "interpretation", "note", "component")

KeyedElements = tuple[str, Json]  # an Observation's key, and the elements that are its own


def list_observations(tx: Transaction, session: Session) -> list[Json]:
    """Return the screening result, then the answers, scores and panel if the session completed.

    An Observation follows every other one that it refers to.
    """
    result = build_observation(tx, session)
    if session.step["decision"] is None:
        return [result]
    calibration = get_loaded_calibration(tx, session.calibration_id)
    decision = build_decision_view(replace(session, status="completed"), calibration)
    assert decision
    members = [
        *_iter_answers(calibration, session.values),
        *_iter_extra_answers(session),
        *_iter_scores(session, calibration, decision),
    ]
    panel = _build_panel(session, calibration, [key for key, _ in members])
    attribution = build_attribution(tx, session)
    observations = [
        _complete_observation(session, attribution, *each) for each in (*members, panel)
    ]
    if session.status == "voided":
        observations = [retract_resource(each) for each in observations]
    return [result, *observations]


def retract_resource(resource: Json) -> Json:
    """Mark a resource as entered in error, and remove the value that a chart might still show."""
    if resource["resourceType"] != "Observation":
        return resource | {"status": RETRACTED}
    kept = {name: value for name, value in resource.items() if name not in _RESULT_ELEMENTS}
    return kept | {"status": RETRACTED, "dataAbsentReason": build_concept(ABSENT_REASONS, "error")}


def _complete_observation(
    session: Session, attribution: Attribution, key: str, elements: Json
) -> Json:
    observation_id = f"{session.id}-{key}"
    sources = [{"reference": f"QuestionnaireResponse/{session.id}"}]
    return drop_empty_fields(
        resourceType="Observation",
        id=observation_id,
        meta={"profile": [_PROFILE]} if attribution.subject else None,  # it requires a subject
        identifier=[{"system": OBSERVATIONS, "value": observation_id}],
        status="amended" if session.is_amendment else "final",
        category=[SURVEY_CATEGORY],
        subject=attribution.subject,
        encounter=attribution.encounter,
        effectiveDateTime=attribution.authored,
        performer=attribution.performers,
        **elements | {"derivedFrom": sources + elements.get("derivedFrom", [])},
    )


def _iter_answers(calibration: LoadedCalibration, values: AnswerValues) -> Iterator[KeyedElements]:
    for key, item in _list_asked_items(calibration, values):
        own_coding = build_coding(f"{ITEMS}:{calibration.instrument.id}", item.id)
        code = _build_code(item.loinc, own_coding, localize_text(item.text))
        if (value := values[item.id]) is None:
            yield key, code | {"dataAbsentReason": build_concept(ABSENT_REASONS, ASKED_DECLINED)}
        else:
            index = item.values.index(value)
            label = localize_text(item.options[index].label)
            concept = build_concept(*list_option_codes(item)[index], label) | {"text": label}
            yield key, code | {"valueCodeableConcept": concept}


def _iter_extra_answers(session: Session) -> Iterator[KeyedElements]:
    """Yield the coded answers to LOINC questions that are no part of the instrument."""
    counts = Counter[str]()
    for item in (session.provenance or {}).get("extra_items", ()):
        match item:
            case {"loinc": str(loinc), "answer": [{"valueCoding": coding}]}:
                code = build_concept(LOINC, loinc) | drop_empty_fields(text=item.get("text"))
                counts[loinc] += 1
                key = f"extra-{loinc}" if counts[loinc] == 1 else f"extra-{loinc}-{counts[loinc]}"
                yield key, {"code": code, "valueCodeableConcept": {"coding": [coding]}}


def _iter_scores(
    session: Session, calibration: LoadedCalibration, decision: SessionDecision
) -> Iterator[KeyedElements]:
    """Yield each exact score and each estimate. Only the first kind may have a LOINC code."""
    asked_items = _list_asked_items(calibration, session.values)
    for index, score in enumerate(decision.scores):
        definition = calibration.scores[score.score_id]
        answer_keys = [key for key, item in asked_items if item.id in (definition.items or ())]
        sources = {"derivedFrom": _build_references(session, answer_keys)}
        own_code = f"{calibration.instrument.id}/{score.score_id}"
        if score.score is not None and definition.items:
            loinc = get_score_code(calibration.instrument, definition)
            code = _build_code(
                loinc, build_coding(SCORES, own_code), _format_title(calibration, score)
            )
            elements = {
                "valueQuantity": _build_quantity(score.score, _SCORE_UNIT),
                "interpretation": [{"text": score.severity}] if score.severity else [],
            }
            yield f"score-{index}", code | elements | sources
        if estimate := select_estimate(score):
            elements = _build_estimate(estimate, own_code, _format_title(calibration, score))
            yield f"estimate-{index}", elements | sources


def _build_estimate(estimate: Estimate, own_code: str, title: str) -> Json:
    is_t_score = estimate.metric == "t_score"
    system, unit = (T_SCORES, _T_SCORE_UNIT) if is_t_score else (ESTIMATES, _SCORE_UNIT)
    low, high = (_build_quantity(limit, unit) for limit in estimate.interval)
    return {
        "code": build_concept(system, own_code)
        | {"text": f"{get_estimate_label(estimate)}: {title}"},
        "valueQuantity": _build_quantity(estimate.value, unit),
        "component": [
            {
                "code": build_concept(FINDINGS, "standard_error") | {"text": "Standard error"},
                "valueQuantity": _build_quantity(estimate.standard_error, unit),
            },
            {
                "code": build_concept(FINDINGS, "interval") | {"text": "95% interval"},
                "valueRange": {"low": low, "high": high},
            },
        ],
    }


def _build_panel(
    session: Session, calibration: LoadedCalibration, member_keys: list[str]
) -> KeyedElements:
    instrument = calibration.instrument
    own_coding = build_coding(PANELS, instrument.id)
    elements = _build_code(get_panel_code(instrument), own_coding, localize_text(instrument.title))
    if not calibration.has_every_item(session.values):
        note = f"Adaptive form: {len(session.values)} of {len(instrument.items)} items were asked."
        elements["note"] = [{"text": note}]
    # The screening result is a member too, since it says whether the session needs review.
    members = [{"reference": f"Observation/{session.id}"}, *_build_references(session, member_keys)]
    return "panel", elements | {"hasMember": members}


def _list_asked_items(
    calibration: LoadedCalibration, values: AnswerValues
) -> list[tuple[str, Item]]:
    """Return the key and the item of each answered or declined item, in the instrument's order."""
    numbered_items = enumerate(calibration.instrument.items, start=1)
    return [(f"item-{number}", item) for number, item in numbered_items if item.id in values]


def _format_title(calibration: LoadedCalibration, score: SessionScore) -> str:
    return f"{localize_text(calibration.instrument.title)}, {score.title}"


def _build_code(loinc: str | None, own_coding: Json, text: str) -> Json:
    codings = [build_coding(LOINC, loinc), own_coding] if loinc else [own_coding]
    return {"code": {"coding": codings, "text": text}}


def _build_quantity(value: float, unit: str) -> Json:
    return {"value": round(value, 4), "unit": unit.strip("{}"), "system": _UCUM, "code": unit}


def _build_references(session: Session, keys: list[str]) -> list[Json]:
    return [{"reference": f"Observation/{session.id}-{key}"} for key in keys]
