"""The report's count of full-form sessions, and its reasons for excluding some."""

from datetime import timedelta

from askless.core.caller import SYSTEM
from askless.core.clock import get_current_time
from askless.monitoring import service as monitoring
from askless.sessions.tables import sessions
from tests.harness import assert_error_response, assert_success
from tests.monitoring.helpers import (
    complete_missed_cases,
    enable_full_forms,
    get_monitoring_report,
    get_monitoring_result,
    publish_fixed_calibration,
)
from tests.synthetic import format_as_csv, generate_phq9_answers

NO_FULL_FORMS = "No session of this calibration has been drawn for the full form"


def update_session(service, session, **values):
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().filter_by(id=session["id"]).values(values))


def get_exclusions(result):
    return {reason: count for reason, count in result["full_forms"]["excluded"].items() if count}


def test_repeat_sessions_of_a_subject_are_counted_and_excluded(admin):
    enable_full_forms(admin)
    for value in (3, 0, 0, 0, 0, 0):
        admin.complete_session(admin.start_session(subject="MRN 7"), value)
    report = get_monitoring_report(admin)
    result = report["result"]
    assert (result["full_forms"]["sessions"], result["full_forms"]["measured"]) == (6, 1)
    assert get_exclusions(result) == {"repeat_subject": 5}
    assert "The full form was given in 6 sessions" in " ".join(report["summary"])
    # The first session is the one that counts, and it is of a case.
    live = result["errors"]["live"]
    assert (live["miss_rate"], live["false_alarm_rate"]) == (0, None)


def test_each_excluded_full_form_has_one_reason(service, admin):
    enable_full_forms(admin)
    admin.start_session()
    update_session(service, admin.start_session(), status="expired")
    admin.complete_session(admin.start_session(subject="MRN 7"), phq3=None)
    voided_session = admin.complete_session(admin.start_session(subject="MRN 7"))
    assert_success(admin.post(f"/v1/sessions/{voided_session['id']}/void"))
    old_session = admin.complete_session(admin.start_session())
    update_session(service, old_session, created_at=get_current_time() - timedelta(days=91))

    report = get_monitoring_report(admin)
    reasons = ("before_period", "voided", "in_progress", "expired", "declined")
    assert get_exclusions(report["result"]) == dict.fromkeys(reasons, 1)
    assert (report["result"]["full_forms"]["sessions"], report["result"]["errors"]) == (5, None)
    assert NO_FULL_FORMS not in " ".join(report["summary"])
    assert [count for _, count in report["tables"]["full_forms"]["rows"]] == [5, 1, 1, 1, 1, 1, 0]

    # An excluded session does not make its subject's next one a repeat.
    admin.complete_session(admin.start_session(subject="MRN 7"))
    assert get_monitoring_result(admin, days=365)["full_forms"]["measured"] == 2


def test_adaptive_session_with_every_item_is_reported_separately(admin):
    stopping = {"finish_positives": True}
    calibration_id = publish_fixed_calibration(admin, stopping=stopping)
    admin.publish_screener("phq9", calibration_id, full_form_share=0)
    assert NO_FULL_FORMS in " ".join(get_monitoring_report(admin)["summary"])
    admin.complete_session(admin.start_session(), 3)
    admin.complete_session(admin.start_session(), 0)
    report = get_monitoring_report(admin)
    full_forms = report["result"]["full_forms"]
    assert (full_forms["sessions"], full_forms["adaptive_with_every_item"]) == (0, 1)
    assert "1 adaptive session asked every item" in " ".join(report["summary"])
    assert NO_FULL_FORMS not in " ".join(report["summary"])


def test_session_limit_applies_to_full_forms_separately(service, admin, monkeypatch):
    calibration_id = complete_missed_cases(admin, 3)
    admin.publish_screener("phq9", calibration_id, full_form_share=0)
    for _ in range(2):
        admin.complete_session(admin.start_session())
    monkeypatch.setattr(monitoring, "compute_session_limit", lambda _calibration: 2)
    window = monitoring.MonitoringWindow()
    result = monitoring.build_monitoring_report(service.database, SYSTEM, "phq9", window).result
    assert (result["sessions"], result["errors"]["live"]["respondents"]) == (2, 2)
    assert get_exclusions(result) == {"over_limit": 1}


def test_earlier_calibration_stays_reachable(admin):
    earlier_id = complete_missed_cases(admin, 2)
    live_id = publish_fixed_calibration(admin)
    report = get_monitoring_report(admin)
    assert (report["result"]["calibration"], report["result"]["sessions"]) == (live_id, 0)
    listed = [(each["id"], each["full_forms"]) for each in report["result"]["calibrations"]]
    assert listed == [(live_id, 0), (earlier_id, 2)]
    assert "Other calibrations of this screener have 2 full forms" in " ".join(report["summary"])

    earlier = get_monitoring_result(admin, calibration=earlier_id)
    assert (earlier["sessions"], earlier["errors"]["live"]["miss_rate"]) == (3, 1)
    response = admin.get("/v1/screeners/gad7/monitoring", params={"calibration": earlier_id})
    assert_error_response(response, 404, "calibration_not_found")


def test_undetermined_session_is_never_a_right_result(admin):
    publish_fixed_calibration(admin, stopping={"max_items": 5})
    for value in (3, 0, 2, 0):  # five answers settle only the first patient's result
        admin.complete_session(admin.start_session(), value, phq9=3 if value == 3 else 0)
    report = get_monitoring_report(admin)
    live = report["result"]["errors"]["live"]
    assert (live["accuracy"], live["undetermined_rate"], live["miss_rate"]) == (0.25, 0.75, 0.5)
    rates = {row[0]: row[2] for row in report["tables"]["errors"]["rows"]}
    assert (rates["Right results"], rates["No result"]) == (0.25, 0.75)
    assert "No result" in [row[0] for row in report["tables"]["use"]["rows"]]


def test_imported_rates_are_labelled(admin):
    document = assert_success(admin.get(f"/v1/calibrations/{enable_full_forms(admin)}/export"))
    imported = assert_success(admin.post("/v1/calibrations/import", json=document))
    admin.publish_screener("phq9", imported["id"])
    admin.complete_session(admin.start_session())
    rows = get_monitoring_report(admin)["tables"]["errors"]["rows"]
    assert {row[1] for row in rows} == {"Live", "Calibrated (imported)"}


def test_extrapolated_rates_are_labelled(admin, worker):
    dataset_id = admin.create_dataset(format_as_csv(generate_phq9_answers(200)))
    calibration = admin.run_calibration(dataset_id, stopping={"bound_method": "extrapolated"})
    admin.publish_screener("phq9", calibration["id"], full_form_share=1, accept_unmet_bounds=True)
    admin.complete_session(admin.start_session())
    report = get_monitoring_report(admin)
    sources = {row[1] for row in report["tables"]["errors"]["rows"]}
    assert sources == {"Live", "Calibrated (extrapolated)"}
    assert report["result"]["errors"]["bound_method"] == "extrapolated"


def test_errors_are_measured_at_every_cutoff(admin):
    publish_fixed_calibration(admin, cutoffs=(5, 20), stopping={"max_items": 5})
    admin.complete_session(admin.start_session(), 3)
    rows = get_monitoring_report(admin)["tables"]["errors"]["rows"]
    rates = {row[0]: row[2] for row in rows}
    assert (rates["Missed cases at 5"], rates["Missed cases at 20"]) == (0, 1)
    assert rates["Right results"] == 0
