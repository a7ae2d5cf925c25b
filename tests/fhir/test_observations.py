"""US Core Observations, and standard responses that are matched by their LOINC codes."""

import json

import pytest

from tests.fhir.form_filler import (
    PHQ_CODES,
    PHQ_ITEM_CODES,
    STORE_PATH,
    assert_error_outcome,
    build_standard_response,
    create_fixed_calibration,
    list_resources,
    post_resource,
    publish_fixed,
    search_resources,
)
from tests.harness import assert_success
from tests.reference import get_reference_path

LOINC = "http://loinc.org"
DIFFICULTY = {
    "linkId": "/69722-7",
    "answer": [{"valueCoding": {"system": LOINC, "code": "LA6573-5"}}],
}
COMMENT = {"linkId": "comment", "text": "Anything else?", "answer": [{"valueString": "<b>No</b>"}]}


@pytest.fixture
def backend():
    return "sqlite"


def store_response(api, response):
    return assert_success(post_resource(api, STORE_PATH, response), 201)


def get_observations(api, **parameters):
    """Return the Observations by their first code."""
    found = search_resources(api, "Observation", **parameters)
    return {each["code"]["coding"][0]["code"]: each for each in found}


def test_us_core_example_is_stored_with_its_score_and_date(clinic):
    example = json.loads(get_reference_path("fhir/us_core_phq9_response.json").read_text())
    session = clinic.get_session(store_response(clinic, example))
    assert (session["decision"]["score"], session["full_form"]) == (12, True)
    assert session["authored_at"].startswith("2022-11-29T20:50:32")
    (total,) = search_resources(
        clinic, "Observation", code="44261-6", patient="example", date="2022"
    )
    assert (total["valueQuantity"]["value"], total["effectiveDateTime"]) == (
        12,
        example["authored"],
    )
    difficulty = get_observations(clinic)["69722-7"]
    assert difficulty["valueCodeableConcept"]["coding"][0]["code"] == "LA6573-5"
    assert_success(post_resource(clinic, STORE_PATH, example), 200)


def test_full_form_has_panel_answers_and_total(clinic):
    context = {"encounter": {"reference": "Encounter/1"}, "author": {"reference": "Practitioner/2"}}
    stored = store_response(clinic, build_standard_response([1] * 8 + [0], **context))
    found = get_observations(clinic)
    assert found.keys() == {"phq9", "44249-1", "44261-6", *PHQ_ITEM_CODES}
    panel, total = found["44249-1"], found["44261-6"]
    assert total["valueQuantity"] == {"value": 8, "unit": "score"} | {
        "system": "http://unitsofmeasure.org",
        "code": "{score}",
    }
    assert total["interpretation"] == [{"text": "Mild"}]
    assert found["44250-9"]["valueCodeableConcept"]["coding"][0]["code"] == PHQ_CODES[1]
    members = [assert_success(clinic.get(f"/fhir/{m['reference']}")) for m in panel["hasMember"]]
    assert members == [each for each in found.values() if each is not panel]
    assert not any(name.startswith("value") or name == "note" for name in panel)
    for each in found.values():
        assert (each["status"], each["category"][0]["coding"][0]["code"]) == ("final", "survey")
        assert (each["subject"], each["encounter"]) == (stored["subject"], context["encounter"])
        assert (each["performer"], each["effectiveDateTime"]) == (
            [context["author"]],
            stored["authored"],
        )
        assert each["derivedFrom"][0] == {"reference": f"QuestionnaireResponse/{stored['id']}"}
    assert_error_outcome(clinic.get(f"/fhir/Observation/{stored['id']}-item-10"), 404)


def test_adaptive_or_declined_form_has_no_total(clinic):
    session = clinic.complete_session(clinic.start_session(subject="Patient/1"))
    found = get_observations(clinic, patient="1")
    assert "44261-6" not in str(found)
    assert f"{len(session['responses'])} of 9 items" in found["44249-1"]["note"][0]["text"]
    store_response(clinic, build_standard_response([1] * 8))
    found = get_observations(clinic, patient="7")
    assert "44261-6" not in found
    assert found["44260-8"]["dataAbsentReason"]["coding"][0]["code"] == "asked-declined"


