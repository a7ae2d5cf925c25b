import pytest
from sqlalchemy import event, select

from askless.sessions.tables import sessions
from askless.sites.service import DEFAULT_HELP
from tests.clock import advance_time, expire_sessions
from tests.harness import assert_error_response, assert_success, wait_until

YES_NO = [
    {"value": 0, "label": {"en": "No", "es": "No"}},
    {"value": 1, "label": {"en": "Yes", "es": "Sí"}},
]
RISK = {
    "id": "risk",
    "title": "Risk",
    "items": [
        {
            "id": "harm",
            "text": {"en": "Harm?", "es": "¿Daño?"},
            "options": YES_NO,
            "alert_values": [1],
        },
        *(
            {
                "id": f"q{n}",
                "text": {"en": f"Question {n}", "es": f"Pregunta {n}"},
                "options": YES_NO,
            }
            for n in range(4)
        ),
    ],
}


@pytest.fixture
def session(admin, clinic):
    """Its first item is the one that alerts."""
    assert_success(admin.post("/v1/instruments", json=RISK))
    request = {"instrument": "risk", "engine": "fixed", "target": {"cutoffs": [4]}}
    admin.publish_screener(
        "risk", assert_success(admin.post("/v1/calibrations", json=request), 202)["id"]
    )
    return clinic.start_session("risk", language="es-MX")


def list_awaiting_review(api):
    return [
        each["id"] for each in assert_success(api.get("/v1/sessions?awaiting_review=true"))["items"]
    ]


def acknowledge_alert(api, alert, note=None):
    return api.post(f"/v1/alerts/{alert['id']}/acknowledge", json={"note": note})


def test_alert_is_raised_with_its_answer(clinic, session):
    answered = assert_success(clinic.submit_response(session, 1))
    assert answered["status"] == "in_progress"
    assert next(iter(answered.items())) == ("needs_review", True)
    assert [(alert["item"], alert["value"]) for alert in answered["alerts"]] == [("harm", 1)]
    assert assert_success(clinic.get("/v1/alerts"))["items"] == answered["alerts"]


def test_negative_result_with_alert_needs_review(clinic):
    session = clinic.complete_session(clinic.start_session(), phq9=1)
    assert (session["decision"]["result"], session["needs_review"]) == ("not_eligible", True)


def test_alert_remains_after_withdrawal(clinic, session):
    assert_success(clinic.submit_response(session, 1))
    ended = clinic.complete_session(
        assert_success(clinic.delete(f"/v1/sessions/{session['id']}/responses/harm"))
    )
    assert [(alert["value"], alert["withdrawn"]) for alert in ended["alerts"]] == [(1, True)]
    assert list_awaiting_review(clinic) == [session["id"]]


def test_repeated_answer_alerts_again_only_after_acknowledgement(clinic, session):
    def repeat_answer():
        assert_success(clinic.delete(f"/v1/sessions/{session['id']}/responses/harm"))
        return assert_success(clinic.submit_response(session, 1))["alerts"]

    (alert,) = assert_success(clinic.submit_response(session, 1))["alerts"]
    assert repeat_answer() == [alert]
    assert_success(acknowledge_alert(clinic, alert))
    assert len(repeat_answer()) == 2
    assert list_awaiting_review(clinic) == [session["id"]]


def test_declined_alerting_item_needs_review(clinic, session):
    ended = clinic.complete_session(session, harm=None)
    assert ended["responses"][0] == {"item": "harm", "value": None}
    assert (ended["review_reasons"], ended["alerts"]) == (["alert_item_declined"], [])


def test_help_uses_site_text_and_patient_language(service, admin, session):
    patient = service.create_client(session["token"])
    assert (session["item"]["text"], patient.get_session(session)["help"]) == ("¿Daño?", None)
    assert "emergencias" in assert_success(patient.submit_response(session, 1))["help"]
    assert_success(admin.put("/v1/sites/north", json={"help": "Ring the bell."}))
    assert patient.complete_session(patient.get_session(session))["help"] == "Ring the bell."
    expire_sessions(service)
    assert patient.get_session(session)["help"] is None


