from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from askless.core.clock import get_current_time
from askless.maintenance.replay import replay_sessions
from askless.sessions.tables import sessions
from tests.fhir.form_filler import (
    STORE_PATH,
    add_answer,
    build_empty_response,
    build_phq_items,
    complete_loop,
    create_fixed_calibration,
    get_answers,
    get_contained_form,
    list_resources,
    post_resource,
    request_next_question,
)
from tests.harness import assert_success

ALERTING = build_phq_items(phq2=0, phq9=2)


def store_response(api, response, status=201, **headers):
    return api.get_session(
        assert_success(post_resource(api, STORE_PATH, response, **headers), status)
    )


def count_sessions_and_alerts(api):
    return len(list_resources(api, "sessions")), len(list_resources(api, "alerts"))


def test_completed_response_is_stored_at_key_site(service, admin, clinic):
    done = complete_loop(
        clinic, build_empty_response(clinic, subject={"reference": "Patient/7"}), phq9=1
    )
    reply = post_resource(clinic, STORE_PATH, done)
    session, over_rest = (
        clinic.get_session(assert_success(reply, 201)),
        admin.complete_session(admin.start_session(), phq9=1),
    )
    assert (session["site"], session["subject"]) == ("north", "Patient/7")
    for field in ("status", "responses", "decision", "review_reasons"):
        assert session[field] == over_rest[field]
    assert assert_success(clinic.get(reply.headers["location"])) == reply.json()
    actions = {
        e["action"] for e in list_resources(admin, "audit") if e["resource"] == session["id"]
    }
    assert actions == {"session.start", "session.read"}


def test_claimed_result_is_ignored(clinic):
    claim = {"linkId": "result", "answer": [{"valueCoding": {"code": "eligible"}}]}
    session = store_response(clinic, build_empty_response(clinic, status="completed", item=[claim]))
    assert (session["decision"]["result"], session["needs_review"]) == ("undetermined", True)


def test_pinned_calibration_is_stored(admin):
    done = complete_loop(admin, build_empty_response(admin, "gad7"), 1)
    admin.publish_screener("gad7", create_fixed_calibration(admin, "gad7", [3]))
    assert store_response(admin, done)["decision"]["result"] == "not_eligible"


def test_concurrent_repeats_store_one_session(clinic):
    done = complete_loop(clinic, build_empty_response(clinic), phq9=1)
    clinic.event_hooks["response"].clear()  # the validator takes one resource at a time
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: post_resource(clinic, STORE_PATH, done), range(4)))
    assert sorted(reply.status_code for reply in replies) == [200, 200, 200, 201]
    store_response(clinic, replies[0].json(), 200)
    assert count_sessions_and_alerts(clinic) == (1, 1)


def test_repeat_detection_ignores_clock_skew(service, clinic):
    done = complete_loop(clinic, build_empty_response(clinic))
    store_response(clinic, done)
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(created_at=get_current_time() + timedelta(minutes=1)))
    store_response(clinic, done, 200)


@pytest.mark.parametrize(
    ("elements", "headers"),
    [
        ({"identifier": {"system": "http://example.org/forms", "value": "1"}}, {}),
        ({"subject": {"reference": "Patient/7"}, "authored": "2026-01-01T10:00:00Z"}, {}),
        ({}, {"Idempotency-Key": "1"}),
    ],
    ids=["identifier", "subject and time", "header"],
)
def test_external_response_repeat_is_recognized(clinic, elements, headers):
    response = build_empty_response(clinic, item=ALERTING, **elements)
    assert store_response(clinic, response, **headers) == store_response(
        clinic, response, 200, **headers
    )
    store_response(clinic, response | {"subject": {"reference": "Patient/8"}}, **headers)
    assert count_sessions_and_alerts(clinic) == (2, 2)


def test_equal_answers_are_not_a_repeat(clinic):
    same = {"id": "constant", "authored": "2026-01-01T10:00:00Z"}
    kept_blank_form = request_next_question(clinic, build_empty_response(clinic, **same))
    contained = build_empty_response(clinic, item=ALERTING, subject={"reference": "#p"}, **same)
    contained["contained"].append({"resourceType": "Patient", "id": "p"})
    for _ in range(2):
        store_response(clinic, complete_loop(clinic, kept_blank_form, phq9=1))
        store_response(clinic, kept_blank_form | {"item": ALERTING})
        store_response(clinic, contained)
    assert count_sessions_and_alerts(clinic) == (6, 6)


@pytest.mark.usefixtures("risk")
def test_unfinished_response_alerts_and_continues(clinic):
    alerted = request_next_question(
        clinic, add_answer(request_next_question(clinic, build_empty_response(clinic, "risk")), 1)
    )
    first = store_response(clinic, alerted | {"status": "stopped"})
    assert (first["status"], first["awaiting_review"]) == ("in_progress", True)
    last = store_response(clinic, complete_loop(clinic, alerted), 200)
    assert (last["id"], last["status"], count_sessions_and_alerts(clinic)) == (
        first["id"],
        "completed",
        (1, 1),
    )
    assert store_response(clinic, alerted, 200) == last


