import subprocess
import sys

import pytest

from tests.fhir.form_filler import (
    ADAPTIVE,
    NEXT_QUESTION_PATH,
    STORE_PATH,
    assert_error_outcome,
    build_empty_response,
    create_fixed_calibration,
    get_contained_form,
    post_resource,
    request_next_question,
)
from tests.harness import assert_success


def list_names(bundle):
    return [entry["resource"]["name"] for entry in bundle.get("entry", ())]


def search_questionnaires(api, **parameters):
    return assert_success(api.get("/fhir/Questionnaire", params=parameters))


def test_capabilities_are_public_and_list_operation(service):
    statement = assert_success(service.create_client().get("/fhir/metadata"))
    questionnaire = statement["rest"][0]["resource"][0]
    assert (statement["fhirVersion"], questionnaire["operation"][0]["name"]) == (
        "4.0.1",
        "next-question",
    )


def test_search_hit_is_adaptive_and_has_no_items(service, clinic):
    bundle = search_questionnaires(clinic)
    assert (list_names(bundle), bundle["total"]) == (["gad7", "phq9"], 2)
    hit = bundle["entry"][1]["resource"]
    assert hit["extension"][0] == {"url": ADAPTIVE, "valueUrl": f"{service.url}/fhir"}
    assert not {"item", "code"} & hit.keys()
    assert "Pfizer" in hit["copyright"]
    assert "LOINC" in hit["copyright"]
    assert assert_success(clinic.get(hit["url"])) == hit


def test_search_filters_and_paginates(service, clinic):
    url = f"{service.url}/fhir/Questionnaire/gad7"
    assert list_names(search_questionnaires(clinic, name="PHQ", _format="json")) == ["phq9"]
    assert (
        list_names(search_questionnaires(clinic, url=url))
        == list_names(search_questionnaires(clinic, _id="gad7"))
        == ["gad7"]
    )
    assert (
        list_names(search_questionnaires(clinic, **{"name:exact": "phq"}))
        == list_names(search_questionnaires(clinic, name="\0"))
        == []
    )
    first = search_questionnaires(clinic, _count=1)
    second = assert_success(clinic.get(first["link"][1]["url"]))
    assert (list_names(first), list_names(second), len(second["link"])) == (["gad7"], ["phq9"], 1)
    assert_error_outcome(clinic.get("/fhir/Questionnaire?_count=many"), 400)


def test_screener_name_is_converted_to_valid_id(admin):
    for name in ("a_b", "a-b"):
        admin.publish_screener(name, create_fixed_calibration(admin, "gad7", [5]))
    hits = [entry["resource"] for entry in search_questionnaires(admin, name="a")["entry"]]
    assert [assert_success(admin.get(hit["url"]))["name"] for hit in hits] == ["a-b", "a_b"]
    assert get_contained_form(
        request_next_question(admin, build_empty_response(admin, hits[1]["id"]))
    )["derivedFrom"] == [hits[1]["url"]]


def test_token_finds_only_its_own_screener(service, clinic):
    patient = service.create_client(clinic.start_session("gad7")["token"])
    assert list_names(search_questionnaires(patient)) == ["gad7"]
    assert_error_outcome(patient.get("/fhir/Questionnaire/phq9"), 404)


def test_errors_are_operation_outcomes(service, clinic):
    anonymous = service.create_client()
    assert_error_outcome(anonymous.get("/fhir/Questionnaire"), 401)
    assert_error_outcome(
        post_resource(anonymous, NEXT_QUESTION_PATH, build_empty_response(clinic)), 401
    )
    assert_error_outcome(post_resource(anonymous, "/fhir", build_empty_response(clinic)), 401)
    assert_error_outcome(post_resource(clinic, "/fhir/Questionnaire", {}), 403)
    assert_error_outcome(clinic.get("/fhir/Patient/1"), 404)
    assert_error_outcome(clinic.delete("/fhir/Questionnaire/phq9"), 405)
    assert_error_outcome(
        clinic.post(STORE_PATH, content="<xml/>", headers={"Content-Type": "application/xml"}), 415
    )
    assert_error_outcome(
        clinic.post(
            NEXT_QUESTION_PATH, content="{", headers={"Content-Type": "application/fhir+json"}
        ),
        400,
    )
    assert_error_outcome(post_resource(clinic, NEXT_QUESTION_PATH, {"text": "x" * 5 * 2**20}), 413)


def test_npm_validator_detects_invalid_code(find_npm_errors):
    if find_npm_errors is None:
        pytest.skip("npm's `fhir` is not installed: run `npm install`")
    response = {"resourceType": "QuestionnaireResponse", "status": "completed"}
    assert not find_npm_errors(response)
    assert find_npm_errors(response | {"status": "complete"})


def test_fhir_routes_import_no_heavy_library():
    script = "import sys, askless.fhir.routes; print({'fhir', 'pandas'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