def test_missing_help_translation_falls_back_to_default(service, admin, session):
    patient = service.create_client(session["token"])
    assert_success(admin.put("/v1/sites/north", json={"help": {"en": "Call 988."}}))
    assert (
        assert_success(patient.submit_response(session, 1))["help"]
        == f"{DEFAULT_HELP['es']}\n\nCall 988."
    )
    assert_success(
        admin.put("/v1/sites/north", json={"help": {"en": "Call 988.", "es": "Llame al 988."}})
    )
    assert patient.get_session(session)["help"] == "Llame al 988."


def test_listed_sessions_have_their_own_alerts_and_help(service, admin, clinic, session):
    assert_success(admin.put("/v1/sites/north", json={"help": {"en": "Call 988."}}))
    started = [session, admin.start_session("risk"), *map(clinic.start_session, ["risk"] * 2)]
    for each, value in zip(started, (1, 1, 1, 0), strict=True):
        assert_success(admin.submit_response(each, value))
    listed = assert_success(admin.get("/v1/sessions"))["items"][::-1]
    assert listed == [admin.get_session(each) for each in started]
    assert [len(each["alerts"]) for each in listed] == [1, 1, 1, 0]
    assert len({each["help"] for each in listed}) == 4


def test_list_query_count_does_not_grow_with_alerts(service, admin, clinic, session):
    statements, engine = [], service.app.state.runtime.database.engine
    event.listen(engine, "before_cursor_execute", lambda *args: statements.append(args[2]))

    def count_list_queries():
        statements.clear()
        assert_success(admin.get("/v1/sessions"))
        return sum("FROM alerts" in each or "FROM sites" in each for each in statements)

    for _ in range(3):
        assert_success(clinic.submit_response(clinic.start_session("risk"), 1))
        assert count_list_queries() == 2


def test_later_acknowledgement_is_stored_as_review(service, clinic, session):
    (alert,) = assert_success(clinic.submit_response(session, 1))["alerts"]
    nurse = service.create_staff_client("clinic", site="north", name="Triage desk")
    first = assert_success(acknowledge_alert(nurse, alert, "Phoned"))
    assert (first["acknowledged_by"], first["note"]) == ("Triage desk", "Phoned")
    assert assert_success(acknowledge_alert(clinic, alert, "Seen in person")) == first
    assert [review["note"] for review in clinic.get_session(session)["reviews"]] == [
        "Seen in person"
    ]
    assert (list_awaiting_review(clinic), clinic.get_session(session)["needs_review"]) == ([], True)
    assert assert_success(clinic.get("/v1/alerts?acknowledged=false"))["items"] == []


def test_review_does_not_clear_open_alert(clinic, session):
    assert_success(clinic.submit_response(session, 1))
    assert assert_success(clinic.post(f"/v1/sessions/{session['id']}/review"))["awaiting_review"]


def test_alerts_are_scoped_to_site(service, clinic, session):
    (alert,) = assert_success(clinic.submit_response(session, 1))["alerts"]
    other = service.create_staff_client("clinic", site="south")
    assert (assert_success(other.get("/v1/alerts"))["items"], list_awaiting_review(other)) == (
        [],
        [],
    )
    assert_error_response(acknowledge_alert(other, alert), 404)


def test_expiry_before_alerting_item_needs_review(service, clinic, session):
    expire_sessions(service)
    assert_error_response(clinic.submit_response(session, 0), 409, "session_over")
    expired = clinic.get_session(session)
    assert (expired["status"], expired["item"], expired["decision"]) == ("expired", None, None)
    assert expired["review_reasons"] == ["alert_item_unanswered"]
    assert_success(clinic.post(f"/v1/sessions/{session['id']}/review", json={"note": "Rebooked"}))
    assert list_awaiting_review(clinic) == []


