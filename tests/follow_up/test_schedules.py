"""Schedules: timing, missed assessments, pausing, e-mail, erasure and retention."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import anyio
import pytest
from sqlalchemy import select

from askless.erasure.service import enforce_retention
from askless.notifications.dispatcher import deliver_site_notifications
from askless.notifications.tables import notifications, webhooks
from askless.schedules import runner
from askless.schedules.mail import PatientMailChannel
from askless.schedules.tables import schedules
from askless.schedules.timing import Recurrence, compute_reminder_time
from tests.clock import advance_time
from tests.follow_up.helpers import get_history, get_subject_page
from tests.harness import assert_error_response, assert_success
from tests.mail_server import list_link_paths
from tests.notifications.helpers import shift_clock
from tests.web.clients import PatientClient, create_form_client, read_field

ADDRESS = "patient@home.example"
REQUEST = {"subject": "SYN-1", "screeners": ["phq9"], "every_days": 14, "count": 3}


def enrol(client, **fields):
    return assert_success(client.post("/v1/schedules", json=REQUEST | fields), 201)


def get_schedule(client, schedule):
    return assert_success(client.get(f"/v1/schedules/{schedule['id']}"))


def list_statuses(client, schedule):
    assessments = get_schedule(client, schedule)["assessments"]
    return [each["missed_reason"] or each["status"] for each in assessments]


def run_worker_after(service, days):
    """Let `days` pass, then do a worker's tasks."""
    advance_time(service, days=days)
    runner.run_due_schedules(service.database)
    anyio.run(deliver_site_notifications, service.database, PatientMailChannel(), "north")


def count_sessions(client):
    return len(assert_success(client.get("/v1/sessions"))["items"])


def test_due_time_keeps_local_time_of_day():
    def list_due_times(*start):
        zone = ZoneInfo("America/New_York")
        recurrence = Recurrence(datetime(*start, tzinfo=zone).astimezone(UTC), 1, 1, zone)
        return [f"{recurrence.compute_window(number).due_at:%d %H:%M}" for number in (1, 2, 3)]

    assert list_due_times(2027, 3, 13, 9) == ["13 14:00", "14 13:00", "15 13:00"]
    assert list_due_times(2027, 3, 13, 2, 30) == ["13 07:30", "14 07:30", "15 06:30"]  # skipped
    assert list_due_times(2027, 11, 6, 1, 30) == ["06 05:30", "07 05:30", "08 06:30"]  # repeated


@pytest.mark.parametrize(("window_days", "expected_hours"), [(1, 12), (2, 24), (7, 72)])
def test_reminder_is_within_window(window_days, expected_hours):
    start = datetime(2027, 1, 4, 9, tzinfo=UTC)
    remind_at = compute_reminder_time(start, start + timedelta(days=window_days), UTC)
    assert remind_at - start == timedelta(hours=expected_hours)


def test_start_without_offset_is_in_site_time_zone(admin, clinic):
    assert_success(admin.put("/v1/sites/north", json={"time_zone": "Asia/Tokyo"}))
    schedule = enrol(clinic, starts_at="2099-01-05T09:00:00")
    assert (schedule["next_due_at"], schedule["assessments"]) == ("2099-01-05T00:00:00Z", [])


