"""What FHIR clients and browsers expect of any server."""

from typing import get_args

import jsonschema_rs
import pytest

from askless.fhir import catalog
from askless.notifications.events import EventType
from tests.fhir.form_filler import (
    CORE,
    NEXT_QUESTION_PATH,
    STORE_PATH,
    assert_error_outcome,
    build_empty_response,
    get_questions,
    post_resource,
    request_next_question,
)
from tests.harness import ApiClient, assert_success
from tests.translations import translate_instrument

ORIGIN = "https://clinic.example"
QUESTION = {
    "linkId": "nights",
    "text": "How many nights?",
    "type": "choice",
    "answerOption": [{"valueInteger": nights} for nights in range(3)],
}


@pytest.fixture
def backend():
    return "sqlite"


def test_search_hit_meets_sdc_invariants(clinic):
    """`sdc-2` requires an algorithm beside a version, and the search profile a title and date."""
    for entry in assert_success(clinic.get("/fhir/Questionnaire"))["entry"]:
        hit = entry["resource"]
        extensions = {each["url"]: each for each in hit["extension"]}
        cross_version_url = CORE.replace("fhir/", "fhir/5.0/") + "extension-Questionnaire."
        for url in (f"{CORE}artifact-versionAlgorithm", f"{cross_version_url}versionAlgorithm[x]"):
            assert extensions[url]["valueCoding"]["code"] == "alpha"
        assert {"version", "title", "date", "url", "status"} <= hit.keys()


def test_decline_option_is_translated_and_unweighted(admin, clinic):
    translate_instrument(admin, "gad7", "es", marker="ES")
    response = request_next_question(clinic, build_empty_response(clinic, "gad7", language="es"))
    (coding,) = get_questions(response)["gad1"]["answerOption"][-1].values()
    assert (coding["code"], coding["display"]) == ("asked-declined", "ES page:decline")


def test_unsupported_modifier_is_rejected(clinic):
    for name in ("name:contains", "url:below", "_id:not", "name:missing"):
        for reply in (
            clinic.get("/fhir/Questionnaire", params={name: "x"}),
            clinic.post("/fhir/Questionnaire/_search", data={name: "x"}),
        ):
            assert name in assert_error_outcome(reply, 400)


def test_posted_search_merges_url_and_body(clinic):
    expected = assert_success(clinic.get("/fhir/Questionnaire?name=phq&_count=1&unknown=1"))
    posted = clinic.post("/fhir/Questionnaire/_search?_count=1", data={"name": "phq"})
    assert assert_success(posted) == expected
    assert (expected["total"], "unknown" in expected["link"][0]["url"]) == (1, False)


@pytest.mark.parametrize("instrument_id", ["sleep", "sleep_1", "brief"])
def test_location_of_import_is_a_questionnaire(service, admin, clinic, instrument_id):
    admin.publish_screener("brief", assert_success(admin.get("/v1/screeners/phq9"))["calibration"])
    form = {"resourceType": "Questionnaire", "title": "Sleep", "item": [QUESTION]}
    reply = post_resource(admin, f"/fhir/Questionnaire?id={instrument_id}", form)
    created = assert_success(admin.get(reply.headers["location"]))
    assert reply.headers["location"] == f"{service.url}/fhir/Questionnaire/{created['id']}"
    assert (created["name"], created["item"][0]["text"]) == (instrument_id, QUESTION["text"])
    assert_error_outcome(clinic.get(reply.headers["location"]), 404)


@pytest.mark.settings(cors_origins=ORIGIN)
def test_cors_covers_own_headers_location_and_errors(service, clinic, monkeypatch):
    requested = "authorization,content-type,if-none-exist,prefer,x-medplum"
    with ApiClient(service.url) as browser:
        preflight = browser.options(
            STORE_PATH,
            headers={
                "Origin": ORIGIN,
                "Access-Control-Request-Method": "POST",
                "Access-Control-Request-Headers": requested,
            },
        )
    assert preflight.is_success
    assert preflight.headers["Access-Control-Allow-Headers"] == requested

    monkeypatch.setattr(catalog, "search_questionnaires", lambda *_: 1 / 0)
    clinic.headers["Origin"] = ORIGIN
    replies = [
        post_resource(clinic, STORE_PATH, build_empty_response(clinic)),
        post_resource(clinic, STORE_PATH, {}),
        post_resource(clinic, NEXT_QUESTION_PATH, {"text": "x" * 5 * 2**20}),
        clinic.get("/fhir/Questionnaire"),
    ]
    assert [reply.status_code for reply in replies] == [201, 400, 413, 500]
    for reply in replies:
        assert reply.headers["Access-Control-Allow-Origin"] == ORIGIN
        assert "Location" in reply.headers["Access-Control-Expose-Headers"]


@pytest.mark.settings(webhooks_allow_private=True)
def test_openapi_describes_webhook_events(service, admin):
    assert_success(admin.put("/v1/sites/default/webhook", json={"url": f"{service.url}/hook"}))
    assert_success(admin.post("/v1/sites/default/webhook/test"))
    admin.complete_session(admin.start_session(), 3)
    contents = {
        event_type: item["post"]["requestBody"]["content"]["application/json"]
        for event_type, item in service.app.openapi()["webhooks"].items()
    }
    assert set(get_args(EventType)) <= contents.keys()
    events = [each["event"] for each in assert_success(admin.get("/v1/notifications"))["items"]]
    assert len(events) == 3
    for event in events:
        content = contents[event["type"]]
        assert jsonschema_rs.is_valid(content["schema"], event)
        assert event["data"].keys() == content["example"]["data"].keys()
