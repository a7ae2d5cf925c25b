"""An alerting answer raises its alert over REST, whatever else is wrong with the request."""

import pytest

from askless.sites.service import DEFAULT_HELP
from tests.clock import advance_time
from tests.harness import assert_error_response, assert_success

HELP = DEFAULT_HELP["en"]


@pytest.fixture
def session(clinic):
    return clinic.start_session(subject="MRN-1")


@pytest.fixture(params=["key", "token"])
def caller(request, service, clinic, session):
    return clinic if request.param == "key" else service.create_client(session["token"])


def list_alert_values(clinic, session):
    return [alert["value"] for alert in clinic.get_session(session)["alerts"]]


def test_item_not_pending_raises_alert(clinic, session, caller):
    problem = assert_error_response(
        caller.submit_response(session, 3, "phq9"), 409, "item_not_pending"
    )
    assert problem["help"] == HELP
    completed = clinic.complete_session(clinic.get_session(session))
    assert (completed["awaiting_review"], list_alert_values(clinic, session)) == (True, [3])


def test_already_answered_raises_alert_and_keeps_first_value(admin, clinic):
    admin.publish_screener("phq9", clinic.start_session()["calibration"], full_form_share=1)
    session = clinic.start_session()
    while {"item": "phq9", "value": 0} not in session["responses"]:
        session = assert_success(clinic.submit_response(session, 0))
    problem = assert_error_response(
        clinic.submit_response(session, 3, "phq9"), 409, "already_answered"
    )
    assert problem["help"] == HELP
    assert clinic.get_session(session)["responses"] == session["responses"]
    assert list_alert_values(clinic, session) == [3]


def test_rejected_answer_sent_again_in_turn_raises_one_alert(clinic, session):
    clinic.submit_response(session, 3, "phq9")
    (alert,) = clinic.get_session(session)["alerts"]
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    assert not clinic.complete_session(session, phq9=3)["awaiting_review"]
    assert list_alert_values(clinic, session) == [3]


@pytest.mark.parametrize(
    ("request_options", "status"),
    [
        ({"json": {"item": "phq9", "value": 3, "comment": "unknown field"}}, 422),
        ({"json": {"item": "phq9", "value": "3"}}, 422),
        ({"json": {"item": "phq9", "value": 3.0}}, 422),
        ({"json": {"responses": [{"item": "phq9", "value": 3}]}}, 422),
        ({"content": '{"item": "phq9", "value": 3}', "headers": {"Content-Type": "text/x"}}, 415),
    ],
    ids=["unknown field", "string", "float", "wrapped", "media type"],
)
def test_invalid_body_raises_alert(clinic, session, caller, request_options, status):
    reply = caller.post(f"/v1/sessions/{session['id']}/responses", **request_options)
    assert assert_error_response(reply, status)["help"] == HELP
    assert list_alert_values(clinic, session) == [3]


@pytest.mark.parametrize("value", [0, None, True, 4, "high", [3]])
def test_rejected_answer_without_alert_stores_nothing(clinic, session, value):
    before = clinic.get_session(session)
    reply = clinic.submit_response(session, value, "phq9")
    assert (reply.is_client_error, "help" in reply.json()) == (True, False)
    assert clinic.get_session(session) == before


@pytest.mark.settings(patient_requests_per_minute=1)
def test_rate_limited_token_raises_alert(service, clinic, session):
    patient = service.create_client(session["token"])
    patient.get_session(session)
    assert assert_error_response(patient.submit_response(session, 3, "phq9"), 429)["help"] == HELP
    assert list_alert_values(clinic, session) == [3]


def test_replaced_token_raises_alert_and_reads_nothing(service, clinic, session):
    path, patient = f"/v1/sessions/{session['id']}", service.create_client(session["token"])
    assert_success(clinic.post(f"{path}/handover"))
    unknown = service.create_client("ask_token_unknown").get(path).json()
    assert patient.get(path).json() == patient.submit_response(session, 0).json() == unknown
    assert patient.submit_response(session, 3, "phq9").json() == unknown | {"help": HELP}
    assert (clinic.get_session(session)["responses"], list_alert_values(clinic, session)) == (
        [],
        [3],
    )


@pytest.mark.parametrize("is_replaced", [True, False])
def test_token_raises_alerts_only_within_stated_time(service, clinic, session, is_replaced):
    patient = service.create_client(session["token"])
    if is_replaced:
        assert_success(clinic.post(f"/v1/sessions/{session['id']}/handover"))
    advance_time(service, days=29)
    assert "help" in patient.submit_response(session, 1, "phq9").json()
    advance_time(service, days=2 if is_replaced else 5)
    assert "help" not in patient.submit_response(session, 3, "phq9").json()
    assert list_alert_values(clinic, session) == [1]


def test_credential_that_never_reached_session_raises_nothing(service, admin, clinic, session):
    revoked = assert_success(admin.post("/v1/keys", json={"role": "clinic", "site": "north"}))
    assert_success(admin.delete(f"/v1/keys/{revoked['id']}"))
    outsiders = [
        service.create_client(revoked["key"]),
        service.create_client(clinic.start_session()["token"]),
        service.create_staff_client("clinic", site="south"),
    ]
    for outsider in outsiders:
        assert "help" not in outsider.submit_response(session, 3, "phq9").json()
    assert list_alert_values(clinic, session) == []


def test_completed_session_looks_the_same_to_its_token(service, clinic):
    views = []
    for item_9 in (0, 3):
        session = clinic.start_session()
        patient = service.create_client(session["token"])
        last_reply = patient.complete_session(session, phq9=item_9)
        assert bool(last_reply["help"]) == bool(item_9)
        views.append(patient.get_session(session) | {"id": None})
        advance_time(service, minutes=3)
        for item in ("phq9", clinic.get_session(session)["responses"][-1]["item"]):
            assert_error_response(patient.submit_response(session, 0, item), 409, "session_over")
    assert views[0] == views[1]
    assert views[0]["help"] == HELP


def test_review_before_acknowledgement_counts(clinic, session):
    clinic.submit_response(session, 3, "phq9")
    (alert,) = clinic.complete_session(session, phq9=None)["alerts"]
    assert assert_success(clinic.post(f"/v1/sessions/{session['id']}/review"))["awaiting_review"]
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    assert not clinic.get_session(session)["awaiting_review"]


def test_review_is_rejected_if_a_reason_was_not_seen(clinic, session):
    clinic.complete_session(session, phq9=None)
    review = f"/v1/sessions/{session['id']}/review"
    reply = clinic.post(review, params={"seen_reasons": "alert"})
    assert_error_response(reply, 409, "session_changed")
    reply = clinic.post(
        review, params={"seen_reasons": clinic.get_session(session)["review_reasons"]}
    )
    assert not assert_success(reply)["awaiting_review"]
