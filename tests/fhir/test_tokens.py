"""The loop in a patient's browser."""

import pytest

from askless.calibrations.loaded import LoadedCalibration
from tests.clock import advance_time, expire_sessions
from tests.fhir.form_filler import (
    NEXT_QUESTION_PATH,
    STORE_PATH,
    add_answer,
    assert_error_outcome,
    build_empty_response,
    build_phq_items,
    complete_loop,
    get_answers,
    get_contained_form,
    get_pending_link_id,
    get_questions,
    list_resources,
    post_resource,
    request_next_question,
)
from tests.harness import assert_status, assert_success

pytestmark = pytest.mark.usefixtures("risk")


@pytest.fixture
def session(clinic):
    return clinic.start_session("risk", language="es", subject="MRN-1")


@pytest.fixture
def patient(service, session):
    return service.create_client(session["token"])


def get_values(session):
    return {each["item"]: each["value"] for each in session["responses"]}


def test_answers_and_alerts_are_recorded_once(clinic, session, patient):
    message = add_answer(request_next_question(patient, build_empty_response(patient, "risk")), 1)
    reply = request_next_question(patient, message)
    assert request_next_question(patient, message) == reply
    assert (get_values(clinic.get_session(session)), len(list_resources(clinic, "alerts"))) == (
        {"harm": 1},
        1,
    )
    assert list(get_questions(reply)) == ["harm", "help", "q0"]
    assert get_questions(reply)["harm"]["text"] == "¿Daño?"


def test_token_reply_has_no_result(clinic, session, patient):
    done = complete_loop(patient, build_empty_response(patient, "risk"), 1)
    assert (done["status"], list(get_questions(done))) == (
        "completed",
        ["harm", "help", "q0", "q1"],
    )
    assert "MRN-1" not in str(done)
    assert clinic.get_session(session)["decision"]["result"] == "eligible"
    for kind in ("QuestionnaireResponse", "Observation"):
        assert_error_outcome(patient.get(f"/fhir/{kind}/{session['id']}"), 403)
    assert "result" not in str(assert_status(post_resource(patient, STORE_PATH, done), 403))


def test_empty_response_resumes_session(session, patient):
    assert_success(patient.submit_response(session, 1))
    reply = request_next_question(
        patient, {"resourceType": "QuestionnaireResponse", "status": "in-progress"}
    )
    assert (get_answers(reply), get_pending_link_id(reply), "help" in get_questions(reply)) == (
        {"harm": "1"},
        "q0",
        True,
    )


def test_changed_answer_withdraws_first_and_keeps_alert(clinic, session, patient):
    reply = request_next_question(
        patient,
        add_answer(request_next_question(patient, build_empty_response(patient, "risk")), 1),
    )
    reply = request_next_question(patient, add_answer(add_answer(reply, 1), 0, "harm"))
    stored = clinic.get_session(session)
    assert (get_values(stored), stored["alerts"][0]["withdrawn"]) == ({"harm": 0, "q0": 1}, True)
    assert "help" in get_questions(reply)


def test_out_of_turn_alerting_answer_raises_one_alert(service, clinic):
    patient = service.create_client(clinic.start_session()["token"])
    reply = request_next_question(
        patient, build_empty_response(patient, item=build_phq_items(phq9=3))
    )
    assert len(list_resources(clinic, "alerts")) == 1
    complete_loop(patient, reply)
    assert [(a["value"], a["withdrawn"]) for a in list_resources(clinic, "alerts")] == [(3, False)]


def test_ended_session_echoes_retry_only(patient):
    done = complete_loop(patient, build_empty_response(patient, "risk"))
    assert request_next_question(patient, done) == done
    assert get_answers(request_next_question(patient, done | {"item": done["item"][-1:]})) == {
        "q0": "0"
    }
    assert_error_outcome(
        post_resource(patient, NEXT_QUESTION_PATH, build_empty_response(patient, "risk")),
        409,
        "session_over",
    )


def test_alerting_answer_after_completion_alerts(clinic, session, patient):
    done = complete_loop(patient, build_empty_response(patient, "risk"))
    assert "help" in get_questions(request_next_question(patient, add_answer(done, 1, "harm")))
    stored = clinic.get_session(session)
    assert (get_values(stored)["harm"], len(stored["alerts"]), stored["awaiting_review"]) == (
        0,
        1,
        True,
    )