def test_each_assessment_starts_once_and_missed_one_is_listed(service, clinic, forms):
    with service.database.begin_write() as tx:
        tx.insert(webhooks, site="north", url="http://127.0.0.1", secret="never called")
    schedule = enrol(clinic, screeners=["gad7", "phq9"], count=2)
    (first,) = schedule["assessments"]
    assert "Links to send" in forms.get("/worklist").text
    link = read_field(forms.submit(f"/assessments/{first['id']}/link"), "link")
    assert "Links to send" not in forms.get("/worklist").text
    run_worker_after(service, 6)  # longer than the idle timeout
    patient = PatientClient(service.create_client(), link)
    patient.complete_session(2)
    patient.submit("continue")
    patient.complete_session(0)
    assert [entry["score"] for entry in get_history(clinic)] == [14, 0]
    assert list_statuses(clinic, schedule) == ["completed"]

    for days in (8.1, 0, -10, 10):  # the clock is set back, and catches up
        run_worker_after(service, days)
    assert (list_statuses(clinic, schedule), count_sessions(clinic)) == (["completed", "open"], 4)
    run_worker_after(service, 7)
    schedule = get_schedule(clinic, schedule)
    missed = schedule["assessments"][1]
    assert (schedule["status"], missed["missed_reason"]) == ("finished", "unanswered")
    assert assert_success(clinic.get("/v1/sessions?awaiting_review=true"))["items"] == []
    assert "did not finish in time" in forms.get("/worklist").text
    assert missed["id"] in forms.get("/worklist/assessments/missed").text
    forms.submit(f"/assessments/{missed['id']}/seen")
    assert "Missed assessments" not in forms.get("/worklist").text

    with service.database.begin_read() as tx:
        events = tx.execute(select(notifications.c.event).order_by(notifications.c.id)).scalars()
        events = [event for event in events if event["type"].startswith("assessment")]
    assert [event["type"] for event in events] == [*["assessment.due"] * 2, "assessment.missed"]
    assert events[2]["data"] == {
        "needs_review": False,
        "session": missed["sessions"][0],
        "site": "north",
        "schedule": schedule["id"],
        "assessment": missed["id"],
    }


def test_downtime_reports_closed_windows_and_starts_open_one(service, clinic):
    schedule = enrol(clinic)
    run_worker_after(service, 30)
    assert list_statuses(clinic, schedule) == ["unanswered", "not_started", "open"]
    assert count_sessions(clinic) == 2


def test_patient_who_is_answering_can_finish_after_window(service, clinic):
    schedule = enrol(clinic, count=1)
    run_worker_after(service, 6.9)
    session = clinic.get_session({"id": schedule["assessments"][0]["sessions"][0]})
    session = assert_success(clinic.submit_response(session, 0))
    run_worker_after(service, 1)
    clinic.complete_session(session)
    run_worker_after(service, 3)
    assert list_statuses(clinic, schedule) == ["completed"]


def test_pause_cancels_closed_windows_and_end_closes_link(service, clinic, forms):
    schedule = enrol(clinic, count=4)
    path = f"/v1/schedules/{schedule['id']}"
    assert assert_success(clinic.post(f"{path}/pause"))["next_due_at"] is None
    run_worker_after(service, 29)
    assert list_statuses(clinic, schedule) == ["cancelled", "cancelled"]
    assert 'id="missed"' not in forms.get("/worklist").text
    resumed = assert_success(clinic.post(f"{path}/resume"))
    assert clinic.delete(path).status_code == clinic.delete(path).status_code == 204
    run_worker_after(service, 14)
    assert list_statuses(clinic, schedule) == ["cancelled"] * 3
    session = clinic.get_session({"id": resumed["assessments"][2]["sessions"][0]})
    assert (session["status"], session["needs_review"]) == ("expired", False)
    assert_error_response(clinic.post(f"{path}/resume"), 409, "schedule_over")


@pytest.mark.parametrize(("method", "suffix"), [("POST", "/pause"), ("DELETE", "")])
def test_pause_or_end_during_downtime_reports_missed(service, clinic, method, suffix):
    schedule = enrol(clinic)
    advance_time(service, days=30)
    assert clinic.request(method, f"/v1/schedules/{schedule['id']}{suffix}").is_success
    assert list_statuses(clinic, schedule) == ["unanswered", "not_started"]
    assert count_sessions(clinic) == 1


def test_retired_screener_is_reported(service, admin, clinic):
    both, single = enrol(clinic, screeners=["phq9", "gad7"]), enrol(clinic)
    assert admin.delete("/v1/screeners/phq9").is_success
    assert_error_response(clinic.post("/v1/schedules", json=REQUEST), 409, "screener_retired")
    run_worker_after(service, 14.1)
    assert len(get_schedule(clinic, both)["assessments"][1]["sessions"]) == 1
    assert list_statuses(clinic, single) == ["unanswered", "screener_retired"]


