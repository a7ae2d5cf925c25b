"""Synthetic resources for the OpenAPI document. FastAPI cannot derive them from plain JSON."""

from askless.core.clock import EXAMPLE_ID
from askless.fhir.capabilities import build_capability_statement
from askless.fhir.operation_outcomes import FhirResponse, build_information_outcome
from askless.fhir.terminology import (
    ADAPTIVE,
    CALIBRATIONS,
    LOINC,
    RESULTS,
    SCREENERS,
    SESSIONS,
    Json,
    build_coding,
    build_concept,
)
from askless.http.declarations import Responses

_BASE_URL = "http://127.0.0.1:8000/fhir"
_TIMESTAMP = "2027-01-04T09:30:00Z"
_LABEL_BY_CODE = {
    "LA6568-5": "Not at all",
    "LA6569-3": "Several days",
    "LA6570-1": "More than half the days",
    "LA6571-9": "Nearly every day",
}

CAPABILITIES = build_capability_statement(_BASE_URL)
QUESTIONNAIRE = {
    "resourceType": "Questionnaire",
    "id": "phq9",
    "extension": [{"url": ADAPTIVE, "valueUrl": _BASE_URL}],
    "url": f"{_BASE_URL}/Questionnaire/phq9",
    "version": EXAMPLE_ID,
    "name": "phq9",
    "status": "active",
}
SEARCH_RESULTS = {
    "resourceType": "Bundle",
    "type": "searchset",
    "total": 1,
    "entry": [{"fullUrl": QUESTIONNAIRE["url"], "resource": QUESTIONNAIRE}],
}

_EMPTY_FORM: Json = {
    "resourceType": "Questionnaire",
    "id": "q",
    "status": "active",
    "derivedFrom": [QUESTIONNAIRE["url"]],
}
_QUESTION = {
    "linkId": "phq2",
    "text": "Feeling down, depressed, or hopeless",
    "type": "choice",
    "answerOption": [
        {"valueCoding": build_coding(LOINC, code, label)} for code, label in _LABEL_BY_CODE.items()
    ],
}
_FORM = _EMPTY_FORM | {
    "identifier": [{"system": CALIBRATIONS, "value": EXAMPLE_ID}],
    "item": [_QUESTION],
}
EMPTY_RESPONSE: Json = {
    "resourceType": "QuestionnaireResponse",
    "contained": [_EMPTY_FORM],
    "questionnaire": "#q",
    "status": "in-progress",
}
NEXT_QUESTION = EMPTY_RESPONSE | {"contained": [_FORM], "authored": _TIMESTAMP}
STORED_RESPONSE = NEXT_QUESTION | {
    "id": EXAMPLE_ID,
    "identifier": {"system": SESSIONS, "value": EXAMPLE_ID},
}
OBSERVATION = {
    "resourceType": "Observation",
    "id": EXAMPLE_ID,
    "status": "final",
    "code": build_concept(SCREENERS, "phq9"),
    "effectiveDateTime": _TIMESTAMP,
    "valueCodeableConcept": build_concept(RESULTS, "not_eligible")
    | {"text": "Needs review. Screen negative"},
    "note": [{"text": "An answer raised an alert."}],
    "derivedFrom": [{"reference": f"QuestionnaireResponse/{EXAMPLE_ID}"}],
}
RESPONSE_BUNDLE = SEARCH_RESULTS | {"entry": [{"resource": STORED_RESPONSE}]}
OBSERVATION_BUNDLE = SEARCH_RESULTS | {"entry": [{"resource": OBSERVATION}]}

IMPORTED_QUESTIONNAIRE = {
    "resourceType": "Questionnaire",
    "id": "sleep1",
    "title": "Sleep",
    "status": "active",
    "item": [
        {
            "linkId": "nights",
            "text": "On how many of the last two nights did you sleep badly?",
            "type": "choice",
            "answerOption": [{"valueInteger": nights} for nights in range(3)],
        }
    ],
}
IMPORT_OUTCOME = build_information_outcome("Stored as instrument sleep1.", ())

_RESOURCE_TYPES = (
    "Bundle CapabilityStatement Observation OperationOutcome Questionnaire QuestionnaireResponse"
)
RESOURCE_SCHEMAS = {
    resource_type: {
        "title": resource_type,
        "description": f"A FHIR R4 {resource_type}.",
        "type": "object",
        "required": ["resourceType"],
        "properties": {"resourceType": {"type": "string", "const": resource_type}},
    }
    for resource_type in _RESOURCE_TYPES.split()
}


def describe_resource(
    example: Json, status: int = 200, description: str = "Successful Response"
) -> Responses:
    """Return the `responses` argument of a route that replies with a resource like `example`."""
    schema = {"$ref": f"#/components/schemas/{example['resourceType']}"}
    content = {FhirResponse.media_type: {"schema": schema, "example": example}}
    return {status: {"description": description, "content": content}}
