import re

import pytest

from askless.sessions.lifecycle import expire_idle_sessions
from askless.web import worklist
from tests.clock import advance_time, expire_sessions
from tests.web.clients import list_session_ids


def test_alerts_precede_other_review_reasons(service, clinic, clinic_forms):
    alerted = clinic.complete_session(clinic.start_session(), phq9=1)
    abandoned, declined = (
        clinic.start_session(),
        clinic.complete_session(clinic.start_session(), phq9=None),
    )
    negative = clinic.complete_session(clinic.start_session())
    expire_sessions(service)
    expire_idle_sessions(service.database)
    page = clinic_forms.get("/worklist")
    assert page.text.index('id="alerts"') < page.text.index('id="review"')
    assert list_session_ids(page, "alerts") == [alerted["id"]]
    assert list_session_ids(page, "review") == [declined["id"], abandoned["id"]]
    assert list_session_ids(page, "all")[0] == negative["id"]


def test_idle_session_is_listed_as_stalled(service, clinic, clinic_forms):
    stopped, _unopened, _done = (
        clinic.start_session(),
        clinic.start_session(),
        clinic.complete_session(clinic.start_session()),
    )
    stopped = clinic.submit_response(stopped, 3).json()
    assert 'id="stalled"' not in clinic_forms.get("/worklist").text
    advance_time(service, minutes=6)
    assert list_session_ids(clinic_forms.get("/worklist"), "stalled") == [stopped["id"]]
    clinic.submit_response(stopped, 3)
    assert list_session_ids(clinic_forms.get("/worklist/stalled"), "stalled") == []


def test_full_queue_links_to_next_page(clinic, clinic_forms, monkeypatch):
    monkeypatch.setitem(worklist.OVERVIEW, "alerts", worklist.Paging(limit=1))
    older, _ = (clinic.complete_session(clinic.start_session(), phq9=1) for _ in range(2))
    next_link = re.search(
        r'href="([^"]+)">Older ones are waiting', clinic_forms.get("/worklist").text
    )
    assert list_session_ids(clinic_forms.get(next_link[1]), "alerts") == [older["id"]]


def test_only_acknowledgement_with_note_clears_alert(clinic, clinic_forms):
    session = clinic.complete_session(clinic.start_session(), phq9=1)
    page = f"/sessions/{session['id']}"
    acknowledge = f"{page}/alerts/{session['alerts'][0]['id']}"
    clinic_forms.submit(f"{page}/review", note="Seen", seen="alert")
    assert clinic_forms.submit(acknowledge, note=" ").status_code == 422
    too_long = clinic_forms.submit(acknowledge, note="x" * 2001)
    assert "x" * 2001 in too_long.text
    assert list_session_ids(clinic_forms.get("/worklist"), "alerts") == [session["id"]]
    clinic_forms.submit(acknowledge, note="Phoned")
    assert list_session_ids(clinic_forms.get("/worklist"), "alerts") == []


def test_review_with_stale_reasons_is_rejected(clinic, clinic_forms):
    session = clinic.complete_session(clinic.start_session(), phq9=None)
    review = f"/sessions/{session['id']}/review"
    assert clinic_forms.submit(review, note="Asked", seen="undetermined").status_code == 409
    assert clinic.get_session(session)["awaiting_review"]
    clinic_forms.submit(review, note="Asked", seen=" ".join(session["review_reasons"]))
    assert not clinic.get_session(session)["awaiting_review"]


def test_declined_alerting_item_is_shown_first_as_declined(clinic, clinic_forms):
    session = clinic.complete_session(clinic.start_session(), phq9=None)
    page = clinic_forms.get(f"/sessions/{session['id']}").text
    assert page.index("Needs review") < page.index("Screen negative")
    rows = re.findall(r"<td>Thoughts that.*?</tr>", page, re.DOTALL)
    assert rows
    assert all("Declined to answer" in row and "Not at all" not in row for row in rows)


def test_voided_session_hides_result_and_keeps_alert(clinic, clinic_forms):
    session = clinic.complete_session(clinic.start_session(), default=3)
    clinic_forms.submit(f"/sessions/{session['id']}/void", note="Wrong patient")
    page = clinic_forms.get(f"/sessions/{session['id']}").text
    assert "Screen positive" not in page + clinic_forms.get("/worklist").text
    assert "Alert: needs review" in page


@pytest.mark.parametrize(
    ("labels", "value", "expected_text"),
    [
        (["Minimal", "Mild", "Severe"], 1, "Screen positive: Mild"),
        ([], 1, "The answers reach 1 of the cutoffs 5, 15."),
        ([], None, "The answers do not settle the result."),
    ],
)
def test_result_page_describes_bands_and_undetermined_results(
    admin, clinic, clinic_forms, labels, value, expected_text
):
    target = {"cutoffs": [5, 15], "labels": labels}
    request = {"instrument": "gad7", "engine": "fixed", "target": target}
    admin.publish_screener("bands", admin.run_job("/v1/calibrations", request)["id"])
    session = clinic.complete_session(clinic.start_session("bands"), default=value)
    assert expected_text in clinic_forms.get(f"/sessions/{session['id']}").text


def test_abandoned_session_is_earlier_than_its_expiry(service, clinic, clinic_forms):
    abandoned = clinic.start_session(subject="SYN-1")
    completed = clinic.complete_session(clinic.start_session(subject="SYN-1"))
    advance_time(service, days=4)
    assert clinic.get_session(abandoned)["status"] == "expired"
    assert abandoned["id"] in clinic_forms.get(f"/sessions/{completed['id']}").text
    assert completed["id"] not in clinic_forms.get(f"/sessions/{abandoned['id']}").text


def test_unfinished_session_lists_results_before_its_last_answer(clinic, clinic_forms):
    unfinished = clinic.start_session(subject="SYN-1")
    completed = clinic.complete_session(clinic.start_session(subject="SYN-1"))
    assert clinic.submit_response(unfinished, 1).is_success
    assert completed["id"] in clinic_forms.get(f"/sessions/{unfinished['id']}").text


def test_earlier_results_are_those_answered_earlier(clinic, clinic_forms):
    answered_last = clinic.start_session(subject="SYN-1")
    answered_first = clinic.complete_session(clinic.start_session(subject="SYN-1"))
    clinic.complete_session(answered_last)
    first_page, last_page = (
        clinic_forms.get(f"/sessions/{each['id']}").text for each in (answered_first, answered_last)
    )
    assert answered_first["id"] in last_page
    assert answered_last["id"] not in first_page
