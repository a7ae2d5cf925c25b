import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from askless_engines import (
    UNASKED,
    CalibrationRequest,
    InputError,
    Stepper,
    calibrate,
    calibrate_fixed,
    describe,
    draw_sample,
    simulate,
)
from askless_engines.calibration import cross_validation
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.runtime.validation import validate_request
from askless_engines.studies.catalog import run_study
from tests.engines.factories import (
    CUTOFF,
    INSTRUMENT,
    add_missing_answers,
    build_request,
    generate_responses,
    get_cached_calibration,
    run_session,
)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"target": {"cutoffs": [22]}}, "Nobody can reach the cutoff 22.* from 1 to 21"),
        ({"target": {"cutoffs": [1]}}, "Everybody reaches the cutoff 1"),
        ({"options": {"clases": 3}}, "options: selection, classes.*`clases`"),
        ({"options": {"classes": 0}}, "`classes`.*greater than or equal to 1"),
        ({"always_ask": ["mood"]}, "no item 'mood'"),
        ({"always_ask": ["low", "harm"], "stopping": {"max_items": 1}}, "2 items are always asked"),
        ({"engine": "curtailment", "target": {"outcome": "x"}}, "cannot predict an outcome"),
        ({"target": {"outcome": "x"}, "stopping": {"max_miss_rate": 0.1}}, "min_sensitivity"),
        ({"stopping": {"min_sensitivity": 0.9}}, "max_miss_rate"),
    ],
)
def test_invalid_request_error_names_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        validate_request(
            CalibrationRequest(**{"target": {"cutoffs": [CUTOFF]}} | fields), INSTRUMENT
        )


def test_calibration_records_defaults():
    stored = get_cached_calibration("curtailment").request
    assert (stored.stopping.max_miss_rate, stored.stopping.max_false_alarm_rate) == (0.02, 0.005)
    assert (stored.always_ask, stored.options) == (("harm",), {"order": "instrument"})


def test_rejects_too_few_rows():
    with pytest.raises(InputError, match=r"at least 50 rows.* has 49"):
        calibrate(generate_responses(49), build_request())


@pytest.mark.parametrize(("is_case", "subject"), [(True, "Everybody"), (False, "Nobody")])
def test_rejects_cutoff_outside_observed_scores(is_case, subject):
    responses = generate_responses(500)
    one_class = responses.take(
        (responses.scoring.compute_totals(responses.answers) >= CUTOFF) == is_case
    )
    with pytest.raises(InputError, match=f"{subject} in the dataset reaches the cutoff 11"):
        calibrate(one_class, build_request())


@pytest.mark.parametrize("engine", ["lscat", "curtailment", "irt"])
def test_calibrates_with_one_case_in_minimum_sample(engine):
    responses = generate_responses(500)
    order = np.argsort(responses.scoring.compute_totals(responses.answers))
    calibration = calibrate(responses.take(np.append(order[:49], order[-1])), build_request(engine))
    assert calibration.rule.thresholds == (Thresholds(),)


def test_missing_outcomes_are_excluded_and_counted():
    responses = generate_responses(400)
    responses.columns["diagnosis"][:30] = np.nan
    calibration = calibrate(responses, build_request(outcome="diagnosis", certainty=0.9))
    assert calibration.performance["respondents"] == 370
    assert "30 rows with a blank outcome were left out." in calibration.notes


@pytest.mark.parametrize(
    ("calibration_request", "cause"),
    [
        (build_request("tree"), "given the full form"),
        (build_request(certainty=0.95), "Nobody.* answered low"),
    ],
    ids=["tree", "certainty"],
)
def test_rejects_unanswered_item_when_model_is_trusted(calibration_request, cause):
    responses = generate_responses(400)
    responses.answers[:, 0] = UNASKED
    with pytest.raises(InputError, match=cause):
        calibrate(responses, calibration_request)


@pytest.mark.parametrize("engine", ["lscat", "curtailment", "tree"])
@pytest.mark.parametrize("missing_rows", [slice(None), slice(200, None)], ids=["always", "mostly"])
def test_bounds_hold_when_unscored_item_was_missing(engine, missing_rows):
    responses, patients = generate_responses(2500), generate_responses(50_000, seed=1)
    responses.answers[missing_rows, INSTRUMENT.get_item_index("work")] = UNASKED
    calibration = calibrate(responses, build_request(engine, always_ask=["work"]))
    cases = patients.scoring.compute_totals(patients.answers) >= CUTOFF
    positive = simulate(calibration, patients).results.positive[:, 0]
    assert (~positive[cases]).mean() <= 0.02
    assert positive[~cases].mean() <= 0.005


def test_rejects_constant_outcome_prediction():
    stump = build_request("tree", outcome="diagnosis").model_copy(update={"options": {"cp": 0.99}})
    with pytest.raises(InputError, match="everyone the same result"):
        calibrate(generate_responses(400), stump)


def test_rejects_constant_prediction_with_undetermined_rows():
    calibration_request = build_request("tree", outcome="diagnosis", min_sensitivity=1)
    with pytest.raises(InputError, match="everyone the same result"):
        calibrate(add_missing_answers(generate_responses(1000), 0.3), calibration_request)


