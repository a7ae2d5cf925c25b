"""A screener's monitoring report: drift, usage and live error rates."""

import pytest

from tests.harness import assert_success
from tests.monitoring.helpers import get_monitoring_result, run_sessions
from tests.synthetic import format_as_csv, generate_phq9_answers


def get_prior_probability(admin, screener):
    session = admin.start_session(screener)
    return assert_success(admin.get(f"/v1/sessions/{session['id']}/trace"))["prior_probability"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_drift_is_flagged_and_recalibration_recovers_prevalence(service, admin, worker):
    original = admin.run_calibration(
        admin.create_dataset(format_as_csv(generate_phq9_answers(4000, shift=-0.3)))
    )
    answers_by_screener = {
        "same": generate_phq9_answers(2000, seed=1, shift=-0.3),
        "shifted": generate_phq9_answers(2000, seed=2, shift=0.3),
    }
    for screener, answers in answers_by_screener.items():
        admin.publish_screener(screener, original["id"])
        run_sessions(service, answers, screener)
    assert get_monitoring_result(admin, "same")["drift"]["flagged"] is False
    assert get_monitoring_result(admin, "shifted")["drift"]["flagged"] is True

    response = admin.post("/v1/datasets/from-sessions", json={"screener": "shifted"})
    recalibrated = admin.run_calibration(assert_success(response, 201)["id"])
    true_prevalence = (answers_by_screener["shifted"].sum(axis=1) >= 10).mean()
    # Calibrating does not publish.
    assert get_prior_probability(admin, "shifted") < true_prevalence - 0.15
    admin.publish_screener("shifted", recalibrated["id"])
    assert get_prior_probability(admin, "shifted") == pytest.approx(true_prevalence, abs=0.02)
    # Without full-form sessions no error bound can be verified, so it stops only when certain.
    assert admin.complete_session(admin.start_session("shifted"))["decision"]["reason"] == "certain"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_drift_counts_each_subject_once(service, admin):
    run_sessions(service, generate_phq9_answers(300, shift=2), subject="MRN 7")
    drift = get_monitoring_result(admin)["drift"]
    assert (drift["sessions"], drift["flagged"]) == (1, False)


def test_report_has_usage_and_live_error_rates(service, admin):
    result = get_monitoring_result(admin)
    assert (result["sessions"], result["errors"]) == (0, None)

    negative_session = admin.complete_session(admin.start_session())
    admin.complete_session(admin.start_session(), 3)
    voided_session = admin.complete_session(admin.start_session(), 3)
    assert_success(admin.post(f"/v1/sessions/{voided_session['id']}/void"))
    result = get_monitoring_result(admin)
    assert (result["sessions"], result["positive_rate"], result["abandonment_rate"]) == (2, 0.5, 0)
    assert result["items"]["mean"] == (len(negative_session["responses"]) + 9) / 2
    assert result["exposure"]["phq9"] == 1

    # A case who starts with the negative session's answers would have been missed.
    admin.publish_screener("phq9", negative_session["calibration"], full_form_share=1)
    first_answers = {response["item"]: 0 for response in negative_session["responses"]}
    missed_case = admin.complete_session(admin.start_session(), 3, **first_answers)
    assert missed_case["decision"]["result"] == "eligible"
    admin.complete_session(admin.start_session(), 3)
    admin.complete_session(admin.start_session())
    errors = get_monitoring_result(admin)["errors"]
    live = errors["live"]
    assert (live["respondents"], live["miss_rate"], live["false_alarm_rate"]) == (3, 0.5, 0)
    assert live["intervals"]["miss_rate"] == pytest.approx([0.0126, 0.9874], abs=1e-4)
    assert errors["calibrated"]["miss_rate"] < 0.02
