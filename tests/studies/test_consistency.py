import json
from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.metrics import cohen_kappa_score

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import UNASKED
from askless_engines.core.errors import InputError
from askless_engines.drawing import to_svg
from askless_engines.latent.graded import fit_graded
from askless_engines.report.formatting import to_csv
from askless_engines.runtime.calibration import calibrate_fixed
from askless_engines.studies.consistency.agreement import (
    compute_band_probabilities,
    compute_model_agreement,
    compute_monte_carlo_errors,
    compute_retest_consistency,
)
from askless_engines.studies.consistency.options import ConsistencyOptions
from askless_engines.studies.consistency.study import run
from askless_engines.supervised.specification import LABELS
from tests.reference import build_numbered_instrument
from tests.studies.synthetic import build_plain_table, generate_responses

FAST_OPTIONS = {"iterations": 10, "draws": 100, "trees": 10}


def run_method_study(responses, method="sum_score", progress=lambda _: None, **options):
    options = FAST_OPTIONS | {"outcome": "case", "method": method} | options
    return run(responses, ConsistencyOptions(**options), progress)


def run_calibration_study(responses, engine, target, draws=100, **request):
    request = CalibrationRequest(engine=engine, target=target, **request)
    if engine == "fixed":
        calibration = calibrate_fixed(responses.instrument, request)
    else:
        calibration = calibrate(responses, request)
    return run(responses, ConsistencyOptions(iterations=10, draws=draws), calibration=calibration)


def assert_matches_exact(simulated, exact):
    errors = simulated["monte_carlo_error"]
    differences = np.abs(np.subtract(simulated["conditional"], exact["conditional"]))
    assert (differences <= 4 * np.array(errors["conditional"]) + 0.003).all()
    for name in ("mean", "weighted_mean"):
        assert simulated[name] == pytest.approx(exact[name], abs=4 * errors[name])


def simulate_model_decisions(rng, model_count, row_count=50):
    """Simulate models that each apply a different random threshold to the same scores."""
    return (np.linspace(-2, 2, row_count) > rng.normal(1, 0.3, (model_count, 1))).astype(np.int8)


def test_model_agreement_matches_pairwise_enumeration():
    decisions = np.random.default_rng(0).choice([-1, 0, 0, 0, 1], (7, 450)).astype(np.int8)
    pairs = [(first == other).mean() for first, other in combinations(decisions, 2)]
    actual = compute_model_agreement(decisions)
    assert (actual.mean, actual.sd) == pytest.approx((np.mean(pairs), np.std(pairs)))
    assert actual.pairs == 21
    histogram = actual.distribution
    assert np.dot(histogram.agreement, histogram.share) == pytest.approx(actual.mean, abs=0.01)


def test_model_kappa_matches_cohens_kappa():
    first, other = np.array([[1, 1, 0, 0, 0, 0, 0, 0], [1, 0, 1, 0, 0, 0, 0, 0]], dtype=np.int8)
    actual = compute_model_agreement(np.array([first, first, other, other]))
    assert actual.kappa == pytest.approx((2 + 4 * cohen_kappa_score(first, other)) / 6)


def test_agreement_standard_error_matches_empirical_sd():
    rng = np.random.default_rng(0)
    studies = [compute_model_agreement(simulate_model_decisions(rng, 30)) for _ in range(300)]
    estimated = np.mean([study.monte_carlo_error for study in studies])
    assert estimated == pytest.approx(np.std([study.mean for study in studies]), rel=0.15)


def test_conditional_consistency_is_sum_of_squared_probabilities():
    actual = compute_retest_consistency(
        np.array([-1.0, 0, 1]), np.array([[1, 0], [0.5, 0.5], [0, 1]])
    )
    weighted = 1 - 0.5 / (1 + 2 * np.exp(-0.5))
    assert actual.conditional == [1, 0.5, 1]
    assert (actual.mean, actual.weighted_mean) == pytest.approx((2.5 / 3, weighted))
    assert actual.kappa == pytest.approx(2 * weighted - 1)


