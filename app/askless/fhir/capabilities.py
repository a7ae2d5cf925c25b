"""The CapabilityStatement."""

from importlib.metadata import version

from askless.fhir.terminology import SDC, Json, drop_empty_fields

_VERSION = version("askless")
_REVISION_DATE = "2027-01-08"  # when the statement last changed
_RESULT_PARAMETERS = {
    "patient": "reference",
    "subject": "reference",
    "code": "token",
    "date": "date",
    "status": "token",
}
_SEARCH_PARAMETERS = {
    "Questionnaire": {"_id": "token", "url": "uri", "name": "string"},
    "QuestionnaireResponse": _RESULT_PARAMETERS
    | {"authored": "date", "questionnaire": "reference"},
    "Observation": _RESULT_PARAMETERS | {"category": "token"},
}
_SECURITY = "Send a key, or a session's token, as `Authorization: Bearer KEY`."


def build_capability_statement(base: str) -> Json:
    next_question = f"{SDC}OperationDefinition/Questionnaire-next-question"
    resources = [
        _describe_resource(
            "Questionnaire",
            ("read", "search-type", "create"),
            documentation="Screeners. Creating one imports it as an instrument.",
            operation=[{"name": "next-question", "definition": next_question}],
        ),
        _describe_resource("QuestionnaireResponse", ("read", "search-type", "create")),
        _describe_resource("Observation", ("read", "search-type")),
    ]
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": _REVISION_DATE,
        "kind": "instance",
        "software": {"name": "Askless", "version": _VERSION},
        "implementation": {"description": "Adaptive screening", "url": base},
        "fhirVersion": "4.0.1",
        "format": ["json", "application/fhir+json"],
        "rest": [{"mode": "server", "security": {"description": _SECURITY}, "resource": resources}],
    }


def _describe_resource(type_name: str, interactions: tuple[str, ...], **elements: object) -> Json:
    return drop_empty_fields(
        type=type_name,
        interaction=[{"code": code} for code in interactions],
        searchParam=[
            {"name": name, "type": kind} for name, kind in _SEARCH_PARAMETERS[type_name].items()
        ],
        **elements,
    )
