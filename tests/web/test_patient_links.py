"""A patient's link and a tablet's lock, over plain HTTP."""

from datetime import timedelta

import pytest

from askless.core.clock import get_current_time
from askless.languages.phrases import BUILTIN_LANGUAGES, PHRASES
from askless.sessions.tables import sessions
from tests.clock import advance_time, expire_sessions
from tests.harness import assert_success
from tests.web.clients import PatientClient, read_field


@pytest.fixture
def start_link(clinic_forms):
    def start_series(*screeners, device="link"):
        screener_fields = {f"screener{index}": name for index, name in enumerate(screeners)}
        form = {"subject": "MRN 7", "device": device, "form_id": "first"} | screener_fields
        return read_field(clinic_forms.submit("/start", **form), "link")

    return start_series


def list_sessions_oldest_first(clinic):
    return assert_success(clinic.get("/v1/sessions"))["items"][::-1]


def test_link_survives_previews_and_token_is_not_rendered(service, clinic):
    started = clinic.start_session(subject="MRN 7")
    PatientClient(service.create_client(), started["url"])
    patient = PatientClient(service.create_client(), started["url"])
    assert started["token"] not in patient.page.text + str(patient.page.url)
    assert "MRN 7" not in patient.page.text
    patient.submit("answer", value=2)
    advance_time(service, minutes=60 * 48)
    assert (
        "Question 2 of at most 9"
        in PatientClient(service.create_client(), started["url"]).page.text
    )
    assert "open your link again" in service.create_client().get(patient.path).text


def test_links_in_one_browser_are_isolated(service, clinic):
    browser, started = (
        service.create_client(),
        [clinic.start_session("gad7"), clinic.start_session("gad7")],
    )
    one, two = (PatientClient(browser, session["url"]) for session in started)
    first_page = one.page
    one.submit("answer", value=1)
    two.submit("answer", value=3)
    assert two.submit("answer", page=first_page, value=0).status_code == 403
    values = [
        [response["value"] for response in clinic.get_session(session)["responses"]]
        for session in started
    ]
    assert values == [[1], [3]]


def test_duplicate_answer_is_ignored_and_stale_answer_is_reported(service, clinic):
    started = clinic.start_session("gad7")
    patient = PatientClient(service.create_client(), started["url"])
    first = patient.page
    assert "Choose an answer to go on" in patient.submit("answer").text
    patient.submit("answer", value=1)
    assert "out of date" not in patient.submit("answer", page=first, value=1).text
    assert "out of date" in patient.submit("answer", page=first, value=2).text
    assert clinic.get_session(started)["responses"] == [{"item": "gad1", "value": 1}]


def test_blank_field_is_absent_and_invalid_field_is_rejected(service, clinic):
    started = clinic.start_session("gad7")
    patient = PatientClient(service.create_client(), started["url"])
    first = patient.page
    assert "Choose an answer to go on" in patient.submit("answer", value="").text
    for fields in ({"value": "1.5"}, {"value": 1, "item": ""}, {"value": 1, "replaces": "x"}):
        assert patient.submit("answer", page=first, **fields).status_code == 422
    for query in ("?question=0", "?question=x", "?note=other"):
        assert patient.client.get(patient.path + query).status_code == 422
    assert patient.submit("answer", page=first, value=1, replaces="").status_code == 200
    assert clinic.get_session(started)["responses"] == [{"item": "gad1", "value": 1}]


def test_end_page_does_not_depend_on_result(service, clinic):
    low, high = (
        PatientClient(service.create_client(), clinic.start_session("gad7")["url"])
        for _ in range(2)
    )
    assert low.complete_session(0).text == high.complete_session(3).text
    assert [session["decision"]["result"] for session in list_sessions_oldest_first(clinic)] == [
        "not_eligible",
        "eligible",
    ]


def test_idle_tablet_locks_until_handover(service, clinic, clinic_forms, start_link):
    tablet = service.create_client()
    patient = PatientClient(tablet, start_link("gad7", device="tablet"))
    assert 290 < int(patient.submit("answer", value=1).headers["refresh"].split(";")[0]) <= 300
    advance_time(service, minutes=6)
    assert "locked" in patient.reload_page().text
    assert patient.submit("answer", value=1).status_code == 401
    (session,) = list_sessions_oldest_first(clinic)
    handover_page = clinic_forms.submit(f"/sessions/{session['id']}/handover", device="tablet")
    assert "Question 2" in PatientClient(tablet, read_field(handover_page, "link")).page.text


def test_next_tablet_link_revokes_previous_link(service, clinic):
    tablet, last = service.create_client(), clinic.start_session(tablet=True)
    earlier = PatientClient(tablet, last["url"])
    earlier.submit("answer", value=2)
    assert PatientClient(tablet, last["url"]).page.status_code == 200
    next_patient = PatientClient(tablet, clinic.start_session(tablet=True)["url"])
    assert (earlier.reload_page().status_code, next_patient.reload_page().status_code) == (401, 200)
    assert tablet.get(last["url"]).status_code == 401


