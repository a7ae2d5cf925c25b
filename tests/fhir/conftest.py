"""Clients whose every FHIR reply is validated."""

import pytest

from tests.fhir.form_filler import publish_fixed
from tests.fhir.validation import start_npm_validator, validate_resource

YES_NO = [
    {"value": 0, "label": {"en": "No", "es": "No"}},
    {"value": 1, "label": {"en": "Yes", "es": "Sí"}},
]


@pytest.fixture(scope="session")
def find_npm_errors():
    with start_npm_validator() as find_errors:
        yield find_errors


@pytest.fixture
def service(service, find_npm_errors):
    def validate_reply(response):
        if response.url.path.startswith("/fhir"):
            response.read()
            assert response.headers["content-type"] == "application/fhir+json"
            validate_resource(response.json(), find_npm_errors)

    def create_client(secret=None):
        api = plain_client(secret)
        api.event_hooks["response"].append(validate_reply)
        return api

    plain_client, service.create_client = service.create_client, create_client
    return service


@pytest.fixture
def risk(admin):
    """It asks `harm`, which alerts, and then q0 to q2 until it is certain of a score of 3."""
    harm = {"text": {"en": "Harm?", "es": "¿Daño?"}, "options": YES_NO, "alert_values": [1]}
    others = [
        {"id": f"q{n}", "text": {"en": f"Question {n}", "es": f"Pregunta {n}"}, "options": YES_NO}
        for n in range(3)
    ]
    publish_fixed(admin, "risk", [{"id": "harm", **harm}, *others], [3])