def test_locked_tablet_is_rejected_and_alerts(service, clinic):
    started = clinic.start_session("risk", tablet=True)
    tablet, patient = (
        service.create_client(started["token"]),
        service.create_client(clinic.start_session("risk")["token"]),
    )
    shown, foreign = (
        request_next_question(api, build_empty_response(api, "risk")) for api in (tablet, patient)
    )
    advance_time(service, minutes=6)
    assert_error_outcome(
        post_resource(tablet, NEXT_QUESTION_PATH, add_answer(foreign, 1)), 401, "tablet_locked"
    )
    assert clinic.get_session(started)["alerts"] == []
    assert_error_outcome(
        post_resource(tablet, NEXT_QUESTION_PATH, add_answer(shown, 0)), 401, "tablet_locked"
    )
    error, help_ = assert_status(
        post_resource(tablet, NEXT_QUESTION_PATH, add_answer(shown, 1)), 401
    )["issue"]
    assert error["details"]["coding"][0]["code"] == "tablet_locked"
    assert (help_["severity"], help_["details"]["coding"][0]["code"]) == ("information", "help")
    assert "crisis line" in help_["details"]["text"]
    stored = clinic.get_session(started)
    assert (stored["responses"], len(stored["alerts"]), stored["awaiting_review"]) == ([], 1, True)


def test_response_of_another_session_is_rejected(service, clinic, patient):
    done, other = (
        complete_loop(patient, build_empty_response(patient, "risk")),
        clinic.start_session("risk"),
    )
    for response in (done, build_empty_response(clinic, "gad7")):
        assert_error_outcome(
            post_resource(service.create_client(other["token"]), NEXT_QUESTION_PATH, response),
            409,
            "another_session",
        )
    assert clinic.get_session(other)["responses"] == []


def test_full_form_session_asks_every_item(service, admin, session):
    admin.publish_screener("risk", session["calibration"], full_form_share=1)
    patient = service.create_client(admin.start_session("risk")["token"])
    assert len(get_answers(complete_loop(patient, build_empty_response(patient, "risk")))) == 4


def test_storing_token_response_is_a_repeat(clinic, session, patient):
    done = complete_loop(patient, build_empty_response(patient, "risk"), 1)
    assert assert_success(post_resource(clinic, STORE_PATH, done), 200)["id"] == session["id"]
    assert (len(list_resources(clinic, "sessions")), len(list_resources(clinic, "alerts"))) == (
        1,
        1,
    )


def test_lapsed_token_cannot_guess_last_answer(service, patient):
    done = complete_loop(patient, build_empty_response(patient, "risk"))
    expire_sessions(service)
    for guess in (0, 1):
        assert_error_outcome(
            post_resource(patient, NEXT_QUESTION_PATH, add_answer(done, guess, "q0")),
            409,
            "session_over",
        )


def test_token_message_size_is_limited(clinic, patient):
    def build_padded_message(objects):
        message, padding = build_empty_response(patient, "risk"), {"code": [{}] * (objects // 2)}
        get_contained_form(message)["item"] = [{"linkId": link} | padding for link in "ab"]
        return message

    assert (
        get_pending_link_id(request_next_question(patient, build_padded_message(1_100)))
        == get_pending_link_id(request_next_question(clinic, build_padded_message(1_200)))
        == "harm"
    )
    assert "1,120 objects" in assert_error_outcome(
        post_resource(patient, NEXT_QUESTION_PATH, build_padded_message(1_200)), 400
    )


def test_changed_item_order_keeps_answers(clinic, session, patient, monkeypatch):
    def compute_other_step(self, values, **options):
        return step(self, values, **options) | ({} if values else {"item": "q2"})

    reply, step = (
        request_next_question(
            patient,
            add_answer(request_next_question(patient, build_empty_response(patient, "risk")), 1),
        ),
        LoadedCalibration.compute_step,
    )
    monkeypatch.setattr(LoadedCalibration, "compute_step", compute_other_step)
    assert get_pending_link_id(request_next_question(patient, add_answer(reply, 1))) == "q1"
    assert get_values(clinic.get_session(session)) == {"harm": 1, "q0": 1}
