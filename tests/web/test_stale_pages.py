"""Outdated tabs, series and shared devices, over plain HTTP."""

import pytest

from askless.web import cookies
from tests.clock import advance_time
from tests.harness import assert_success
from tests.web.clients import PatientClient, list_session_ids, read_field

HELP_HEADING = "Help is available"


@pytest.fixture
def start_series(service, clinic, clinic_forms):
    """Return a function that starts a series and returns its client and ordered sessions."""

    def start_sessions(*screeners, device="link"):
        fields = {f"screener{index}": name for index, name in enumerate(screeners)}
        page = clinic_forms.submit("/start", subject="MRN 7", device=device, **fields)
        sessions = assert_success(clinic.get("/v1/sessions"))["items"][: len(screeners)]
        return PatientClient(service.create_client(), read_field(page, "link")), sessions[::-1]

    return start_sessions


def list_alerts(clinic, session):
    return [(alert["value"], alert["withdrawn"]) for alert in clinic.get_session(session)["alerts"]]


def test_old_tab_raises_alert_after_continue(service, clinic, start_series):
    patient, (first, _) = start_series("phq9", "gad7")
    old_tab = patient.advance_to_item("phq9")
    patient.complete_session()
    patient.submit("continue")
    assert HELP_HEADING in patient.submit("answer", old_tab, value=3).text
    assert list_alerts(clinic, first) == [(3, False)]
    token = patient.client.cookies[cookies.PATIENT]
    assert service.create_client(token).get(f"/v1/sessions/{first['id']}").status_code == 404


@pytest.mark.parametrize("cause", ["handover", "finish", "cookies", "csrf", "next patient"])
def test_old_tab_raises_alert_after_losing_access(clinic, clinic_forms, start_series, cause):
    patient, (session,) = start_series("phq9", device="tablet")
    old_tab, fields = patient.advance_to_item("phq9"), {}
    match cause:
        case "handover":
            clinic_forms.submit(f"/sessions/{session['id']}/handover", device="link")
        case "finish":
            patient.complete_session()
            patient.submit("lock")
        case "cookies":
            patient.client.cookies.clear()
        case "csrf":
            fields = {"csrf": "outdated"}
        case "next patient":
            patient.client.get(clinic.start_session(tablet=True)["url"])
    responses = clinic.get_session(session)["responses"]
    assert HELP_HEADING not in patient.submit("answer", old_tab, value=0, **fields).text
    reply = patient.submit("answer", old_tab, value=3, **fields)
    assert HELP_HEADING in reply.text
    assert "Thoughts that" not in reply.text
    assert clinic.get_session(session)["responses"] == responses
    assert list_alerts(clinic, session) == [(3, False)]


def test_every_page_renews_the_cookie(service, clinic):
    patient = PatientClient(service.create_client(), clinic.start_session()["url"])
    assert "Max-Age=259200" in patient.submit("answer", value=0).headers["set-cookie"]


def test_completed_link_looks_the_same_whatever_was_answered(service, clinic):
    pages = [
        PatientClient(service.create_client(), clinic.start_session()["url"])
        .complete_session(phq9=value)
        .text
        for value in (0, 3)
    ]
    assert pages[0] == pages[1]
    assert HELP_HEADING in pages[0]


def test_later_part_does_not_reveal_alert_of_completed_part(start_series):
    for value in (0, 3):
        patient, _ = start_series("phq9", "gad7", device="tablet")
        patient.complete_session(phq9=value)
        assert f"<summary>{HELP_HEADING}" in patient.submit("continue").text


def test_back_withdraws_nothing_until_an_answer_changes(admin, clinic, start_series):
    admin.publish_screener("phq9", clinic.start_session()["calibration"], full_form_share=1)
    patient, (session,) = start_series("phq9")
    patient.advance_to_item("phq9")
    pending = read_field(patient.submit("answer", value=3), "item")
    (alert,) = clinic.get_session(session)["alerts"]
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    trace = clinic.get(f"/v1/sessions/{session['id']}/trace").json()
    patient.submit("back")
    patient.submit("back")
    assert read_field(patient.submit("answer", value=0), "item") == "phq9"
    assert read_field(patient.submit("answer", value=3), "item") == pending
    assert clinic.get(f"/v1/sessions/{session['id']}/trace").json() == trace
    assert list_alerts(clinic, session) == [(3, False)]
    patient.submit("back")
    patient.submit("answer", value=0)
    assert list_alerts(clinic, session) == [(3, True)]


def test_outdated_back_page_does_not_overwrite_a_newer_answer(clinic, start_series):
    patient, (session,) = start_series("gad7")
    patient.submit("answer", value=1)
    old_tab = patient.submit("back")
    patient.submit("answer", value=2)
    assert "out of date" in patient.submit("answer", old_tab, value=3).text
    assert clinic.get_session(session)["responses"] == [{"item": "gad1", "value": 2}]


def test_stop_between_screeners_is_listed_and_can_be_handed_over(
    service, clinic_forms, start_series
):
    patient, (first, second) = start_series("phq9", "gad7", device="tablet")
    patient.complete_session()
    assert list_session_ids(clinic_forms.get("/worklist/stalled"), "stalled") == []
    advance_time(service, minutes=6)
    assert list_session_ids(clinic_forms.get("/worklist/stalled"), "stalled") == [second["id"]]
    assert "Hand over again" in clinic_forms.get(f"/sessions/{first['id']}").text
    page = clinic_forms.submit(f"/sessions/{first['id']}/handover", device="tablet")
    assert "Part 2 of 2" in PatientClient(patient.client, read_field(page, "link")).page.text


def test_voiding_first_screener_leaves_second_reachable(clinic, start_series):
    patient, (first, second) = start_series("phq9", "gad7")
    assert_success(clinic.post(f"/v1/sessions/{first['id']}/void"))
    assert "Part 2 of 2" in patient.submit("continue", patient.reload_page()).text
    patient.complete_session()
    assert clinic.get_session(second)["status"] == "completed"


@pytest.mark.parametrize("next_link", ["tablet", "own device", "dead"])
def test_own_device_link_closes_on_tablet_when_next_link_opens(service, clinic, next_link):
    tablet, url = service.create_client(), clinic.start_session()["url"]
    if next_link != "tablet":
        tablet.get(clinic.start_session(tablet=True)["url"])
    patient = PatientClient(tablet, url)
    assert patient.submit("answer", value=2).status_code == 200
    tablet.get(
        "/p/x" if next_link == "dead" else clinic.start_session(tablet=next_link == "tablet")["url"]
    )
    assert patient.reload_page().status_code == 401
    assert "Question 2" in PatientClient(service.create_client(), url).page.text


def test_own_device_link_on_tablet_locks_there_only(service, clinic):
    tablet, url = service.create_client(), clinic.start_session()["url"]
    tablet.get(clinic.start_session(tablet=True)["url"])
    patient = PatientClient(tablet, url)
    seconds, target = patient.page.headers["refresh"].split("; url=")
    tablet.get(target)
    assert (seconds, patient.reload_page().status_code) == ("300", 401)
    assert "refresh" not in PatientClient(service.create_client(), url).page.headers
