"""A subject's history, the search, deterioration on the worklist, and the outcomes report."""

import csv
from datetime import UTC, datetime, timedelta

import pytest

from askless.core.clock import get_current_time
from askless.erasure.service import enforce_retention
from askless.sessions.lifecycle import set_provenance
from askless.sessions.storage import open_session
from askless.sessions.tables import alerts
from tests.clock import advance_time
from tests.follow_up.helpers import (
    complete_gad7,
    get_history,
    get_subject_page,
    split_total,
    store_phq9,
)
from tests.harness import assert_error_response, assert_success
from tests.web.clients import list_session_ids

REPORT_PATH = "/v1/reports/outcomes"


def list_deteriorated(forms):
    return list_session_ids(forms.get("/worklist/deteriorated"), "deteriorated")


def test_history_states_change_since_first_and_previous(service, clinic):
    sessions = [complete_gad7(clinic, total) for total in (21, 16, 0, 10, 4, 5)]
    clinic.post(f"/v1/sessions/{sessions[2]['id']}/void")
    clinic.start_session("gad7", subject="SYN-1")
    names = ("score", "severity", "change", "change_since_previous", "response", "remission")
    assert [tuple(entry[name] for name in names) for entry in get_history(clinic)] == [
        (21, "Severe", None, None, None, None),
        (16, "Severe", "improved", "improved", "no", "no"),
        (10, "Moderate", "improved", "improved", "yes", "no"),
        (4, "Minimal", "improved", "improved", "yes", "yes"),
        (5, "Mild", "improved", "unchanged", "yes", "no"),
    ]
    page = assert_success(clinic.get("/v1/history", params={"subject": "SYN-1", "limit": 3}))
    assert page["items"] + get_history(clinic, cursor=page["next"]) == get_history(clinic)
    assert get_history(service.create_staff_client("clinic", site="south"), site="north") == []


def test_stored_form_appears_at_its_authored_date(clinic):
    store_phq9(clinic, 6, "2026-03-01T10:00:00Z")
    store_phq9(clinic, 18, "2025-03-01T10:00:00Z")
    first, second = get_history(clinic)
    assert (first["authored_at"], first["score"]) == ("2025-03-01T10:00:00Z", 18)
    assert second["change"] == "improved"


def test_similar_references_are_offered_and_never_merged(admin, clinic, forms):
    session = complete_gad7(clinic, 20, "MRN-0042")
    assert session["id"] in get_subject_page(forms, "mrn-0042").text
    other = complete_gad7(clinic, 1, "mrn 42")
    page = get_subject_page(forms, "MRN-0042").text
    assert "Similar references exist" in page
    assert (session["id"] in page, other["id"] in page) == (True, False)
    assert "Choose the subject" in get_subject_page(forms, "MRN42").text
    assert get_history(clinic, "mrn-0042") == []

    in_system = complete_gad7(clinic, 2, "MRN-0042", subject_system="urn:other")
    assert in_system["id"] not in get_subject_page(forms, "MRN-0042", site="north").text
    reply = clinic.get("/v1/history", params={"subject": "MRN-0042"})
    assert_error_response(reply, 409, "subject_in_several_systems")
    assert len(get_history(clinic, "MRN-0042", subject_system="none")) == 1
    complete_gad7(admin, 3, "MRN-0042")
    reply = admin.get("/v1/history", params={"subject": "MRN-0042"})
    assert_error_response(reply, 409, "subject_at_several_sites")
    assert list_deteriorated(forms) == []


def test_deterioration_stays_on_worklist_until_seen(admin, clinic, forms):
    for total in (15, 5, 8):
        complete_gad7(clinic, total)
    assert list_deteriorated(forms) == []
    relapse = complete_gad7(clinic, 12)
    assert relapse["id"] in list_session_ids(forms.get("/worklist"), "deteriorated")
    forms.submit(f"/sessions/{relapse['id']}/deterioration")
    assert list_deteriorated(forms) == []
    complete_gad7(clinic, 21)
    assert_success(admin.post("/v1/erasures", json={"subject": "SYN-1"}))
    assert list_deteriorated(forms) == []


def test_deterioration_follows_voided_and_late_baselines(clinic, forms):
    wrong, latest = complete_gad7(clinic, 0), complete_gad7(clinic, 9)
    assert list_deteriorated(forms) == [latest["id"]]
    clinic.post(f"/v1/sessions/{wrong['id']}/void")
    assert list_deteriorated(forms) == []
    store_phq9(clinic, 0, "2020-01-01", "old")
    store_phq9(clinic, 20, "2020-06-01", "old")
    recent = store_phq9(clinic, 20, get_current_time().date().isoformat())
    store_phq9(clinic, 2, "2020-01-01")
    assert list_deteriorated(forms) == [recent["id"]]


def test_voided_baseline_clears_every_unproven_deterioration(clinic, forms):
    baseline, _, _ = (complete_gad7(clinic, total) for total in (0, 9, 9))
    assert len(list_deteriorated(forms)) == 2
    clinic.post(f"/v1/sessions/{baseline['id']}/void")
    assert list_deteriorated(forms) == []


def test_voided_visit_reveals_earlier_deterioration(clinic, forms):
    sessions = [complete_gad7(clinic, total) for total in (15, 5, 8, 10, 10)]
    clinic.post(f"/v1/sessions/{sessions[2]['id']}/void")
    assert list_deteriorated(forms) == [sessions[3]["id"]]


