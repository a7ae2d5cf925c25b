import json
from dataclasses import replace

import numpy as np
import pytest

from askless_engines import UNASKED, InputError, Stepper
from askless_engines.drawing import to_svg
from askless_engines.studies.simulation.options import SimulationOptions
from askless_engines.studies.simulation.results import SimulationResult
from askless_engines.studies.simulation.study import run
from tests.engines.factories import (
    CUTOFF,
    add_missing_answers,
    generate_responses,
    get_cached_calibration,
    run_session,
)
from tests.reference import build_numbered_instrument

PATIENTS = generate_responses(400, seed=1)
SCORES = PATIENTS.scoring.compute_totals(PATIENTS.answers)


def run_simulation(calibration, responses=PATIENTS, **options):
    report = run(responses, SimulationOptions(**options), calibration=calibration)
    result = json.loads(json.dumps(report.result, allow_nan=False))
    assert SimulationResult.model_validate(result).model_dump(mode="json") == result
    return report


def test_matches_live_sessions_and_counts_undetermined_as_missed():
    calibration = get_cached_calibration("lscat", max_items=3)
    stepper = Stepper(calibration)
    sessions = [run_session(stepper, answers) for answers in PATIENTS.answers]
    case_results = np.array([decision.result for _, decision in sessions])[SCORES >= CUTOFF]
    result = run_simulation(calibration).result
    assert result["items"]["mean"] == np.mean([len(asked) for asked, _ in sessions])
    assert result["miss_rate"] == (case_results != "eligible").mean()
    assert result["undetermined"]["positives"] == (case_results == "undetermined").sum() > 0


def test_band_accuracy_matches_live_sessions():
    calibration = get_cached_calibration("curtailment", (5, CUTOFF), certainty=0.8)
    stepper = Stepper(calibration)
    bands = [run_session(stepper, answers)[1].band for answers in PATIENTS.answers]
    band_accuracy = np.equal(bands, np.digitize(SCORES, (5, CUTOFF))).mean()
    assert run_simulation(calibration).result["band_accuracy"] == band_accuracy < 1


def test_in_sample_detection_ignores_row_order():
    report = run_simulation(
        get_cached_calibration("lscat"), generate_responses(2500).take(slice(None, None, -1))
    )
    assert report.result["in_sample"]
    assert report.summary[0].startswith("In-sample")
    assert not run_simulation(get_cached_calibration("lscat")).result["in_sample"]


def test_rows_with_missing_answers_are_excluded():
    responses = add_missing_answers(PATIENTS, 0.05)
    result = run_simulation(get_cached_calibration("lscat"), responses).result
    assert result["respondents"] == responses.full_form.sum() == 400 - result["left_out"]


def test_missing_unscored_item_does_not_change_miss_rate():
    calibration = get_cached_calibration("curtailment", always_ask=("work",), certainty=0.6)
    answers = PATIENTS.answers.copy()
    answers[:, PATIENTS.instrument.get_item_index("work")] = UNASKED
    blank = run_simulation(calibration, replace(PATIENTS, answers=answers)).result
    assert blank["miss_rate"] == run_simulation(calibration).result["miss_rate"] > 0.1


def test_group_performance_matches_study_of_that_group():
    calibration = get_cached_calibration("lscat", certainty=0.8)
    report = run_simulation(calibration, by="sex")
    women = run_simulation(calibration, PATIENTS.take(PATIENTS.columns["sex"] == "f")).result
    assert report.result["groups"]["f"].items() <= women.items()
    assert "<svg" in to_svg(report.figures["missed_by_group"])


def test_summary_names_group_with_higher_miss_rate():
    patients = generate_responses(4000, seed=1)
    borderline = (patients.scoring.compute_totals(patients.answers) == CUTOFF).astype(float)
    marked = replace(patients, columns={"borderline": borderline})
    report = run_simulation(get_cached_calibration("lscat", certainty=0.8), marked, by="borderline")
    assert report.summary[-1].startswith("Where borderline is 1, it misses more")


def test_outcome_reports_calibration_curve_and_predictive_values():
    report = run_simulation(
        get_cached_calibration("lscat", outcome="diagnosis", max_items=3), prevalence=0.02
    )
    result, curve = report.result, report.result["calibration_curve"]
    true_positives, false_positives = (
        0.02 * result["sensitivity"],
        0.98 * result["false_alarm_rate"],
    )
    assert result["at_prevalence"]["positive_predictive_value"] == pytest.approx(
        true_positives / (true_positives + false_positives)
    )
    assert sum(group["respondents"] for group in curve) == 400
    assert curve[0]["observed"] < 0.1 < 0.5 < curve[-1]["observed"]
    assert "<svg" in to_svg(report.figures["calibration_curve"])


def test_single_respondent_gives_null_miss_rate():
    result = run_simulation(
        get_cached_calibration("lscat"), PATIENTS.take(SCORES.argmin()[None]), by="sex"
    ).result
    assert (result["respondents"], result["miss_rate"]) == (1, None)


@pytest.mark.parametrize(
    ("responses", "by", "message"),
    [
        (PATIENTS, "age", "no column 'age'"),
        (
            replace(PATIENTS, columns={"id": np.arange(400.0)}),
            "id",
            "at most 30 distinct values, and 'id' has 400",
        ),
        (replace(PATIENTS, adaptive=np.ones(400, bool)), None, "given the full form"),
        (
            generate_responses(9, instrument=build_numbered_instrument({"a": [0, 1]}, "other")),
            None,
            "for other",
        ),
    ],
)
def test_invalid_input_raises_input_error(responses, by, message):
    with pytest.raises(InputError, match=message):
        run_simulation(get_cached_calibration("lscat"), responses, by=by)