def publish_t_score(admin):
    """Publish the GAD-7 as `theta`, with synthetic item parameters."""
    parameters = {f"gad{number}": {"a": 2, "b": [-0.5, 0.5, 1.5]} for number in range(1, 8)}
    request = {"instrument": "gad7", "engine": "irt", "options": {"parameters": parameters}}
    request |= {"target": {"estimate": "theta"}, "stopping": {"max_items": 3}}
    admin.publish_screener("theta", admin.run_job("/v1/calibrations", request)["id"])


@pytest.mark.parametrize(
    ("screener", "code"),
    [("phq9", "urn:askless:estimate|phq9/total"), ("theta", "urn:askless:t-score|gad7/total")],
)
def test_estimate_has_own_code_and_uncertainty(request, admin, screener, code):
    if screener == "theta":
        request.getfixturevalue("worker")
        publish_t_score(admin)
    estimate = admin.complete_session(admin.start_session(screener))["decision"]["estimate"]
    (found,) = search_resources(admin, "Observation", code=code)
    error, interval = found["component"]
    quantities = [found["valueQuantity"], error["valueQuantity"], *interval["valueRange"].values()]
    expected = [estimate["value"], estimate["standard_error"], *estimate["interval"]]
    assert [each["value"] for each in quantities] == pytest.approx(expected, abs=1e-4)
    assert LOINC not in str(found)
    assert search_resources(admin, "Observation", code="44261-6,70274-6") == []


def test_each_named_score_has_an_observation(admin):
    items = assert_success(admin.get("/v1/instruments/phq9"))["items"][:3]
    scores = [
        {"id": "core", "items": ["phq1", "phq2"], "loinc": "55758-7"},
        {"id": "mean", "method": "mean"},
    ]
    publish_fixed(admin, "short", items, [3], scores=scores, loinc="44249-1")
    admin.complete_session(admin.start_session("short", full_form=True), 2, phq3=0)
    found = get_observations(admin)
    values = [found[code]["valueQuantity"]["value"] for code in ("55758-7", "short/mean")]
    assert (values, len(found["55758-7"]["derivedFrom"])) == ([4, 1.3333], 3)
    assert "44249-1" not in found


def test_voided_observations_lose_their_values(clinic):
    stored = store_response(clinic, build_standard_response([1] * 9))
    assert_success(clinic.post(f"/v1/sessions/{stored['id']}/void"))
    assert get_observations(clinic) == {}
    retracted = get_observations(clinic, status="entered-in-error")
    assert "44261-6" in retracted
    assert not any(name.startswith("value") for each in retracted.values() for name in each)


@pytest.mark.parametrize("source", ["contained", "definition"])
def test_items_are_matched_by_code_whatever_their_link_ids(clinic, source):
    response = build_standard_response([0, 1, 2, 3, 0, 1, 2, 3, 1])
    questions = []
    for number, (item, code) in enumerate(zip(response["item"], PHQ_ITEM_CODES, strict=True)):
        item["linkId"] = f"phq{9 - number}" if source == "contained" else f"1-{number}"
        item |= {"definition": f"{LOINC}/q/44249-1#{code}"} if source == "definition" else {}
        questions.append({"linkId": item["linkId"], "code": [{"system": LOINC, "code": code}]})
    response["item"] = [{"linkId": "group", "item": response["item"]}]
    if source == "contained":
        form = {
            "resourceType": "Questionnaire",
            "id": "f",
            "item": [{"linkId": "group", "item": questions}],
        }
        response |= {"contained": [form], "questionnaire": "#f"}
    session = clinic.get_session(store_response(clinic, response))
    values = {each["item"]: each["value"] for each in session["responses"]}
    assert [values[f"phq{number}"] for number in range(1, 10)] == [0, 1, 2, 3, 0, 1, 2, 3, 1]
    assert len(session["alerts"]) == 1


def test_extra_items_are_kept_and_a_sent_total_is_ignored(clinic):
    response = build_standard_response([1] * 9)
    response["item"] += [
        DIFFICULTY,
        COMMENT,
        {"linkId": "/44261-6", "answer": [{"valueDecimal": 27}]},
    ]
    stored = store_response(clinic, response)
    assert stored["item"][-2:] == [DIFFICULTY, COMMENT]
    assert clinic.get_session(stored)["decision"]["score"] == 9
    amended = stored | {"status": "amended", "item": stored["item"][:-1]}
    assert assert_success(post_resource(clinic, STORE_PATH, amended))["item"] == amended["item"]


