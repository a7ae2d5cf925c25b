"""An alerting answer raises its alert over FHIR, whatever else is wrong with the message."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clock import expire_sessions
from tests.fhir.form_filler import (
    NEXT_QUESTION_PATH,
    PHQ_CODES,
    STORE_PATH,
    add_answer,
    build_empty_response,
    build_phq_items,
    complete_loop,
    get_contained_form,
    list_resources,
    post_resource,
    request_next_question,
)
from tests.harness import assert_status, assert_success

SUBJECT = {"reference": "Patient/7"}
ITEM_9 = build_phq_items(phq9=3)
(MISNAMED_ITEM,) = build_phq_items(phq_1=1)
INVALID_ELEMENTS = {
    "unknown item": {"item": [MISNAMED_ITEM, *ITEM_9]},
    "badly coded answer": {"item": [{"linkId": "phq1", "answer": [{"valueCoding": {}}]}, *ITEM_9]},
    "malformed item": {"item": [{"answer": 7}, *ITEM_9]},
    "answered twice": {"item": [*build_phq_items(phq9=0), *ITEM_9]},
    "status": {"item": ITEM_9, "status": "done"},
    "language": {"item": ITEM_9, "language": "?"},
    "authored": {"item": ITEM_9, "authored": "yesterday"},
    "no system": {
        "item": [{"linkId": "phq9", "answer": [{"valueCoding": {"code": PHQ_CODES[3]}}]}]
    },
    "integer": {"item": [{"linkId": "phq9", "answer": [{"valueInteger": 3}]}]},
    "label": {"item": [{"linkId": "phq9", "answer": [{"valueString": "nearly every day"}]}]},
    "other canonical": {"item": ITEM_9, "questionnaire": "http://loinc.org/q/1", "contained": None},
    "no contained form": {"item": ITEM_9, "contained": None},
    "LOINC linkId": {"item": [MISNAMED_ITEM, ITEM_9[0] | {"linkId": "/44260-8"}]},
    "LOINC definition": {
        "item": [
            MISNAMED_ITEM,
            ITEM_9[0] | {"linkId": "9", "definition": "http://loinc.org/q/44249-1#44260-8"},
        ]
    },
}


def assert_rejected_with_help(reply, status):
    error, help_issue = assert_status(reply, status)["issue"]
    assert (error["severity"], help_issue["details"]["coding"][0]["code"]) == ("error", "help")
    assert "crisis line" in help_issue["details"]["text"]


def list_alert_subjects(clinic):
    alerts = list_resources(clinic, "alerts")
    assert {(alert["item"], alert["withdrawn"]) for alert in alerts} <= {("phq9", False)}
    return [clinic.get_session({"id": alert["session_id"]})["subject"] for alert in alerts]


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("elements", INVALID_ELEMENTS.values(), ids=INVALID_ELEMENTS)
def test_invalid_message_raises_alert_on_every_route(service, clinic, elements):
    token = service.create_client(clinic.start_session(subject="token")["token"])
    for caller, path, subject in [
        (clinic, STORE_PATH, "Patient/1"),
        (clinic, NEXT_QUESTION_PATH, "Patient/2"),
        (token, NEXT_QUESTION_PATH, "Patient/3"),
    ]:
        message = build_empty_response(clinic, subject={"reference": subject}, **elements)
        reply = post_resource(caller, path, message)
        assert_rejected_with_help(reply, 400)
    assert list_alert_subjects(clinic) == ["token", "Patient/2", "Patient/1"]


def test_invalid_message_without_alert_stores_nothing(clinic):
    message = build_empty_response(
        clinic, subject=SUBJECT, item=[MISNAMED_ITEM, *build_phq_items(phq9=0)]
    )
    for path in (STORE_PATH, NEXT_QUESTION_PATH):
        assert len(assert_status(post_resource(clinic, path, message), 400)["issue"]) == 1
    assert list_resources(clinic, "sessions") == []


def test_corrected_response_continues_session_of_its_alert(clinic):
    items = build_phq_items(**{f"phq{number}": 3 for number in range(1, 10)})
    message = build_empty_response(
        clinic, subject=SUBJECT, identifier={"value": "1"}, status="completed"
    )
    for _ in range(2):
        assert_rejected_with_help(
            post_resource(clinic, STORE_PATH, message | {"item": [*items, MISNAMED_ITEM]}), 400
        )
    assert_success(post_resource(clinic, STORE_PATH, message | {"item": items}), 201)
    (session,) = list_resources(clinic, "sessions")
    assert (session["decision"]["score"], len(session["alerts"])) == (27, 1)


def test_unpublished_calibration_still_raises_alert(clinic):
    message = build_empty_response(clinic, subject=SUBJECT, item=ITEM_9)
    get_contained_form(message)["derivedFrom"][0] += "|unknown"
    assert_rejected_with_help(post_resource(clinic, STORE_PATH, message), 400)
    assert list_alert_subjects(clinic) == ["Patient/7"]


def test_token_raises_alert_when_replaced_or_on_forbidden_route(service, clinic):
    replaced, current = (
        clinic.start_session(subject="replaced"),
        clinic.start_session(subject="current"),
    )
    assert_success(clinic.post(f"/v1/sessions/{replaced['id']}/handover"))
    message = build_empty_response(clinic, item=ITEM_9)
    assert_rejected_with_help(
        post_resource(service.create_client(replaced["token"]), NEXT_QUESTION_PATH, message), 401
    )
    assert_rejected_with_help(
        post_resource(service.create_client(current["token"]), STORE_PATH, message), 403
    )
    assert list_alert_subjects(clinic) == ["current", "replaced"]


def test_key_loop_records_alert_once(clinic):
    message = build_empty_response(clinic, subject=SUBJECT, item=ITEM_9)
    request_next_question(clinic, message)
    reply = request_next_question(clinic, add_answer(request_next_question(clinic, message), 0))
    assert list_alert_subjects(clinic) == ["Patient/7"]
    (alert,) = list_resources(clinic, "alerts")
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    assert_success(post_resource(clinic, STORE_PATH, complete_loop(clinic, reply)), 201)
    (session,) = list_resources(clinic, "sessions")
    assert (session["status"], len(session["alerts"])) == ("completed", 1)


def test_key_loop_alerts_again_at_next_visit(clinic):
    for _ in range(2):
        request_next_question(clinic, build_empty_response(clinic, subject=SUBJECT, item=ITEM_9))
        alert = list_resources(clinic, "alerts")[0]
        assert alert["acknowledged_at"] is None
        assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))


def test_key_loop_stores_nothing_without_subject_or_alert(clinic):
    complete_loop(clinic, build_empty_response(clinic), phq9=3)
    complete_loop(clinic, build_empty_response(clinic, subject=SUBJECT))
    assert list_resources(clinic, "sessions") == []


def test_each_response_of_a_bundle_alerts_for_its_own_subject(clinic):
    responses = [
        build_empty_response(clinic, "gad7", subject={"reference": "Patient/1"}),
        build_empty_response(
            clinic, subject={"reference": "Patient/1"}, item=build_phq_items(phq9=0)
        ),
        build_empty_response(clinic, subject={"reference": "Patient/2"}, item=ITEM_9),
    ]
    bundle = {"resourceType": "Bundle", "entry": [{"resource": each} for each in responses]}
    assert_rejected_with_help(post_resource(clinic, STORE_PATH, bundle), 400)
    assert list_alert_subjects(clinic) == ["Patient/2"]


def test_item_is_matched_by_code_in_contained_form(clinic):
    message = build_empty_response(clinic, subject=SUBJECT, item=[ITEM_9[0] | {"linkId": "q9"}])
    form = get_contained_form(message)
    form["item"] = [{"linkId": "q9", "code": [{"system": "http://loinc.org", "code": "44260-8"}]}]
    form["derivedFrom"].append("http://loinc.org/q/44249-1")
    assert_rejected_with_help(post_resource(clinic, STORE_PATH, message), 400)
    assert list_alert_subjects(clinic) == ["Patient/7"]


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ({"identifier": {"value": 1001}}, "1001"),
        ({"reference": "Patient/7", "identifier": "malformed"}, "Patient/7"),
        ("Patient/7", "Patient/7"),
        ({"display": "Bed 4"}, "Bed 4"),
    ],
)
def test_alert_names_whoever_the_message_names(clinic, subject, expected):
    post_resource(
        clinic, NEXT_QUESTION_PATH, build_empty_response(clinic, subject=subject, item=ITEM_9)
    )
    assert list_alert_subjects(clinic) == [expected]


def test_response_known_by_authored_alerts_once(clinic):
    items = build_phq_items(**{f"phq{number}": 3 for number in range(1, 10)})
    elements = {"subject": SUBJECT, "authored": "2026-03-01T10:00:00Z", "status": "completed"}
    invalid = build_empty_response(clinic, item=[*items, MISNAMED_ITEM], **elements)
    clinic.event_hooks["response"].clear()  # the validator takes one resource at a time
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: post_resource(clinic, STORE_PATH, invalid), range(4)))
    (alert,) = list_resources(clinic, "alerts")
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    for message in (invalid, invalid | {"item": items}, invalid | {"item": items}, invalid):
        post_resource(clinic, STORE_PATH, message)
    (session,) = list_resources(clinic, "sessions")
    assert (session["decision"]["score"], len(session["alerts"])) == (27, 1)


@pytest.mark.parametrize("variation", ["expired", "no contained form"])
def test_loop_stored_later_keeps_its_one_alert(service, clinic, variation):
    message = build_empty_response(clinic, subject=SUBJECT, identifier={"value": "1"})
    completed = complete_loop(clinic, message, phq9=3)
    if variation == "expired":
        expire_sessions(service)
    else:
        completed["questionnaire"] = completed.pop("contained")[0]["derivedFrom"][0]
    session = clinic.get_session(assert_success(post_resource(clinic, STORE_PATH, completed), 201))
    assert (session["status"], len(session["alerts"])) == ("completed", 1)
    assert list_resources(clinic, "alerts") == session["alerts"]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_oversized_token_message_is_never_parsed(service, clinic, monkeypatch, is_replaced):
    session = clinic.start_session()
    if is_replaced:
        assert_success(clinic.post(f"/v1/sessions/{session['id']}/handover"))
    monkeypatch.setattr("askless.http.bodies.JsonRequest.json", lambda _: pytest.fail("parsed"))
    message = build_empty_response(clinic, **{f"key{number}": 0 for number in range(8_000)})
    reply = post_resource(service.create_client(session["token"]), NEXT_QUESTION_PATH, message)
    assert reply.status_code == (401 if is_replaced else 400)
