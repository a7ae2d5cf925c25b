from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import assert_error_response, assert_success, run_service


def withdraw_response(api, session, item):
    return api.delete(f"/v1/sessions/{session['id']}/responses/{item}")


def test_positive_gad7_completes_form_with_score(clinic):
    decision = clinic.complete_session(clinic.start_session("gad7"), default=2)["decision"]
    assert (decision["score"], decision["severity"]) == (14, "Moderate")


def test_session_stops_when_result_is_certain(admin, clinic):
    admin.publish_fixed_screener("gad7", target={"cutoffs": [10]})
    session = clinic.complete_session(clinic.start_session("gad7", subject="MRN 7"), default=3)
    assert session["status"] == "completed"
    assert session["responses"] == [{"item": f"gad{n}", "value": 3} for n in (1, 2, 3, 4)]
    decision = session["decision"]
    assert (decision["result"], decision["reason"], decision["band"]) == ("eligible", "certain", 1)
    assert (decision["score_range"], decision["score"]) == ([12, 21], None)
    assert clinic.get_session(session) == session


def test_positive_phq9_completes_form_with_score(clinic):
    session = clinic.complete_session(clinic.start_session(), default=2, phq9=0)
    assert len(session["responses"]) == 9
    assert (session["decision"]["result"], session["decision"]["score"]) == ("eligible", 16)


def test_negative_phq9_is_short_and_asks_item_9(clinic):
    session = clinic.complete_session(clinic.start_session())
    asked = [response["item"] for response in session["responses"]]
    assert len(asked) <= 4
    assert "phq9" in asked
    assert (session["decision"]["result"], session["decision"]["score"]) == ("not_eligible", None)
    assert not session["needs_review"]


def test_repeated_response_is_idempotent(clinic):
    started = clinic.start_session("gad7")
    answered = assert_success(clinic.submit_response(started, 3))
    assert assert_success(clinic.submit_response(started, 3)) == answered
    ended = clinic.complete_session(answered, default=3)
    assert assert_success(clinic.submit_response(started, 3)) == ended


@pytest.mark.parametrize(
    ("item", "value", "status", "code"),
    [
        ("gad1", 2, 409, "already_answered"),
        ("gad1", None, 409, "already_answered"),
        ("gad5", 1, 409, "item_not_pending"),
        ("other", 1, 409, "item_not_pending"),
        ("gad2", 4, 422, "value_not_offered"),
        ("gad2", True, 422, "invalid_request"),
        ("gad2", "1", 422, "invalid_request"),
    ],
)
def test_rejected_response_keeps_earlier_ones(clinic, item, value, status, code):
    session = assert_success(clinic.submit_response(clinic.start_session("gad7"), 1))
    assert_error_response(clinic.submit_response(session, value, item), status, code)
    assert clinic.get_session(session) == session


def test_missing_value_is_not_a_decline(clinic):
    path = f"/v1/sessions/{clinic.start_session('gad7')['id']}/responses"
    assert "value" in assert_error_response(clinic.post(path, json={"item": "gad1"}), 422)["detail"]


def test_declines_can_leave_result_undetermined(clinic):
    session = clinic.complete_session(clinic.start_session("gad7"), default=1, gad1=None, gad2=None)
    decision = session["decision"]
    assert (decision["result"], decision["reason"]) == ("undetermined", "declined")
    assert (decision["score_range"], decision["score"], decision["band"]) == ([5, 11], None, None)
    assert session["review_reasons"] == ["undetermined"]


def test_withdrawal_removes_later_responses_and_keeps_trace(clinic):
    session = clinic.start_session("gad7")
    for value in (1, 2, 3):
        session = assert_success(clinic.submit_response(session, value))
    back = assert_success(withdraw_response(clinic, session, "gad2"))
    assert (back["item"]["id"], back["responses"]) == ("gad2", [{"item": "gad1", "value": 1}])
    assert assert_success(withdraw_response(clinic, session, "gad2")) == back
    assert_error_response(withdraw_response(clinic, session, "gad6"), 409, "item_not_answered")
    steps = assert_success(clinic.get(f"/v1/sessions/{session['id']}/trace"))["steps"]
    assert [(step["value"], bool(step["withdrawn_at"])) for step in steps] == [
        (1, False),
        (2, True),
        (3, True),
    ]


def test_completed_session_rejects_withdrawal(clinic):
    assert_error_response(
        withdraw_response(clinic, clinic.complete_session(clinic.start_session("gad7")), "gad1"),
        409,
        "session_over",
    )


def test_session_resumes_after_restart(settings):
    with run_service(settings) as service:
        clinic = service.create_staff_client("clinic")
        started = clinic.start_session()
        before = assert_success(clinic.submit_response(started, 1))
    with run_service(settings) as service:
        resumed = service.create_client(started["token"]).get_session(started)
    assert (resumed["item"], resumed["responses"]) == (before["item"], before["responses"])


def test_idempotency_key_returns_same_session(service, clinic):
    def start(subject):
        request = {"screener": "gad7", "subject": subject}
        return clinic.post("/v1/sessions", json=request, headers={"Idempotency-Key": "visit-1"})

    with ThreadPoolExecutor(4) as pool:
        replies = [assert_success(reply, 201) for reply in pool.map(start, ["A"] * 4)]
    assert len({reply["id"] for reply in replies}) == 1
    assert len({reply["token"] for reply in replies}) == 4
    assert all(
        service.create_client(reply["token"]).get_session(reply)["item"] for reply in replies
    )
    assert_error_response(start("B"), 409, "idempotency_key_reused")


def test_trace_has_probabilities_and_explanation(clinic):
    session = clinic.complete_session(clinic.start_session())
    trace = assert_success(clinic.get(f"/v1/sessions/{session['id']}/trace"))
    assert trace["prior_probability"] == pytest.approx(0.09, abs=0.01)
    assert trace["steps"][-1]["probability"] == session["decision"]["probability"] < 0.01
    assert "very unlikely to change the result" in trace["explanation"]


def test_list_paginates_and_filters_by_subject(clinic):
    ids = [clinic.start_session(subject=subject)["id"] for subject in "ABAA"]
    first = assert_success(clinic.get("/v1/sessions", params={"subject": "A", "limit": 2}))
    rest = assert_success(
        clinic.get("/v1/sessions", params={"subject": "A", "cursor": first["next"]})
    )
    assert [each["id"] for each in first["items"] + rest["items"]] == [ids[3], ids[2], ids[0]]
    assert rest["next"] is None


def test_voided_session_has_no_result(clinic):
    ended, running = clinic.complete_session(clinic.start_session()), clinic.start_session()
    for session in (ended, running):
        voided = assert_success(
            clinic.post(f"/v1/sessions/{session['id']}/void", json={"note": "Wrong room"})
        )
        assert (voided["status"], voided["decision"], voided["item"]) == ("voided", None, None)
        assert voided["voiding"]["note"] == "Wrong room"
    assert_error_response(clinic.submit_response(running, 0), 409, "session_over")