def test_failing_schedule_blocks_no_other(service, clinic, monkeypatch):
    broken, other = enrol(clinic), enrol(clinic)
    with service.database.begin_write() as tx:
        tx.execute(schedules.update().filter_by(id=broken["id"]).values(screeners=["unknown"]))
    monkeypatch.setattr(runner, "BATCH_SIZE", 1)
    run_worker_after(service, 14.1)
    run_worker_after(service, 0)
    assert list_statuses(clinic, other) == ["unanswered", "open"]


def test_retry_enrols_once(clinic):
    def post_schedule(**fields):
        return clinic.post("/v1/schedules", json=REQUEST | fields, headers={"Idempotency-Key": "k"})

    assert assert_success(post_schedule()) == assert_success(post_schedule())
    assert post_schedule(count=4).json()["code"] == "idempotency_key_reused"
    assert len(assert_success(clinic.get("/v1/schedules?subject=SYN-1"))["items"]) == 1


def test_other_site_cannot_access_schedule(service, clinic):
    schedule = enrol(clinic)
    path, assessment_id = f"/schedules/{schedule['id']}", schedule["assessments"][0]["id"]
    key = service.create_staff_client("clinic", site="south")
    forms = create_form_client(service, "clinic", site="south")
    replies = [
        key.get(f"/v1{path}"),
        key.delete(f"/v1{path}"),
        key.post(f"/v1{path}/pause"),
        forms.submit(f"{path}/end"),
        *(forms.submit(f"/assessments/{assessment_id}/{action}") for action in ("link", "seen")),
    ]
    assert {reply.status_code for reply in replies} == {404}
    assert assert_success(key.get("/v1/schedules?site=north"))["items"] == []
    assert "SYN-1" not in forms.get("/worklist").text
    assert schedule["id"] not in get_subject_page(forms, site="north").text
    assert_error_response(key.post("/v1/schedules", json=REQUEST | {"site": "north"}), 403)


def test_patient_gets_link_and_one_reminder(mailbox, service, clinic):
    schedule = enrol(clinic, email=ADDRESS, language="es")
    for _ in range(7):
        run_worker_after(service, 0.9)
    assert mailbox.recipients == [ADDRESS] * 2
    invitation, reminder = mailbox.messages
    assert reminder["Subject"] == f"Recordatorio: {invitation['Subject']}"
    for message in mailbox.messages:
        link, stop_link = list_link_paths(message)
        text = f"{message['Subject']} {message.get_content()}".replace(link, "")
        assert not any(word in text.replace(stop_link, "").lower() for word in ("syn-1", "phq"))
        assert message["List-Unsubscribe"].endswith(f"{stop_link}>")
        patient = PatientClient(service.create_client(), link)
        assert read_field(patient.page, "session") in schedule["assessments"][0]["sessions"]


def test_mail_deadline_has_time_zone(mailbox, service, clinic):
    schedule = enrol(clinic, email=ADDRESS)
    run_worker_after(service, 0)
    closes_at = datetime.fromisoformat(schedule["assessments"][0]["closes_at"])
    assert f"{closes_at:%Y-%m-%d %H:%M} UTC" in mailbox.messages[0].get_content()


def test_stop_ignores_letter_case_of_address(mailbox, service, clinic):
    enrolled = [enrol(clinic, email=address) for address in (ADDRESS, ADDRESS.title())]
    run_worker_after(service, 0)
    service.create_client().post(list_link_paths(mailbox.messages[0])[1])
    assert [get_schedule(clinic, each)["email"] for each in enrolled] == [None, None]


def test_completed_assessment_gets_no_reminder(mailbox, service, clinic):
    enrol(clinic, email=ADDRESS)
    run_worker_after(service, 0)
    link, _ = list_link_paths(mailbox.messages[0])
    PatientClient(service.create_client(), link).complete_session()
    run_worker_after(service, 5)
    assert len(mailbox.messages) == 1


