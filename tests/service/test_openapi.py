"""The OpenAPI document, and a client generated from it."""

import json
import re
import subprocess
import sys
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Literal

import jsonschema_rs
import pytest
from fastapi.routing import iter_route_contexts
from fhir.resources.R4B import get_fhir_model_class
from pydantic import BaseModel, Field

from askless.core.settings import Settings
from askless.server.application import create_app
from askless.server.openapi_examples import PLACEHOLDER, build_example
from tests.documented_errors import list_undocumented_errors
from tests.harness import assert_success

# Generated clients name their functions after these. Add to them, and never rename one.
OPERATION_IDS = """
acknowledge_alert archive_instrument cancel_calibration cancel_pending_publication cancel_study
check_health check_readiness compare_screener create_calibration create_dataset
create_dataset_from_sessions create_instrument create_key create_schedule create_study
download_translation draft_instrument end_schedule erase_dataset erase_subject export_calibration
export_outcomes export_sessions get_calibration get_calibration_figure get_calibration_report
get_calibration_table get_capabilities get_dataset get_history get_instrument get_metrics
get_on_call get_sample get_schedule get_screener get_session get_site get_study get_study_figure
get_study_report get_study_table get_webhook hand_over_session import_calibration
import_questionnaire list_alerts list_calibrations list_datasets list_engines list_instruments
list_keys list_notifications list_pending_publications list_publications list_schedules
list_screeners list_sessions list_sites list_studies list_translations monitor_screener
next_question pause_schedule preview_dataset publish_screener publish_study read_observation
read_questionnaire read_questionnaire_response read_redcap_instrument remove_webhook
rename_calibration rename_site report_outcomes respond restore_instrument resume_schedule
retire_screener review_session revoke_key save_site search_audit_log search_observations
search_questionnaire_responses search_questionnaires send_test_event send_test_mail set_on_call
set_webhook split_dataset start_session store_questionnaire_response trace_session
upload_translation void_session withdraw_response withdraw_translation
"""
PUBLIC_OPERATIONS = {"check_health", "check_readiness", "get_capabilities"}
# The generator has no type for SVG, and its formatting hooks only add time.
GENERATOR_CONFIG = {"content_type_overrides": {"image/svg+xml": "text/plain"}, "post_hooks": []}


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(Settings(data_dir=tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="module")
def operations(app):
    return {
        operation["operationId"]: operation | {"path": path}
        for path, methods in app.openapi()["paths"].items()
        for operation in methods.values()
    }


def list_media_types(operation):
    """Return the media type objects of the operation's body and responses."""
    messages = (operation.get("requestBody", {}), *operation["responses"].values())
    return [content for message in messages for content in message.get("content", {}).values()]


def list_example_holders(operation):
    """Return every part of the operation that must have an example."""
    path_parameters = [each for each in operation.get("parameters", ()) if each["in"] == "path"]
    return [*list_media_types(operation), *path_parameters]


def list_codes(operation, status):
    return re.findall(r"^- `(\w+)`: \S", operation["responses"][status]["description"], re.M)


def get_request_example(operation):
    return operation["requestBody"]["content"]["application/json"]["example"]


def test_operation_ids_never_change(app, operations):
    assert sorted(operations) == OPERATION_IDS.split()
    assert len(operations) == sum(map(len, app.openapi()["paths"].values()))


def test_every_body_reply_and_path_parameter_has_an_example(operations):
    incomplete = [
        (name, part["example"])
        for name, operation in operations.items()
        for part in list_example_holders(operation)
        if part["example"] is None or has_placeholder(part["example"])
    ]
    assert not incomplete, f"add Field(examples=[...]) to each field that shows {PLACEHOLDER!r}"


def has_placeholder(example):
    if isinstance(example, dict) and "resourceType" not in example:  # FHIR has a type "string"
        example = list(example.values())
    return (
        any(map(has_placeholder, example)) if isinstance(example, list) else example == PLACEHOLDER
    )


def test_examples_match_their_schemas(app, operations):
    components = {"components": app.openapi()["components"]}
    name_by_part = {  # most parts repeat, and compiling a schema is slow
        json.dumps(part): name
        for name, operation in operations.items()
        for part in list_example_holders(operation)
    }
    errors = []
    for text, name in name_by_part.items():
        part = json.loads(text)
        for error in jsonschema_rs.iter_errors(part["schema"] | components, part["example"]):
            errors.append(f"{name}: {error.message}")
    assert not errors


def test_field_examples_match_their_schemas(app):
    components = {"components": app.openapi()["components"]}
    checked_count = 0
    for name, schema in components["components"]["schemas"].items():
        for field_name, field in schema.get("properties", {}).items():
            for example in field.get("examples", ()):
                assert jsonschema_rs.is_valid(field | components, example), (name, field_name)
                checked_count += 1
    assert checked_count > 50


def test_example_is_derived_from_model():
    class Part(BaseModel):
        kind: Literal["part"] = "part"
        status: Literal["new", "used"]

    class Model(BaseModel):
        name: str = Field(examples=["a"])
        without_example: str
        nullable: int | None
        optional: int = 1
        optional_with_example: int | None = Field(None, examples=[2])
        parts: list[Part]
        pair: tuple[int, bool]
        at: datetime

    schema = Model.model_json_schema()
    assert build_example(schema, schema["$defs"]) == {
        "name": "a",
        "without_example": PLACEHOLDER,
        "nullable": None,
        "optional_with_example": 2,
        "parts": [{"kind": "part", "status": "new"}],
        "pair": [0, False],
        "at": "2027-01-04T09:30:00Z",
    }


def test_request_examples_pass_model_validators(app, operations):
    routes = [route for route in iter_route_contexts(app.routes) if route.include_in_schema]
    checked_count = 0
    for route in routes:
        operation = operations[route.name]
        if "application/json" in operation.get("requestBody", {}).get("content", {}):
            _, errors = route.body_field.validate(get_request_example(operation))
            assert not errors, route.name
            checked_count += 1
    assert checked_count > 10


@pytest.mark.parametrize("name", ["start_session", "create_instrument", "import_calibration"])
def test_service_accepts_request_example(admin, operations, name):
    operation = operations[name]
    assert_success(admin.post(operation["path"], json=get_request_example(operation)), 201)


def test_fhir_examples_are_valid_resources(operations):
    fhir_operations = [each for each in operations.values() if each["path"].startswith("/fhir")]
    examples = [
        content["example"]
        for operation in fhir_operations
        for content in list_media_types(operation)
    ]
    assert examples
    for example in examples:
        get_fhir_model_class(example["resourceType"]).model_validate(example)


def test_errors_are_problem_documents_or_operation_outcomes(app, operations):
    assert "ValidationError" not in json.dumps(app.openapi())
    for name, operation in operations.items():
        errors = {
            status: each for status, each in operation["responses"].items() if status >= "400"
        }
        assert errors or name in ("check_health", "get_capabilities"), name
        assert "{" not in operation["path"] or "404" in errors, name
        assert "requestBody" not in operation or {"400", "413"} <= set(errors), name
        subtype = "fhir" if operation["path"].startswith("/fhir") else "problem"
        for response in errors.values():
            assert list(response["content"]) == [f"application/{subtype}+json"]


def test_roles_and_their_errors_follow_from_the_guards(operations):
    assert {
        name for name, each in operations.items() if "401" not in each["responses"]
    } == PUBLIC_OPERATIONS
    assert {name for name, each in operations.items() if "x-roles" not in each} == PUBLIC_OPERATIONS
    assert operations["create_key"]["x-roles"] == ["admin"]
    assert operations["start_session"]["description"].endswith("Roles: `admin`, `clinic`.")
    assert "403" in operations["start_session"]["responses"]
    assert "403" not in operations["respond"]["responses"]


def test_declared_and_derived_codes_are_listed(operations):
    assert list_codes(operations["review_session"], "409") == ["session_changed"]
    assert list_codes(operations["respond"], "401") == ["unauthenticated", "tablet_locked"]
    assert "cutoff_out_of_range" in list_codes(operations["create_calibration"], "422")
    assert "invalid_request" in list_codes(operations["next_question"], "400")
    not_found_codes = ["study_not_found", "table_not_found", "not_found"]
    assert list_codes(operations["get_study_table"], "404") == not_found_codes


def test_upload_lists_every_code_in_the_manual(operations):
    manual = (Path(__file__).parents[2] / "docs/reference/uploads.md").read_text()
    (table,) = (block for block in manual.split("\n\n") if "| `unmatched_item`" in block)
    first_cells = " ".join(row.split("|")[1] for row in table.splitlines())
    assert set(re.findall(r"`(\w+)`", first_cells)) <= set(
        list_codes(operations["create_dataset"], "422")
    )


def test_undocumented_code_is_detected(app, service, admin):
    admin.get("/v1/sessions/absent")
    (reply,) = service.error_replies
    assert list_undocumented_errors(app, [reply]) == []
    undeclared = reply._replace(code="site_not_found")
    assert list_undocumented_errors(app, [undeclared]) == [("get_session", "site_not_found")]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")  # in the generated code, before formatting
def test_generated_client_completes_session(service, clinic, tmp_path, monkeypatch):
    document = tmp_path / "openapi.json"
    document.write_text(json.dumps(assert_success(service.create_client().get("/openapi.json"))))
    (tmp_path / "config.json").write_text(json.dumps(GENERATOR_CONFIG))
    arguments = "generate --path openapi.json --config config.json --meta none --fail-on-warning"
    command = [sys.executable, "-m", "openapi_python_client", *arguments.split()]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    monkeypatch.syspath_prepend(tmp_path)
    generated, models = import_module("askless_client"), import_module("askless_client.models")
    start_session, respond, get_session = (
        import_module(f"askless_client.api.sessions.{name}").sync
        for name in ("start_session", "respond", "get_session")
    )

    def create_client(secret):
        return generated.AuthenticatedClient(service.url, secret, httpx_args={"trust_env": False})

    with create_client(clinic.secret) as staff:
        session = start_session(client=staff, body=models.SessionRequest(screener="phq9"))
        with create_client(session.token) as patient:
            invalid = models.ItemResponse(item=session.item.id, value=7)
            assert respond(session.id, client=patient, body=invalid).code == "value_not_offered"
            while session.item:
                answer = models.ItemResponse(
                    item=session.item.id, value=int(session.item.id == "phq9")
                )
                session = respond(session.id, client=patient, body=answer)
        assert isinstance(session, models.PatientSession)
        assert session.help_
        ended = get_session(session.id, client=staff)
    assert (ended.needs_review, ended.decision.result) == (True, "not_eligible")