@pytest.mark.parametrize("rate", [0.5, 0.3, 0.02])
def test_simulation_standard_error_matches_empirical_sd(rate):
    proportions = np.random.default_rng(0).binomial(500, rate, 20_000) / 500
    estimated = compute_monte_carlo_errors(np.zeros(1), np.array([[rate, 1 - rate]]), 500).mean
    assert estimated == pytest.approx(np.std(proportions**2 + (1 - proportions) ** 2), rel=0.05)


def test_band_probabilities_match_pattern_enumeration():
    options = {"a": [1, 2, 5, 9], "b": [-3, 0, 1, 2], "c": range(4), "d": range(4)}
    instrument = build_numbered_instrument(options, a={"reverse": True}, d={"scored": False})
    responses = replace(generate_responses(200, item_count=4), instrument=instrument)
    tables = fit_graded(responses).compute_probabilities([-1, 0.5])
    patterns = np.array(list(product(range(4), repeat=4)), dtype=np.int8)
    pattern_probabilities = tables[np.arange(4), :, patterns].prod(axis=1)
    bands = np.digitize(responses.scoring.compute_totals(patterns), [3, 8])
    expected = np.array([pattern_probabilities[bands == band].sum(axis=0) for band in range(3)]).T
    assert compute_band_probabilities(tables, responses.scoring, (3, 8)) == pytest.approx(expected)


@pytest.mark.parametrize("positive", [1, 0])
def test_simulated_sum_score_consistency_matches_convolution(positive):
    report = run_method_study(generate_responses(600), draws=2_000, positive=positive)
    measurement = report.result["measurement"]
    assert_matches_exact(measurement, measurement["exact"])
    assert measurement["theta"] == pytest.approx(np.linspace(-2, 2, 41))
    assert min(measurement["conditional"]) < 0.52
    assert measurement["conditional"][0] > 0.99


@pytest.mark.parametrize("method", LABELS)
def test_every_method_handles_missing_answers(method):
    responses = generate_responses(120)
    responses.answers[::7, 2] = UNASKED
    result = json.loads(json.dumps(run_method_study(responses, method).result, allow_nan=False))
    for agreement in (result["sampling"]["mean"], result["measurement"]["weighted_mean"]):
        assert agreement < 0.65 if method == "random" else agreement > 0.7


def test_kappa_is_none_for_constant_decisions():
    report = run_method_study(generate_responses(200), "majority")
    for consistency in (report.result["sampling"], report.result["measurement"]):
        assert (consistency["mean"], consistency["kappa"]) == (1, None)
    assert "everyone gets the same result" in " ".join(report.summary)


def test_consistency_increases_with_rows_and_items():
    small, large = (
        run_method_study(generate_responses(*size), "logistic").result
        for size in [(80, 4), (2_000, 20)]
    )
    assert large["sampling"]["kappa"] > small["sampling"]["kappa"]
    assert large["measurement"]["kappa"] > small["measurement"]["kappa"]


def test_summary_starts_with_one_factor_misfit_warning():
    first, second = generate_responses(600), generate_responses(600, seed=1)
    answers = np.hstack([first.answers, second.answers])
    both = replace(generate_responses(600, item_count=12), answers=answers, columns=first.columns)
    assert run_method_study(both).summary[0].startswith("One factor does not fit")
    one_scale = run_method_study(both, items=first.instrument.item_ids)
    assert one_scale.result["measurement"]["one_factor"]["fits"]
    assert one_scale == run_method_study(first)


def test_warns_when_theta_range_excludes_cut():
    report = run_method_study(generate_responses(200), theta_min=-3, theta_max=-1)
    assert report.result["measurement"]["theta"][::20] == [-3, -2, -1]
    assert "Widen" in " ".join(report.summary)


def test_plain_table_reports_only_sampling_error():
    ages = np.random.default_rng(0).normal(size=100)
    report = run_method_study(
        build_plain_table(age=ages, case=(ages > 0.3) ^ (np.arange(len(ages)) % 10 == 0)),
        "logistic",
    )
    assert report.result["measurement"] is None
    assert report.result["sampling"]["mean"] > 0.9
    assert "needs an instrument" in " ".join(report.summary)


