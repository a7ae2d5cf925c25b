"""Sessions as QuestionnaireResponses and Observations."""

from datetime import timedelta

import pytest

from askless.core.clock import get_current_time
from askless.sessions.tables import sessions
from tests.fhir.form_filler import (
    PHQ_CODES,
    assert_error_outcome,
    create_fixed_calibration,
    get_answers,
    list_resources,
    publish_fixed,
)
from tests.harness import assert_success

KINDS = ("QuestionnaireResponse", "Observation")


@pytest.fixture
def backend():
    return "sqlite"


def read_resources(api, session):
    return [assert_success(api.get(f"/fhir/{kind}/{session['id']}")) for kind in KINDS]


def list_flags(observation):
    return [flag["coding"][0]["code"] for flag in observation.get("interpretation", ())]


def test_negative_session_has_answers_and_no_total(clinic):
    session = clinic.complete_session(clinic.start_session(subject="Patient/7"))
    response, observation = read_resources(clinic, session)
    results = {"needs_review": False, "result": "not_eligible"}
    results["probability"] = session["decision"]["probability"]
    results |= {"score:total:lowest": 0, "score:total:highest": 18}
    estimate = session["decision"]["estimate"]
    results |= {
        "score:total:estimate": estimate["value"],
        "score:total:standard_error": estimate["standard_error"],
        "score:total:estimate_low": estimate["interval"][0],
        "score:total:estimate_high": estimate["interval"][1],
    }
    assert get_answers(response) == results | {
        r["item"]: PHQ_CODES[0] for r in session["responses"]
    }
    assert (observation["status"], list_flags(observation)) == ("final", ["NEG"])
    assert observation["subject"] == response["subject"] == {"reference": "Patient/7"}
    assert "http://loinc.org" not in str(observation)
    assert "44261-6" not in str(response)


def test_review_flag_precedes_negative_result(clinic):
    response, observation = read_resources(
        clinic, clinic.complete_session(clinic.start_session(subject="MRN 1"), phq9=1)
    )
    assert list(get_answers(response).items())[:2] == [("needs_review", True), ("alert", True)]
    assert observation["valueCodeableConcept"]["text"] == "Needs review. Screen negative"
    assert (list_flags(observation), observation["component"][0]["valueBoolean"]) == (["AA"], True)
    assert observation["subject"] == {"identifier": {"value": "MRN 1"}}


def test_total_code_requires_every_item(admin):
    admin.publish_screener(
        "gad7",
        create_fixed_calibration(admin, "gad7", [5, 10], ["low", "mild", "high"]),
        full_form_share=1,
    )
    _, complete = read_resources(admin, admin.complete_session(admin.start_session("gad7"), 2))
    _, band, _, total, severity = complete["component"]
    assert severity["valueCodeableConcept"]["coding"][0]["display"] == "Moderate"
    assert (total["code"]["coding"][0]["code"], total["valueQuantity"]) == (
        "70274-6",
        {"value": 14},
    )
    assert (band["valueCodeableConcept"]["coding"][0]["display"], list_flags(complete)) == (
        "high",
        ["POS"],
    )
    assert "70274-6" not in str(
        read_resources(admin, admin.complete_session(admin.start_session("gad7"), 2, gad3=None))
    )


def test_shortened_instrument_has_no_total_code(admin):
    items = assert_success(admin.get("/v1/instruments/phq9"))["items"][:2]
    publish_fixed(admin, "phq2", items, [3], total_loinc="44261-6")
    response, observation = read_resources(
        admin, admin.complete_session(admin.start_session("phq2"), 2)
    )
    assert get_answers(response)["score"] == 4
    assert "44261-6" not in str([response, observation])


def test_session_without_result_has_absent_reason(service, clinic):
    voided, expired = clinic.complete_session(clinic.start_session(), 3), clinic.start_session()
    assert_success(clinic.post(f"/v1/sessions/{voided['id']}/void"))
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(expires_at=get_current_time() - timedelta(seconds=1)))
    pairs = [
        read_resources(clinic, session) for session in (clinic.start_session(), expired, voided)
    ]
    assert [(r["status"], o["status"], o["dataAbsentReason"]["text"]) for r, o in pairs] == [
        ("in-progress", "preliminary", "No result"),
        ("stopped", "cancelled", "Needs review. No result"),
        ("entered-in-error", "entered-in-error", "Needs review. No result"),
    ]
    assert not any("result" in get_answers(response) for response, _ in pairs)


def test_declined_item_differs_from_unasked_item(clinic):
    response, observation = read_resources(
        clinic, clinic.complete_session(clinic.start_session("gad7"), None)
    )
    declined = [
        item["extension"][0]["valueCode"] for item in response["item"] if "answer" not in item
    ]
    assert (set(declined), list_flags(observation)) == ({"asked-declined"}, ["A"])
    assert observation["valueCodeableConcept"]["text"] == "Needs review. Undetermined"


def test_reads_are_scoped_to_site_and_audited(service, admin, clinic):
    session, south = clinic.start_session(), service.create_staff_client("clinic", site="south")
    for kind in KINDS:
        assert_error_outcome(south.get(f"/fhir/{kind}/{session['id']}"), 404)
    read_resources(clinic, session)
    reads = [entry["resource"] for entry in list_resources(admin, "audit?action=session.read")]
    assert reads == [session["id"]] * 2