def test_invalid_link_locks_previous_tablet_session(service, clinic):
    tablet = service.create_client()
    earlier = PatientClient(tablet, clinic.start_session(tablet=True)["url"])
    assert tablet.get("/p/replaced").status_code == earlier.reload_page().status_code == 401


@pytest.mark.parametrize("tablet", [True, False])
def test_late_answer_raises_alert_and_shows_advice(service, clinic, clinic_forms, tablet):
    started = clinic.start_session(tablet=tablet)
    patient = PatientClient(service.create_client(), started["url"])
    patient.advance_to_item("phq9")
    advance_time(service, minutes=6)
    expire_sessions(service)
    assert "emergency number" in patient.submit("answer", value=3).text
    assert "Help is available" not in patient.reload_page().text
    assert [alert["value"] for alert in clinic.get_session(started)["alerts"]] == [3]
    assert "too late to count" in clinic_forms.get(f"/sessions/{started['id']}").text


def test_stale_tab_answer_raises_alert(service, clinic):
    started = clinic.start_session()
    patient = PatientClient(service.create_client(), started["url"])
    patient.advance_to_item("phq9")
    other_tab = patient.page
    patient.submit("answer", value=0)
    before = clinic.get_session(started)
    page = patient.submit("answer", page=other_tab, value=2).text
    assert "Help is available" in page
    assert "your answer is saved" in page
    after = clinic.get_session(started)
    assert (after["responses"], after["decision"]) == (before["responses"], before["decision"])
    assert ([alert["value"] for alert in after["alerts"]], after["awaiting_review"]) == ([2], True)


def test_tablet_help_text_times_out(service, clinic):
    patient = PatientClient(service.create_client(), clinic.start_session(tablet=True)["url"])
    seconds, target = patient.complete_session(phq9=1).headers["refresh"].split("; url=")
    assert seconds == "120"
    patient.client.get(target)
    assert "Help is available" not in patient.reload_page().text


def test_opening_link_signs_staff_out(service, clinic, clinic_forms):
    copied_client = service.create_client()
    copied_client.cookies = clinic_forms.cookies
    PatientClient(clinic_forms, clinic.start_session()["url"])
    assert copied_client.get("/worklist").status_code == 303


def test_series_shows_help_before_next_part(service, clinic, start_link):
    link = start_link("phq9", "gad7")
    patient = PatientClient(service.create_client(), link)
    first_page = patient.page
    assert "Part 1 of 2" in patient.submit("continue").text
    transition_page = patient.complete_session(phq9=1).text
    assert "This part is done" in transition_page
    assert "Help is available" in transition_page
    patient.submit("continue")
    assert "out of date" in patient.submit("answer", page=first_page, value=3).text
    second_device = PatientClient(service.create_client(), link)
    assert "Part 2 of 2" in second_device.page.text
    assert "Help is available" in second_device.complete_session().text
    summaries = [
        (session["screener"], session["status"], session["subject"])
        for session in list_sessions_oldest_first(clinic)
    ]
    assert summaries == [("phq9", "completed", "MRN 7"), ("gad7", "completed", "MRN 7")]


def test_answer_extends_expiry_of_later_parts(service, clinic, start_link):
    patient = PatientClient(service.create_client(), start_link("phq9", "gad7"))
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(expires_at=get_current_time() + timedelta(minutes=5)))
    patient.submit("answer", value=0)
    first, second = list_sessions_oldest_first(clinic)
    assert second["expires_at"] >= first["expires_at"]


def test_handover_replaces_link_of_entire_series(service, clinic, clinic_forms, start_link):
    original_link = start_link("phq9", "gad7")
    page = f"/sessions/{list_sessions_oldest_first(clinic)[1]['id']}"
    link = read_field(clinic_forms.submit(f"{page}/handover", device="link"), "link")
    assert service.create_client().get(original_link).status_code == 401
    patient = PatientClient(service.create_client(), link)
    assert "Part 1 of 2" in patient.page.text
    clinic_forms.submit(f"{page}/void", note="Wrong patient", series="true")
    assert [session["status"] for session in list_sessions_oldest_first(clinic)] == [
        "voided",
        "voided",
    ]
    assert "closed" in patient.reload_page().text


def test_resubmitted_start_form_creates_one_series(clinic, start_link):
    start_link("phq9", "gad7")
    start_link("phq9", "gad7")
    assert len(list_sessions_oldest_first(clinic)) == 2


def test_messages_are_translated_into_every_language():
    assert all(set(translations) == set(BUILTIN_LANGUAGES) for translations in PHRASES.values())