def test_outcome_note_reports_many_missing_answers():
    for missing_rate, expects_note in ((0.01, False), (0.3, True)):
        responses = add_missing_answers(generate_responses(400), missing_rate)
        notes = calibrate(responses, build_request("tree", outcome="diagnosis")).notes
        assert any("tried as declined" in note for note in notes) == expects_note


def test_positive_value_accepts_boolean_text():
    responses = generate_responses(60)
    _, cases = responses.extract_outcome("diagnosis", "TRUE")
    assert cases.tolist() == (responses.columns["diagnosis"] == 1).tolist()


def test_rejects_empty_outcome_column():
    responses = generate_responses(60)
    responses.columns["diagnosis"][:] = np.nan
    with pytest.raises(InputError, match="blank in every row"):
        responses.extract_outcome("diagnosis")


def generate_constant_item_responses():
    responses = generate_responses(4000)
    responses.answers[:, 0] = 0
    return responses


def test_constant_item_is_always_asked():
    calibration = calibrate(generate_constant_item_responses(), build_request())
    assert calibration.request.always_ask == ("low", "harm")
    assert any("same answer to low" in note for note in calibration.notes)
    report = run_study(
        generate_responses(5000, seed=1), {"kind": "simulation"}, calibration=calibration
    )
    assert report.result["miss_rate"] <= 0.02


def test_rejects_max_items_below_constant_item_count():
    with pytest.raises(InputError, match=r"same answer to low.* Raise `max_items`"):
        calibrate(generate_constant_item_responses(), build_request(max_items=1))


def test_repeated_respondent_counts_once():
    repeated_rows = np.tile(np.arange(300), 5)
    responses = replace(
        generate_responses(300).take(repeated_rows),
        respondents=repeated_rows.astype(str).astype(object),
    )
    calibration = calibrate(responses, build_request("curtailment"))
    assert calibration.performance["respondents"] == 300
    assert calibration.rule.thresholds == (Thresholds(),)


def test_evaluation_sample_is_spread_over_folds(monkeypatch):
    monkeypatch.setattr(cross_validation, "_MAX_EVALUATION_ROWS", 500)
    monkeypatch.setattr(cross_validation, "_TARGET_CASE_COUNT", 1)
    fits = cross_validation.fit_folds(generate_responses(2500), build_request("curtailment"))
    assert [len(test_set.rows) for _, test_set in fits.folds] == pytest.approx([100] * 5, abs=30)


def test_progress_is_monotonic_and_ends_at_one():
    fractions = []
    calibrate(generate_responses(200), build_request(), fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_calibration_uses_one_thread():
    thread_counts = set()

    def record_thread_counts(fraction):
        if fraction == 1:
            thread_counts.update(pool["num_threads"] for pool in threadpool_info())

    with threadpool_limits(2):
        calibrate(generate_responses(200), build_request(), record_thread_counts)
    assert thread_counts == {1}


def test_fixed_engine_needs_no_data_and_asks_in_order():
    calibration = calibrate_fixed(INSTRUMENT, build_request("fixed"))
    asked_items, decision = run_session(Stepper(calibration), [3, 3, 0, 0, 0, 0, 0, 0])
    assert asked_items == [0, 1, 2, 3, 5, 6, 7]
    assert (decision.result, decision.score_range) == ("not_eligible", (10, 10))
    assert "certain" in describe(calibration).summary[-1]
    with pytest.raises(InputError, match="needs a dataset"):
        calibrate_fixed(INSTRUMENT, build_request("lscat"))


@pytest.mark.parametrize(
    "rule",
    [
        Rule(thresholds=[Thresholds()] * 2),
        Rule(thresholds=[Thresholds()], cut=0.5),
        Rule(thresholds=[Thresholds(negative_below=0.9)]),
    ],
)
def test_stepper_rejects_rule_that_mismatches_target(rule):
    with pytest.raises(InputError, match="cannot run: its rule"):
        Stepper(get_cached_calibration("lscat").model_copy(update={"rule": rule}))


def test_describe_reports_no_figures_for_invalid_performance():
    calibration = get_cached_calibration("lscat").model_copy(update={"performance": {"items": 3}})
    report = describe(calibration)
    assert (report.result, report.verdict.status) == ({}, "unverified")


def test_synthetic_sample_matches_training_mean():
    synthetic, training = (
        draw_sample(get_cached_calibration("lscat"), 5000, seed=1),
        generate_responses(2500),
    )
    means = [rows.scoring.compute_totals(rows.answers).mean() for rows in (synthetic, training)]
    assert means[0] == pytest.approx(means[1], abs=0.2)
    assert (
        draw_sample(get_cached_calibration("lscat"), 5000, seed=1).answers == synthetic.answers
    ).all()
    assert simulate(get_cached_calibration("lscat"), synthetic).results.lengths.min() >= 1


def test_loading_engines_imports_no_heavy_library():
    program = (
        "import sys; from askless_engines import Stepper, describe, engine_names;"
        "from askless_engines.registry import get_engine; [*map(get_engine, engine_names())];"
        "heavy = {'sklearn', 'pandas', 'matplotlib', 'scipy.stats', 'scipy.optimize'};"
        "print(heavy & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
