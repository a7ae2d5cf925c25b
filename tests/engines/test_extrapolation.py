"""Extrapolated error bounds."""

from functools import cache

import numpy as np
import pytest

from askless_engines import UNASKED, Calibration, InputError, Stepper, calibrate, describe, simulate
from askless_engines.evaluation.replay import trace_probabilities
from askless_engines.runtime.calibration import discard_stale_performance
from askless_engines.runtime.verdict import (
    assess_calibration,
    assess_simulation,
    mark_verdict_in_sample,
)
from askless_engines.stats.extrapolation import compute_pivot_quantile, extrapolate_lower_quantile
from tests.engines.factories import (
    CUTOFF,
    build_request,
    generate_responses,
    get_cached_calibration,
    run_session,
)

PATIENTS = generate_responses(10_000, seed=1)


@pytest.mark.parametrize(("sample_size", "tail_size", "level"), [(20, 6, 0.02), (240, 40, 0.005)])
def test_pivot_quantile_matches_simulation(sample_size, tail_size, level):
    samples = np.sort(-np.random.default_rng(0).exponential(size=(20_000, sample_size)))
    anchors = samples[:, tail_size]
    pivots = (anchors - np.log(level)) / (anchors - samples[:, :tail_size].mean(axis=1))
    is_covered = pivots <= compute_pivot_quantile(sample_size, tail_size, level)
    assert is_covered.mean() == pytest.approx(0.99, abs=0.002)


@pytest.mark.parametrize("distribution", ["logistic", "normal", "gumbel"])
def test_limit_is_below_true_quantile(distribution):
    draw = getattr(np.random.default_rng(0), distribution)
    quantile = np.quantile(draw(size=200_000), 0.02)
    limits = np.array([extrapolate_lower_quantile(draw(size=60), 0.02) for _ in range(1000)])
    assert np.isfinite(limits).all()
    assert (limits > quantile).mean() <= 0.01


def test_limit_never_exceeds_smallest_value():
    assert extrapolate_lower_quantile(np.r_[-50, np.linspace(0, 1, 200)], 0.1) == -50


@pytest.mark.parametrize(
    ("values", "level"),
    [(np.arange(5.0), 0.02), (np.arange(50.0), 0), (np.r_[0, 1, [np.inf] * 20], 0.02)],
)
def test_no_limit_without_usable_tail(values, level):
    assert extrapolate_lower_quantile(values, level) == -np.inf


@cache
def calibrate_small_sample(bound_method, row_count=300, engine="auto", cutoffs=(CUTOFF,)):
    request = build_request(engine, cutoffs, bound_method=bound_method)
    return calibrate(generate_responses(row_count), request)


@pytest.mark.parametrize("cutoffs", [(CUTOFF,), (5, CUTOFF)])
def test_extrapolated_rule_is_shorter_and_within_bounds(cutoffs):
    exact, extrapolated = (
        simulate(calibrate_small_sample(method, 300, "factor_mixture", cutoffs), PATIENTS).results
        for method in ("exact", "extrapolated")
    )
    assert extrapolated.lengths.mean() < exact.lengths.mean()
    totals = PATIENTS.scoring.compute_totals(PATIENTS.answers)
    for is_positive, cutoff in zip(extrapolated.positive.T, cutoffs, strict=True):
        assert (~is_positive[totals >= cutoff]).mean() <= 0.02
        assert is_positive[totals < cutoff].mean() <= 0.005


def test_traced_probabilities_match_live_steps():
    calibration = calibrate_small_sample("exact")
    stepper, answers = Stepper(calibration), PATIENTS.answers[:20]
    lowest, highest = trace_probabilities(stepper.evaluator, stepper.policy, answers)
    for row, row_answers in enumerate(answers):
        asked_items, _ = run_session(stepper, row_answers)
        states = np.full((len(asked_items), len(row_answers)), UNASKED, np.int8)
        for step, item in enumerate(asked_items):
            states[step:, item] = row_answers[item]
        probabilities = stepper.evaluator.evaluate_states(states).stopping_probabilities
        expected = probabilities.min(), probabilities.max()
        assert (lowest[row, 0], highest[row, 0]) == pytest.approx(expected)


def test_threshold_is_capped_by_ville_bound():
    responses = generate_responses(300)
    case_count = (responses.scoring.compute_totals(responses.answers) >= CUTOFF).sum()
    threshold = calibrate_small_sample("extrapolated").rule.thresholds[0].negative_below
    assert 0 < threshold / (1 - threshold) <= 0.02 * case_count / (300 - case_count)


def test_too_few_cases_stop_only_when_certain():
    calibration = calibrate_small_sample("extrapolated", 60, cutoffs=(14,))
    assert calibration.rule.thresholds[0].negative_below == 0


def test_large_sample_uses_exact_bound():
    calibration = get_cached_calibration("factor_mixture", bound_method="extrapolated")
    assert calibration.rule == get_cached_calibration("factor_mixture").rule
    assert calibration.bound_comparison is None
    assert any("large enough" in note for note in calibration.notes)


def test_exact_calibration_reports_both_lengths_and_missing_rows():
    exact, extrapolated = map(calibrate_small_sample, ("exact", "extrapolated"))
    comparison, performance = exact.bound_comparison, exact.performance
    assert comparison.exact_items == performance.items.mean
    assert comparison.extrapolated_items == extrapolated.performance.items.mean
    assert (comparison.other_method, comparison.other_engine) == ("extrapolated", "factor_mixture")
    case_share = (performance.true_positives + performance.false_negatives) / 300
    needed_rows = max(149 / case_share, 598 / (1 - case_share))
    assert comparison.missing_full_forms == pytest.approx(needed_rows - 300, abs=1)
    report = describe(exact)
    assert [row[3] for row in report.tables["bound_methods"].rows] == ["Yes", "No"]
    assert any(f"{comparison.missing_full_forms} more full" in line for line in report.summary)
    assert "extrapolated" not in report.verdict.headline


def test_removing_label_discards_performance():
    calibration = calibrate_small_sample("extrapolated")
    assert "extrapolated" in describe(calibration).verdict.headline
    document = calibration.model_dump(mode="json")
    document["request"]["stopping"]["bound_method"] = "exact"
    assert discard_stale_performance(Calibration.model_validate(document)).performance is None


@pytest.mark.parametrize("settings", [{"certainty": 0.9}, {"outcome": "diagnosis"}])
def test_extrapolation_requires_error_bounds(settings):
    with pytest.raises(InputError, match="`bound_method`"):
        calibrate(PATIENTS, build_request(bound_method="extrapolated", **settings))


def test_downgraded_verdict_keeps_label():
    calibration = calibrate_small_sample("extrapolated")
    assert assess_calibration(calibration).status == "met"
    for verdict in (
        assess_simulation(calibration.performance, calibration),
        mark_verdict_in_sample(assess_calibration(calibration)),
        assess_calibration(calibration.model_copy(update={"provenance": "unverified"})),
    ):
        assert verdict.status == "unverified"
        assert verdict.headline.endswith("(extrapolated)")