def test_future_dated_form_hides_no_deterioration(clinic, forms):
    store_phq9(clinic, 2, "2020-01-01")
    store_phq9(clinic, 2, (get_current_time() + timedelta(hours=12)).isoformat())
    session = clinic.start_session("phq9", subject="SYN-1", full_form=True)
    clinic.complete_session(session, **split_total(20, "phq", 9))
    assert list_deteriorated(forms) == [session["id"]]


def test_corrected_authored_time_updates_deterioration(service, clinic, forms):
    _, later = complete_gad7(clinic, 0), complete_gad7(clinic, 9)
    with service.database.begin_write() as tx:
        set_provenance(tx, open_session(tx, later["id"]), {}, datetime(2020, 1, 1, tzinfo=UTC))
    assert list_deteriorated(forms) == []


def test_subject_system_none_means_no_system(admin, clinic):
    complete_gad7(clinic, 3)
    assert complete_gad7(clinic, 4, subject_system="none")["subject_system"] is None
    request = {"subject": "SYN-1", "subject_system": "none"}
    timing = {"screeners": ["gad7"], "every_days": 7, "count": 1}
    assert_success(clinic.post("/v1/schedules", json=request | timing), 201)
    erased = assert_success(admin.post("/v1/erasures", json=request))
    assert (erased["schedules"], erased["sessions"]) == (1, 3)


def test_report_uses_site_time_zone_and_follow_up_window(admin, clinic):
    assert_success(admin.put("/v1/sites/north", json={"time_zone": "America/Chicago"}))
    store_phq9(clinic, 20, "2026-02-01T03:00:00Z")  # 31 January in Chicago
    store_phq9(clinic, 4, "2026-03-01T12:00:00Z")
    store_phq9(clinic, 19, "2026-09-01T12:00:00Z")
    store_phq9(clinic, 20, "2026-02-01T07:00:00Z", "February")
    query = {"since": "2026-01-01", "until": "2026-01-31"}
    for days, expected_count in ((60, 1), (365, 0)):
        report = assert_success(clinic.get(REPORT_PATH, params=query | {"follow_up_days": days}))
        ((outcomes,),) = [site["scores"] for site in report["sites"]]
        assert outcomes["screened"] == 1
        assert outcomes["remission"] == {"count": expected_count, "denominator": 1, "uncertain": 0}
    assert_error_response(clinic.get(REPORT_PATH, params={"site": "default"}), 403)
    assert_error_response(clinic.get(REPORT_PATH, params=query | {"since": "2026-02-01"}), 422)


def test_report_times_alerts_in_every_format(service, clinic, forms):
    for minutes in (4, 10, 61, None):
        (alert,) = clinic.complete_session(clinic.start_session(), phq9=1)["alerts"]
        if minutes:
            now = get_current_time()
            times = {"raised_at": now - timedelta(minutes=minutes), "acknowledged_at": now}
            with service.database.begin_write() as tx:
                tx.execute(alerts.update().filter_by(id=alert["id"]).values(times))
    text = clinic.get(f"{REPORT_PATH}.csv").text
    rows = {row["measure"]: row for row in csv.DictReader(text.splitlines())}
    assert {name: (row["value"], row["denominator"]) for name, row in rows.items()} == {
        "raised": ("4", ""),
        "acknowledged": ("3", "4"),
        "median_minutes": ("10.0", ""),
        "max_minutes": ("61.0", ""),
        "sessions_without_subject": ("4", ""),
    }
    assert forms.get("/outcomes?format=csv").text == text
    assert "4 sessions without a subject" in forms.get("/outcomes").text
    assert forms.get("/outcomes?since=0001-01-01").status_code == 422


@pytest.mark.settings(retention_days=30)
def test_retention_keeps_deterioration_until_it_is_seen(service, clinic, forms):
    _, worse = complete_gad7(clinic, 2), complete_gad7(clinic, 16)
    advance_time(service, days=31)
    for expected_ids in ([worse["id"]], []):
        enforce_retention(service.database)
        listed = assert_success(clinic.get("/v1/sessions"))["items"]
        assert [each["id"] for each in listed] == expected_ids
        forms.submit(f"/sessions/{worse['id']}/deterioration")


@pytest.mark.settings(retention_days=30)
def test_retention_erases_voided_deterioration(service, clinic):
    _, worse = complete_gad7(clinic, 2), complete_gad7(clinic, 16)
    assert_success(clinic.post(f"/v1/sessions/{worse['id']}/void"))
    advance_time(service, days=31)
    enforce_retention(service.database)
    assert assert_success(clinic.get("/v1/sessions"))["items"] == []


def test_shortened_version_has_no_response_criteria(admin, clinic):
    phq9 = assert_success(admin.get("/v1/instruments/phq9"))
    shortened = phq9 | {"id": "phq5", "replaces": "phq9", "items": phq9["items"][4:], "scores": []}
    assert_success(admin.post("/v1/instruments", json=shortened))
    admin.publish_fixed_screener("phq5", target={"cutoffs": [5]})
    for value in (3, 0):
        clinic.complete_session(
            clinic.start_session("phq5", subject="SYN-1", full_form=True), value
        )
    assert [(each["score"], each["response"]) for each in get_history(clinic)] == [
        (15, None),
        (0, None),
    ]