def test_voided_session_keeps_unanswered_alerting_item(service, admin, clinic):
    items = [RISK["items"][0], RISK["items"][0] | {"id": "plan"}]
    assert_success(admin.post("/v1/instruments", json=RISK | {"items": items}))
    admin.publish_fixed_screener("risk", target={"cutoffs": [2]})
    session = assert_success(clinic.submit_response(clinic.start_session("risk"), 1))
    expire_sessions(service)
    assert_success(clinic.post(f"/v1/sessions/{session['id']}/void"))
    assert_success(acknowledge_alert(clinic, session["alerts"][0]))
    assert list_awaiting_review(clinic) == [session["id"]]


def test_worker_expires_idle_session(service, clinic, session, worker):
    def get_stored_status():
        with service.database.begin_read() as tx:
            return tx.execute(select(sessions.c.status)).scalar()

    expire_sessions(service)
    wait_until(lambda: get_stored_status() == "expired")
    assert list_awaiting_review(clinic) == [session["id"]]


@pytest.mark.parametrize("closed_by", ["expiry", "voiding", "lock"])
def test_late_alerting_answer_is_rejected_and_alerts(service, clinic, session, closed_by):
    path = f"/v1/sessions/{session['id']}"
    patient = service.create_client(
        assert_success(clinic.post(f"{path}/handover", json={"tablet": True}))["token"]
    )
    {
        "expiry": lambda: expire_sessions(service),
        "voiding": lambda: assert_success(clinic.post(f"{path}/void")),
        "lock": lambda: advance_time(service, minutes=6),
    }[closed_by]()
    expected_error = (401, "tablet_locked") if closed_by == "lock" else (409, "session_over")
    assert "help" not in assert_error_response(patient.submit_response(session, 0), *expected_error)
    assert clinic.get_session(session)["alerts"] == []
    for _ in range(2):
        assert (
            "emergencias"
            in assert_error_response(patient.submit_response(session, 1), *expected_error)["help"]
        )
    stored = clinic.get_session(session)
    assert [(a["item"], a["value"], a["withdrawn"]) for a in stored["alerts"]] == [
        ("harm", 1, False)
    ]
    assert (stored["responses"], list_awaiting_review(clinic)) == ([], [session["id"]])


def test_withdrawn_answer_repeated_late_alerts_again(service, clinic, session):
    (alert,) = assert_success(clinic.submit_response(session, 1))["alerts"]
    assert_success(clinic.delete(f"/v1/sessions/{session['id']}/responses/harm"))
    assert_success(acknowledge_alert(clinic, alert, "A slip"))
    expire_sessions(service)
    for _ in range(2):
        assert_error_response(clinic.submit_response(session, 1), 409, "session_over")
    alerts = clinic.get_session(session)["alerts"]
    assert [(a["withdrawn"], a["note"]) for a in alerts] == [(True, "A slip"), (False, None)]


def test_alerting_answer_after_completion_keeps_result(service, clinic, session):
    ended = clinic.complete_session(session)
    for caller in (service.create_client(session["token"]), clinic):
        assert (
            "emergencias"
            in assert_error_response(caller.submit_response(session, 1, "harm"), 409)["help"]
        )
    stored = clinic.get_session(session)
    assert [(a["item"], a["value"], a["withdrawn"]) for a in stored["alerts"]] == [
        ("harm", 1, False)
    ]
    assert (stored["responses"], stored["decision"]) == (ended["responses"], ended["decision"])
    assert list_awaiting_review(clinic) == [session["id"]]


def test_late_retry_raises_no_second_alert(service, clinic, session):
    (alert,) = clinic.complete_session(session, harm=1)["alerts"]
    assert_success(acknowledge_alert(clinic, alert))
    assert_error_response(
        service.create_client(session["token"]).submit_response(session, 1, "harm"),
        409,
        "session_over",
    )
    assert (len(clinic.get_session(session)["alerts"]), list_awaiting_review(clinic)) == (1, [])
