"""Whose result a stored response is, when it was given, and what replaces it."""

import csv

import pytest

from tests.clock import advance_time
from tests.fhir.form_filler import (
    CORE,
    DECLINED,
    STORE_PATH,
    build_empty_response,
    build_phq_items,
    complete_loop,
    list_resources,
    post_resource,
)
from tests.harness import assert_error_response, assert_status, assert_success

SYSTEMS = ("http://north.example/mrn", "http://south.example/mrn")
ABSENT_EXTENSION = {"extension": [{"url": f"{CORE}data-absent-reason", "valueCode": "unknown"}]}


def build_gad7(api, values, **elements):
    items = build_phq_items(**{f"gad{number}": value for number, value in values.items()})
    return build_empty_response(api, "gad7", **{"status": "completed", "item": items} | elements)


def build_full_gad7(api, value, **elements):
    return build_gad7(api, dict.fromkeys(range(1, 8), value), **elements)


def store_response(api, response, status=201, **headers):
    return api.get_session(
        assert_success(post_resource(api, STORE_PATH, response, **headers), status)
    )


@pytest.mark.parametrize("blank_number", [1, 7])
@pytest.mark.parametrize(
    "blank_elements",
    [
        None,
        {},
        ABSENT_EXTENSION,
        {"answer": [ABSENT_EXTENSION]},
        {"answer": [{"valueCoding": ABSENT_EXTENSION}]},
        {"answer": [{"extension": [{"url": f"{CORE}iso21090-nullFlavor", "valueCode": "UNK"}]}]},
        {"answer": [{"valueCoding": DECLINED | {"code": "asked-unknown"}}]},
    ],
    ids=[
        "omitted",
        "empty",
        "item extension",
        "answer extension",
        "coding extension",
        "null flavor",
        "coding",
    ],
)
@pytest.mark.parametrize("backend", ["sqlite"])
def test_blank_of_completed_response_is_declined(clinic, blank_number, blank_elements):
    response = build_gad7(clinic, {number: 3 for number in range(1, 8) if number != blank_number})
    if blank_elements is not None:
        response["item"].append({"linkId": f"gad{blank_number}"} | blank_elements)
    session = store_response(clinic, response)
    assert {"item": f"gad{blank_number}", "value": None} in session["responses"]
    decision = session["decision"]
    assert (decision["result"], decision["score_range"]) == ("eligible", [18, 21])


def test_unasked_items_of_completed_loop_are_not_declined(clinic):
    completed = complete_loop(clinic, build_empty_response(clinic))
    for response in (
        completed,
        build_empty_response(clinic, status="completed", item=completed["item"]),
    ):
        session = store_response(clinic, response)
        assert session["decision"]["result"] == "not_eligible"
        assert {each["value"] for each in session["responses"]} == {0}


def test_completed_loop_that_stopped_early_is_undetermined(clinic):
    completed = complete_loop(clinic, build_empty_response(clinic))
    session = store_response(clinic, completed | {"item": completed["item"][:1]})
    assert session["review_reasons"] == ["alert_item_declined", "undetermined"]


@pytest.mark.parametrize("is_contained", [False, True])
def test_same_number_in_two_systems_is_two_patients(admin, clinic, is_contained):
    for system in SYSTEMS:
        identifier = {"system": system, "value": "1001"}
        response = build_full_gad7(clinic, 1, authored="2026-03-01T10:00:00Z")
        response["subject"] = {"reference": "#p"} if is_contained else {"identifier": identifier}
        patient = {"resourceType": "Patient", "id": "p", "identifier": [identifier]}
        response["contained"] += [patient] if is_contained else []
        stored = assert_success(post_resource(clinic, STORE_PATH, response), 201)
        assert stored["subject"] == {"identifier": identifier}
    query = {"subject": "1001", "subject_system": SYSTEMS[0]}
    assert len(assert_success(clinic.get("/v1/sessions", params=query))["items"]) == 1
    reply = admin.post("/v1/erasures", json={"subject": "1001"})
    assert_error_response(reply, 409, "subject_in_several_systems")
    assert assert_success(admin.post("/v1/erasures", json=query))["sessions"] == 1
    assert [session["subject_system"] for session in list_resources(clinic, "sessions")] == [
        SYSTEMS[1]
    ]


def test_subject_without_system_is_erased_by_naming_none(admin, clinic):
    clinic.start_session(subject="1001")
    clinic.start_session(subject="1001", subject_system=SYSTEMS[0])
    assert_success(admin.post("/v1/erasures", json={"subject": "1001", "subject_system": "none"}))
    assert [session["subject_system"] for session in list_resources(clinic, "sessions")] == [
        SYSTEMS[0]
    ]