@pytest.mark.usefixtures("risk")
def test_changed_answers_after_completion_create_session(clinic):
    done = complete_loop(clinic, build_empty_response(clinic, "risk"))
    first, amended = (
        store_response(clinic, done),
        complete_loop(clinic, add_answer(done, 1, "harm")),
    )
    assert store_response(clinic, amended)["id"] == store_response(clinic, amended, 200)["id"]
    assert (clinic.get_session(first), count_sessions_and_alerts(clinic)) == (first, (2, 1))


@pytest.mark.usefixtures("risk")
def test_retracted_alert_is_stored_as_withdrawn(clinic):
    alerted = request_next_question(
        clinic, add_answer(request_next_question(clinic, build_empty_response(clinic, "risk")), 1)
    )
    session = store_response(clinic, complete_loop(clinic, add_answer(alerted, 0, "harm")))
    assert [(a["value"], a["withdrawn"]) for a in session["alerts"]] == [(1, True)]
    assert session["needs_review"]


def test_off_path_answers_are_recorded_and_alert(service, admin):
    request = {
        "instrument": "phq9",
        "engine": "fixed",
        "target": {"cutoffs": [1]},
        "always_ask": [],
    }
    skipping = assert_success(admin.post("/v1/calibrations", json=request), 202)["id"]
    admin.publish_screener("short", skipping, allow_skipped_alerts=True)
    reply = assert_success(
        post_resource(
            admin,
            STORE_PATH,
            build_empty_response(admin, "short", item=build_phq_items(phq1=1, phq5=0, phq9=3)),
        )
    )
    session, trace = (
        admin.get_session(reply),
        assert_success(admin.get(f"/v1/sessions/{reply['id']}/trace")),
    )
    assert (session["status"], len(session["responses"])) == ("completed", 1)
    assert [(a["item"], a["withdrawn"]) for a in session["alerts"]] == [("phq9", False)]
    assert {step["item"] for step in trace["steps"]} == {"phq1", "phq5", "phq9"}
    assert get_answers(reply)["alert"]
    with service.database.begin_read() as tx:
        assert list(replay_sessions(tx)) == [(session["id"], True)]


def test_full_form_is_scored_on_every_answer(clinic):
    asked = get_answers(complete_loop(clinic, build_empty_response(clinic)))
    values = {f"phq{n}": 0 if f"phq{n}" in asked else 3 for n in range(1, 10)}
    response = build_empty_response(clinic, item=build_phq_items(**values), status="completed")
    response["questionnaire"] = get_contained_form(response)["derivedFrom"][0]
    del response["contained"]
    decision = store_response(clinic, response)["decision"]
    assert (asked["result"], decision["result"]) == ("not_eligible", "eligible")
    assert decision["score"] == sum(values.values())


def test_unpinned_complete_loop_is_not_full_form(clinic):
    looped = complete_loop(clinic, build_empty_response(clinic), 3)
    unpinned = build_empty_response(clinic, item=looped["item"])
    full_form = build_empty_response(
        clinic, item=build_phq_items(**{f"phq{n}": 3 for n in range(1, 10)})
    )
    stored = [store_response(clinic, response) for response in (looped, unpinned, full_form)]
    assert [len(session["responses"]) for session in stored] == [9, 9, 9]
    assert [session["full_form"] for session in stored] == [False, False, True]


def test_full_form_is_not_repeat_of_its_subset(clinic):
    values = {f"phq{n}": 0 for n in range(1, 10)}
    asked = {
        item: 0
        for item in get_answers(complete_loop(clinic, build_empty_response(clinic)))
        if item in values
    }
    part, full_form = (
        store_response(
            clinic,
            build_empty_response(clinic, item=build_phq_items(**each), identifier={"value": "1"}),
        )
        for each in (asked, values)
    )
    assert (part["decision"]["score"], full_form["decision"]["score"]) == (None, 0)


def test_subject_is_read_from_identifier_or_contained_patient(clinic):
    identifier = {"system": "http://example.org/mrn", "value": "MRN-1"}
    contained = build_empty_response(clinic, subject={"reference": "#p"})
    contained["contained"].append(
        {"resourceType": "Patient", "id": "p", "identifier": [identifier]}
    )
    for response in (contained, build_empty_response(clinic, subject={"identifier": identifier})):
        assert store_response(clinic, response)["subject"] == "MRN-1"


def test_response_cannot_reach_another_site(service, clinic):
    ours = assert_success(post_resource(clinic, STORE_PATH, build_empty_response(clinic)))
    theirs = store_response(
        service.create_staff_client("clinic", site="south"), ours | {"item": ALERTING}
    )
    assert (
        theirs["site"],
        count_sessions_and_alerts(clinic),
        clinic.get_session(ours)["responses"],
    ) == (
        "south",
        (1, 0),
        [],
    )