def test_patient_stops_mail_of_all_their_schedules(mailbox, service, clinic, forms):
    first, second = (enrol(clinic, email=ADDRESS, screeners=[name]) for name in ("phq9", "gad7"))
    run_worker_after(service, 0)
    patient, (_, stop_link) = service.create_client(), list_link_paths(mailbox.messages[0])
    assert "Stop the e-mails" in patient.get(stop_link).text
    assert get_schedule(clinic, first)["email"] == ADDRESS
    assert "have stopped" in patient.post(stop_link, data={"List-Unsubscribe": "One-Click"}).text
    assert get_schedule(clinic, second)["email"] is None
    assert "have stopped" not in patient.post(stop_link[:-1]).text
    run_worker_after(service, 4)
    run_worker_after(service, 10.1)
    assert len(mailbox.messages) == 2
    assert "The patient stopped the e-mails" in forms.get("/worklist").text


@pytest.mark.parametrize(
    ("rejection", "is_retried"), [("550 5.1.1 No", False), ("550 5.7.1", True)]
)
def test_unsent_link_is_on_worklist(mailbox, service, clinic, forms, rejection, is_retried):
    mailbox.refusals[ADDRESS] = rejection
    enrol(clinic, email=ADDRESS)
    run_worker_after(service, 0)
    assert "could not be sent" in forms.get("/worklist").text
    mailbox.refusals.clear()
    shift_clock(service, timedelta(hours=1))
    run_worker_after(service, 0)
    assert bool(mailbox.messages) == is_retried
    assert ("Links to send" not in forms.get("/worklist").text) == is_retried


def test_failed_retry_does_not_restore_issued_link_task(mailbox, service, clinic, forms):
    mailbox.refusals[ADDRESS] = "451 4.3.0"
    (assessment,) = enrol(clinic, email=ADDRESS)["assessments"]
    run_worker_after(service, 0)
    assert read_field(forms.submit(f"/assessments/{assessment['id']}/link"), "link")
    shift_clock(service, timedelta(hours=1))
    run_worker_after(service, 0)
    assert "Links to send" not in forms.get("/worklist").text


@pytest.mark.parametrize(("rejection", "expected_count"), [("550 5.1.1", 0), ("451 4.3.0", 1)])
def test_unsent_link_gets_no_reminder(mailbox, service, clinic, rejection, expected_count):
    mailbox.refusals[ADDRESS] = rejection
    enrol(clinic, email=ADDRESS)
    run_worker_after(service, 0)
    mailbox.refusals.clear()
    shift_clock(service, timedelta(hours=1))
    run_worker_after(service, 6)
    assert len(mailbox.messages) == expected_count


def test_erasure_deletes_schedule_and_its_mail(mailbox, service, admin, clinic):
    enrol(clinic, email=ADDRESS)
    kept = enrol(clinic, subject="syn-1", starts_at="2099-01-01T09:00:00Z")
    enrol(admin, starts_at="2099-01-01T09:00:00Z")
    reply = admin.post("/v1/erasures", json={"subject": "SYN-1"})
    assert_error_response(reply, 409, "subject_at_several_sites")
    erased = assert_success(admin.post("/v1/erasures", json={"subject": "SYN-1", "site": "north"}))
    assert (erased["schedules"], erased["sessions"]) == (1, 1)
    forms = create_form_client(service, "admin")
    assert "1 schedule" in forms.submit("/admin/erasure", subject="SYN-1").text
    forms.submit("/admin/erasure", subject="SYN-1", confirmed="yes")
    run_worker_after(service, 15)
    assert [each["id"] for each in admin.get("/v1/schedules").json()["items"]] == [kept["id"]]
    assert (count_sessions(admin), mailbox.messages) == (0, [])


@pytest.mark.settings(retention_days=30)
def test_retention_deletes_what_has_ended(service, clinic):
    enrol(clinic, count=1)
    running = enrol(clinic, every_days=100)
    run_worker_after(service, 8)
    run_worker_after(service, 31)
    enforce_retention(service.database)
    (kept,) = assert_success(clinic.get("/v1/schedules"))["items"]
    assert (kept["id"], kept["assessments"], count_sessions(clinic)) == (running["id"], [], 0)
    run_worker_after(service, 62)
    assert [each["number"] for each in get_schedule(clinic, running)["assessments"]] == [2]