def test_extra_observations_have_valid_unique_ids(clinic):
    question = {"linkId": "other", "code": [{"system": LOINC, "code": "é&_id=1"}]}
    form = {"resourceType": "Questionnaire", "id": "f", "item": [question]}
    response = build_standard_response([0] * 9, contained=[form], questionnaire="#f")
    response["item"] += [DIFFICULTY | {"linkId": id_} for id_ in ("/69722-7", "b/69722-7", "other")]
    stored = store_response(clinic, response)
    assert stored["item"][-3:] == response["item"][-3:]
    ids = [each["id"] for each in search_resources(clinic, "Observation") if "extra" in each["id"]]
    assert ids == [f"{stored['id']}-extra-69722-7{suffix}" for suffix in ("", "-2")]


def test_coded_alert_is_raised_when_another_screener_rejects_it(clinic):
    response = build_standard_response([0] * 8 + [2], questionnaire="Questionnaire/gad7")
    assert post_resource(clinic, STORE_PATH, response).status_code == 400
    (session,) = list_resources(clinic, "sessions")
    assert (session["subject"], session["screener"]) == ("Patient/7", "phq9")
    assert [(alert["item"], alert["value"]) for alert in session["alerts"]] == [("phq9", 2)]


def test_another_systems_form_may_have_a_screeners_name(clinic):
    canonical = "https://forms.example/fhir/Questionnaire/phq9|2.1"
    stored = store_response(clinic, build_standard_response([1] * 9, questionnaire=canonical))
    assert clinic.get_session(stored)["decision"]["score"] == 9


def test_status_is_found_with_its_system(clinic):
    store_response(clinic, build_standard_response([0] * 9))
    for resource_type, status in [
        ("Observation", "http://hl7.org/fhir/observation-status|final"),
        ("QuestionnaireResponse", "http://hl7.org/fhir/questionnaire-answers-status|completed"),
    ]:
        assert len(search_resources(clinic, resource_type, code="44261-6", status=status)) == 1


def test_unsafe_or_ambiguous_extra_item_is_rejected(clinic):
    coded = DIFFICULTY["answer"]
    for cause, answer_count, item in [
        ("no item 'comment'", 8, COMMENT),
        ("about self-harm", 9, {"linkId": "/93246-7", "answer": coded}),
        ("about self-harm", 9, COMMENT | {"answer": [{"valueString": "I want to kill myself"}]}),
        ("another instrument", 9, {"linkId": "/69725-0", "answer": coded}),
        ("valueAttachment", 9, COMMENT | {"answer": [{"valueAttachment": {"title": "x"}}]}),
        ("no item 'comment'", 9, COMMENT | {"answer": COMMENT["answer"] * 101}),
        ("match none", 2, DIFFICULTY),
    ]:
        response = build_standard_response([0] * answer_count)
        response["item"].append(item)
        assert cause in assert_error_outcome(post_resource(clinic, STORE_PATH, response), 400)
    assert list_resources(clinic, "sessions") == []


def test_screener_is_chosen_only_if_unambiguous(admin):
    for name in ("a", "b"):
        admin.publish_screener(name, create_fixed_calibration(admin, "phq9", [5]))
    response = build_standard_response([0] * 9)
    assert admin.get_session(store_response(admin, response))["screener"] == "phq9"
    assert admin.delete("/v1/screeners/phq9").is_success
    assert "screeners a, b" in assert_error_outcome(post_resource(admin, STORE_PATH, response), 400)


@pytest.mark.parametrize("link_id", ["alert", "help", "score:risk"])
def test_code_identifies_item_with_reserved_link_id(clinic, link_id):
    response = build_standard_response([0] * 8 + [3])
    response["item"][-1] |= {"linkId": link_id, "definition": f"{LOINC}/44260-8"}
    session = clinic.get_session(assert_success(post_resource(clinic, STORE_PATH, response)))
    assert [(alert["item"], alert["value"]) for alert in session["alerts"]] == [("phq9", 3)]