def test_progress_increases_per_fit_and_report_renders():
    progress_values = []
    report = run_method_study(
        generate_responses(100), progress=progress_values.append, iterations=50
    )
    assert all(0 < later - earlier < 0.02 for earlier, later in pairwise(progress_values))
    assert progress_values[-1] == pytest.approx(1)
    assert all(to_csv(table).count("\n") > 1 for table in report.tables.values())
    assert all("<svg" in to_svg(figure) for figure in report.figures.values())


def test_seed_determines_report():
    first, again, other = (
        run_method_study(generate_responses(100), "forest", seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("cutoffs", [[9], [5, 12]])
def test_fixed_engine_matches_full_form_consistency(cutoffs):
    responses = generate_responses(400)
    result = run_calibration_study(responses, "fixed", {"cutoffs": cutoffs}, draws=2_000).result
    measurement = result["measurement"]
    assert measurement["conditional"] == measurement["full_form"]["conditional"]
    assert_matches_exact(measurement, measurement["exact"])
    assert result["sampling"]["mean"] == 1


def test_outcome_tree_matches_full_form_consistency():
    result = run_calibration_study(generate_responses(400), "tree", {"outcome": "case"}).result
    measurement = result["measurement"]
    assert measurement["conditional"] == measurement["full_form"]["conditional"]
    assert min(measurement["conditional"]) < 0.55
    assert 0.7 < result["sampling"]["mean"] < 1


def test_one_item_screener_is_less_consistent_than_full_form():
    stopping = {"certainty": 0.5, "max_items": 1}
    options = {"classes": 3, "starts": 2}
    responses, target = generate_responses(600, item_count=10), {"cutoffs": [15]}
    result = run_calibration_study(
        responses, "lscat", target, stopping=stopping, options=options
    ).result
    measurement = result["measurement"]
    assert measurement["weighted_mean"] < measurement["full_form"]["weighted_mean"] - 0.03
    assert 0.7 < result["sampling"]["mean"] < 1


def test_short_form_calibration_accepts_full_form_dataset():
    responses = generate_responses(200)
    request = CalibrationRequest(engine="fixed", target={"cutoffs": [4]})
    short, other = (
        build_numbered_instrument({f"q{n}": range(k) for n in range(3)}) for k in (4, 5)
    )
    options = ConsistencyOptions(**FAST_OPTIONS)
    report = run(responses, options, calibration=calibrate_fixed(short, request))
    assert min(report.result["measurement"]["exact"]["conditional"]) < 0.52
    with pytest.raises(InputError, match="Choose a dataset"):
        run(responses, options, calibration=calibrate_fixed(other, request))


def test_failed_refit_still_reports_measurement_error():
    report = run_calibration_study(generate_responses(70), "curtailment", {"cutoffs": [7]})
    assert report.result["sampling"] is None
    assert 0.5 < report.result["measurement"]["mean"] < 1
    assert "half of the rows" in " ".join(report.summary)


@pytest.mark.parametrize(
    "options",
    [{"outcome": "case"}, {"method": "knn"}, {"theta_min": 2}, {"items": ["a", "b", "c"]}],
)
def test_contradictory_options_are_rejected(options):
    with pytest.raises(ValidationError):
        ConsistencyOptions(**options)


@pytest.mark.parametrize(
    ("row_count", "options", "code"),
    [
        (20, {}, "too_few_rows"),
        (100, {"method": None, "outcome": None}, "invalid_study"),
        (100, {"items": ["q0", "q1", "nope"]}, "unknown_item"),
        (40_000, {"method": "svc", "iterations": 5_000}, "study_too_large"),
    ],
)
def test_invalid_input_raises_error_code(row_count, options, code):
    with pytest.raises(InputError) as error:
        run_method_study(generate_responses(row_count), **options)
    assert error.value.code == code
