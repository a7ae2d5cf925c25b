from dataclasses import replace

import numpy as np
import pytest

from askless_engines import Stopping, calibrate, simulate
from askless_engines.calibration.cross_validation import fit_folds
from askless_engines.calibration.pipeline import build_calibration, replace_stopping
from askless_engines.calibration.tuning import THRESHOLD_GRID
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.stats.metrics import compute_upper_limit
from tests.engines.factories import (
    CUTOFF,
    add_missing_answers,
    build_request,
    generate_responses,
    get_cached_calibration,
)

PATIENTS = generate_responses(10_000, seed=1)


@pytest.fixture(scope="module")
def fits():
    return fit_folds(generate_responses(2500), build_request())


@pytest.mark.parametrize(("engine", "model_count"), [("lscat", 6), ("tree", 7)])
def test_model_cache_is_shared_across_stopping_criteria(engine, model_count):
    """A tree is fitted to half the rows for error bounds, but to all for a mean length."""
    responses, model_cache = generate_responses(400), {}
    fit_folds(responses, build_request(engine), model_cache=model_cache)
    request = build_request(engine).model_copy(update={"stopping": Stopping(mean_items=3)})
    cached_fits = fit_folds(responses, request, model_cache=model_cache)
    assert len(model_cache) == model_count
    assert cached_fits.model == fit_folds(responses, request).model


def compute_miss_limit(evaluation_set, rule):
    cases = evaluation_set.labels[:, 0]
    return compute_upper_limit(
        (~evaluation_set.simulate_rule(rule).positive[cases, 0]).sum(), cases.sum()
    )


def test_threshold_matches_linear_search(fits):
    (tuned,), (out_of_fold, final_model, _) = (
        build_calibration(fits).rule.thresholds,
        fits.tuning_data,
    )
    for uncertainty in THRESHOLD_GRID:
        rule = Rule(thresholds=[tuned.model_copy(update={"negative_below": uncertainty})])
        if max(compute_miss_limit(out_of_fold, rule), compute_miss_limit(final_model, rule)) > 0.02:
            break
        last_passing = uncertainty
    assert tuned.negative_below == last_passing > 0


def test_fold_test_rows_are_disjoint_from_tuning_rows(fits):
    for tuning_data, test_set in fits.folds:
        assert not {*test_set.rows} & {*tuning_data.out_of_fold.rows, *tuning_data.final_model.rows}
    assert sorted(row for _, test_set in fits.folds for row in test_set.rows) == [*range(2500)]


@pytest.mark.parametrize(
    ("case_count", "non_case_count", "may_stop"),
    [(148, 598, (False, True)), (149, 597, (True, False))],
)
def test_early_stopping_needs_149_cases_or_598_non_cases(case_count, non_case_count, may_stop):
    is_case = PATIENTS.scoring.compute_totals(PATIENTS.answers) >= CUTOFF
    rows = np.append(
        np.flatnonzero(is_case)[:case_count], np.flatnonzero(~is_case)[:non_case_count]
    )
    calibration = calibrate(PATIENTS.take(rows), build_request("curtailment"))
    (pair,), (note,) = calibration.rule.thresholds, calibration.notes
    assert (pair.negative_below > 0, pair.positive_above < 1) == may_stop
    actual_count, required_count = (597, 598) if may_stop[0] else (148, 149)
    assert f"Only {actual_count} respondents" in note
    assert f"it takes {required_count}" in note


def test_looser_bounds_give_shorter_sessions(fits):
    def tune_bounds(bound):
        stopping = Stopping(max_miss_rate=bound, max_false_alarm_rate=bound)
        return build_calibration(replace_stopping(fits, stopping))

    lengths = [
        simulate(tune_bounds(bound), PATIENTS).results.lengths.mean() for bound in (0, 0.02, 0.2)
    ]
    assert lengths[0] > lengths[1] > lengths[2]
    assert tune_bounds(0).rule.thresholds == (Thresholds(),)


@pytest.mark.parametrize("mean_items", [3, 4])
def test_mean_length_is_met_from_below(fits, mean_items):
    calibration = build_calibration(replace_stopping(fits, Stopping(mean_items=mean_items)))
    length = simulate(calibration, generate_responses(2500)).results.lengths.mean()
    assert mean_items - 0.6 < length <= mean_items


def test_unreachable_mean_length_adds_note():
    assert (
        "No rule has a mean length of 1"
        in get_cached_calibration("curtailment", mean_items=1).notes[-1]
    )


def test_tight_max_items_still_bounds_false_negatives():
    results = simulate(get_cached_calibration("lscat", max_items=3), PATIENTS).results
    cases = PATIENTS.scoring.compute_totals(PATIENTS.answers) >= CUTOFF
    assert results.negative[cases].mean() <= 0.02
    assert results.negative[~cases].mean() > 0.5


def test_finish_positives_exceeds_max_items():
    results = simulate(
        get_cached_calibration("lscat", max_items=3, finish_positives=True), PATIENTS
    ).results
    assert set(results.lengths) == {2, 3, 8}
    assert (results.lengths[results.positive[:, 0]] == 8).all()


def test_default_outcome_rule_is_shorter_at_similar_youden_index():
    short, full = (
        get_cached_calibration(outcome="diagnosis", **stopping).performance
        for stopping in ({}, {"certainty": 1})
    )
    assert short["items"]["mean"] < 0.7 * full["items"]["mean"]
    youden = [
        performance["sensitivity"] + performance["specificity"] - 1 for performance in (short, full)
    ]
    assert youden[0] > youden[1] - 0.04


def test_outcome_cut_meets_min_sensitivity():
    calibration = get_cached_calibration(outcome="diagnosis", min_sensitivity=0.95)
    positive = simulate(calibration, PATIENTS).results.positive
    assert positive[PATIENTS.columns["diagnosis"] == 1].mean() == pytest.approx(0.95, abs=0.025)


def test_shuffled_outcome_has_chance_auc():
    responses = add_missing_answers(generate_responses(600), 0.1)
    shuffled = np.random.default_rng(0).permutation(responses.columns["diagnosis"])
    noise = replace(responses, columns={"diagnosis": shuffled})
    low, high = calibrate(noise, build_request(outcome="diagnosis")).performance["intervals"]["auc"]
    assert low < 0.5 < high