@pytest.mark.parametrize(
    ("authored", "authored_at"),
    [
        ("2026-03-05T23:30:00-05:00", "2026-03-06T04:30:00Z"),
        ("2026-03-05", "2026-03-05T12:00:00Z"),
        ("2026-03", "2026-03-01T12:00:00Z"),
    ],
)
def test_authored_author_and_encounter_are_kept(clinic, authored, authored_at):
    author = {"reference": "Practitioner/2", "display": "Triage"}
    provenance = {"authored": authored, "author": author, "encounter": {"reference": "Encounter/9"}}
    session = store_response(clinic, build_full_gad7(clinic, 1, **provenance))
    assert session["authored_at"] == authored_at
    response = assert_success(clinic.get(f"/fhir/QuestionnaireResponse/{session['id']}"))
    assert {name: response[name] for name in provenance} == provenance
    observation = assert_success(clinic.get(f"/fhir/Observation/{session['id']}"))
    assert (observation["effectiveDateTime"], observation["performer"]) == (authored, [author])
    assert observation["encounter"] == provenance["encounter"]
    (row,) = csv.DictReader(clinic.get("/v1/exports/sessions.csv").text.splitlines())
    assert row["authored_at"] == authored_at.replace("Z", "+00:00")


def list_scores(api):
    return [
        each["decision"] and each["decision"]["score"] for each in list_resources(api, "sessions")
    ]


@pytest.mark.parametrize("known_by", ["identifier", "authored", "stored copy"])
def test_amendment_replaces_earlier_result(clinic, known_by):
    elements = {"subject": {"reference": "Patient/7"}} | {
        "identifier": {"identifier": {"value": "form-1"}},
        "authored": {"authored": "2026-03-01T10:00:00Z"},
        "stored copy": {},
    }[known_by]
    original = build_full_gad7(clinic, 0, **elements)
    stored = assert_success(
        post_resource(clinic, STORE_PATH, original, **{"Idempotency-Key": "first"})
    )

    def amend_response(value, status):
        amended = (stored if known_by == "stored copy" else original) | {"status": "amended"}
        amended["item"] = build_full_gad7(clinic, value)["item"]
        store_response(clinic, amended, status, **{"Idempotency-Key": f"value {value}"})

    amend_response(2, 201)
    amend_response(2, 200)
    assert list_scores(clinic) == [14, None]
    amend_response(0, 201)
    assert list_scores(clinic) == [0, None, None]
    assert clinic.get(f"/fhir/Observation/{stored['id']}").json()["status"] == "entered-in-error"


def test_amendment_leaves_other_visits_and_patients_alone(clinic):
    visit = {"subject": {"reference": "Patient/7"}, "authored": "2026-03-01T10:00:00Z"}
    store_response(clinic, build_full_gad7(clinic, 1, identifier={"value": "1"}, **visit))
    for difference in (
        {"subject": {"reference": "Patient/8"}, "identifier": {"value": "1"}},
        {"authored": "2026-04-01T10:00:00Z"},
        {"identifier": {"value": "2"}},
    ):
        store_response(clinic, build_full_gad7(clinic, 2, status="amended", **visit | difference))
    assert list_scores(clinic) == [14, 14, 14, 7]


def test_repeat_of_response_stored_by_first_release_is_recognized(service, clinic):
    released_key = (
        '["fhir",[{"reference":null,"identifier":{"system":"urn:mrn","value":"7"}},null,'
        '{"system":null,"value":"form-1"}],'
        '{"tablet":false,"screener":"gad7","subject":"7","language":"en","site":null},null]'
    )
    body, headers = {"screener": "gad7", "subject": "7"}, {"Idempotency-Key": released_key}
    session = clinic.complete_session(
        clinic.post("/v1/sessions", json=body, headers=headers).json(), 3
    )
    subject = {"identifier": {"system": "urn:mrn", "value": "7"}}
    repeat = build_gad7(clinic, dict.fromkeys(range(1, 8), 3), subject=subject)
    assert (
        store_response(clinic, repeat | {"identifier": {"value": "form-1"}}, 200)["id"]
        == session["id"]
    )


FORM = {"subject": {"reference": "Patient/7"}, "identifier": {"value": "form-1"}}


def build_full_phq9(api, value, item_9, **elements):
    values = {f"phq{number}": value for number in range(1, 9)} | {"phq9": item_9}
    return build_empty_response(api, **FORM | {"item": build_phq_items(**values)} | elements)


