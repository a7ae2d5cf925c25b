from tests.clock import advance_time, expire_sessions
from tests.harness import assert_error_response, assert_success

PATIENT_FIELDS = {
    "id",
    "status",
    "language",
    "instructions",
    "item",
    "responses",
    "progress",
    "help",
}


def test_token_view_omits_subject_result_and_ended_responses(service, clinic):
    started = clinic.start_session(subject="MRN 7")
    patient = service.create_client(started["token"])
    first = assert_success(patient.submit_response(started, 2))
    assert first["responses"] == [{"item": started["item"]["id"], "value": 2}]
    ended = patient.complete_session(first, default=2)
    assert set(first) == set(ended) == PATIENT_FIELDS
    assert (ended["status"], ended["responses"]) == ("completed", [])
    assert started["url"] == f"{service.url}/p/{started['token']}"


def test_token_can_retry_only_last_response(service, clinic):
    started = clinic.start_session("gad7")
    patient = service.create_client(started["token"])
    patient.complete_session(started, default=3)
    assert (
        patient.submit_response(started, 3, "gad1").json()
        == patient.submit_response(started, 0, "gad1").json()
    )
    assert assert_success(patient.submit_response(started, 3, "gad7"))["status"] == "completed"


def test_lapsed_token_cannot_retry_last_response(service, clinic):
    started = clinic.start_session()
    patient = service.create_client(started["token"])
    last = clinic.complete_session(started)["responses"][-1]
    expire_sessions(service)
    assert_error_response(
        patient.submit_response(started, last["value"], last["item"]), 409, "session_over"
    )


def test_token_answers_only_its_own_session(service, clinic):
    mine, other = clinic.start_session(), clinic.start_session()
    patient = service.create_client(mine["token"])
    assert_error_response(patient.submit_response(other, 0), 404, "session_not_found")
    assert_error_response(patient.get(f"/v1/sessions/{mine['id']}/trace"), 403, "forbidden")


def test_idle_tablet_locks_until_handover(service, clinic):
    link, tablet = clinic.start_session("gad7"), clinic.start_session("gad7", tablet=True)
    assert_success(clinic.submit_response(tablet, 1))
    advance_time(service, minutes=6)
    path, locked = f"/v1/sessions/{tablet['id']}", service.create_client(tablet["token"])
    assert_error_response(locked.get(path), 401, "tablet_locked")
    assert service.create_client(link["token"]).get_session(link)["status"] == "in_progress"
    again = assert_success(clinic.post(f"{path}/handover", json={"tablet": True}))
    assert (
        assert_success(service.create_client(again["token"]).submit_response(again, 1))["item"][
            "id"
        ]
        == "gad3"
    )
    assert_error_response(locked.get(path), 401, "unauthenticated")