@pytest.mark.parametrize("order", ["012", "0121", "01210", "120", "0102"])
def test_last_amendment_wins_whatever_is_retried(clinic, order):
    for number in order:
        status, value = {"0": ("completed", 0), "1": ("amended", 1), "2": ("amended", 3)}[number]
        response = build_full_gad7(clinic, value, status=status, **FORM)
        assert_success(post_resource(clinic, STORE_PATH, response, **{"Idempotency-Key": number}))
    assert [score for score in list_scores(clinic) if score is not None] == [21]


def test_amendment_replaces_every_earlier_version_and_keeps_date(clinic):
    for value in (0, 1):
        store_response(clinic, build_full_gad7(clinic, value, authored="2026-03-05", **FORM))
    amended = store_response(clinic, build_full_gad7(clinic, 3, status="amended", **FORM))
    assert (list_scores(clinic), amended["authored_at"]) == (
        [21, None, None],
        "2026-03-05T12:00:00Z",
    )


def test_amendment_without_authored_keeps_visit_time(service, clinic):
    original = store_response(clinic, build_full_gad7(clinic, 3, **FORM))
    advance_time(service, days=20)
    amended = store_response(clinic, build_full_gad7(clinic, 2, status="amended", **FORM))
    assert amended["authored_at"] == clinic.get_session(original)["ended_at"]


def test_amendment_that_restores_first_version_keeps_its_time(service, clinic):
    first = store_response(clinic, build_full_gad7(clinic, 3, **FORM))
    advance_time(service, days=20)
    store_response(clinic, build_full_gad7(clinic, 1, **FORM))
    amended = store_response(clinic, build_full_gad7(clinic, 3, status="amended", **FORM), 200)
    assert (amended["id"], amended["authored_at"]) == (first["id"], amended["ended_at"])


def test_amendment_that_adds_answers_is_scored_on_all(clinic):
    session = clinic.complete_session(clinic.start_session())
    response = assert_success(clinic.get(f"/fhir/QuestionnaireResponse/{session['id']}"))
    asked = {each["item"] for each in session["responses"]}
    added = {item: 3 for item in (f"phq{number}" for number in range(1, 10)) if item not in asked}
    response["item"] += build_phq_items(**added)
    store_response(clinic, response | {"status": "amended"})
    assert list_scores(clinic) == [3 * len(added), None]


def test_corrected_amendment_replaces_result_and_keeps_one_alert(clinic):
    store_response(clinic, build_full_phq9(clinic, 0, 0, status="completed"))
    amended = build_full_phq9(clinic, 2, 3, status="amended")
    invalid = amended | {"item": [*amended["item"], *build_phq_items(unknown=1)]}
    assert_status(post_resource(clinic, STORE_PATH, invalid, **{"Idempotency-Key": "1"}), 400)
    session = store_response(clinic, amended, **{"Idempotency-Key": "2"})
    assert (list_scores(clinic), session["awaiting_review"]) == ([19, None], True)
    assert list_resources(clinic, "alerts") == session["alerts"]
    assert [each["awaiting_review"] for each in list_resources(clinic, "sessions")] == [True, False]


def test_amendment_does_not_repeat_acknowledged_alert(clinic):
    original = build_full_phq9(clinic, 0, 3, status="completed")
    (alert,) = store_response(clinic, original)["alerts"]
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    session = store_response(clinic, build_full_phq9(clinic, 1, 3, status="amended"))
    store_response(clinic, original, 200)
    assert (session["review_reasons"], session["awaiting_review"]) == (["alert"], False)
    assert [each["id"] for each in list_resources(clinic, "alerts")] == [alert["id"]]


@pytest.mark.parametrize("is_draft_late", [False, True])
def test_completed_response_supersedes_its_draft(clinic, is_draft_late):
    items = build_phq_items(phq1=0, phq2=0, phq3=0, phq4=0, phq9=0)
    draft = build_empty_response(clinic, item=items, **FORM)
    versions = [draft, build_full_phq9(clinic, 2, 0, status="completed")]
    for response in versions[::-1] if is_draft_late else versions:
        assert_success(post_resource(clinic, STORE_PATH, response))
    sessions = list_resources(clinic, "sessions")
    assert [each["decision"]["score"] for each in sessions if each["status"] != "voided"] == [16]


def test_identifier_reused_at_later_visit_keeps_both_results(clinic):
    visits = [("amended", "2026-03-01", 1), ("completed", "2026-04-01", 2)]
    for status, authored, value in visits:
        store_response(
            clinic, build_full_gad7(clinic, value, status=status, authored=authored, **FORM)
        )
    assert list_scores(clinic) == [14, 7]


def test_authored_must_be_a_date_time(clinic):
    response = build_full_gad7(clinic, 1, authored="2026-03-02-x")
    assert_status(post_resource(clinic, STORE_PATH, response), 400)
    assert store_response(clinic, response | {"authored": "2016-12-31T23:59:60Z"})["authored_at"]
