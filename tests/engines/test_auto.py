"""The engine `auto`."""

from functools import cache

import numpy as np
import pytest

from askless_engines import CalibrationRequest, InputError, Stepper, calibrate, describe
from askless_engines.calibration import selection
from askless_engines.calibration.cross_validation import fit_folds
from askless_engines.calibration.error_bounds import tune_error_bounds
from askless_engines.calibration.targets import get_calibration_strategy
from askless_engines.config.request import AutoCalibrationRequest
from askless_engines.core.progress import ignore_progress
from askless_engines.registry import AUTO_CANDIDATES, get_engine
from tests.engines.factories import CUTOFF, add_missing_answers, build_request, generate_responses
from tests.reference import build_numbered_instrument


def generate_sample(row_count, item_count=13):
    instrument = build_numbered_instrument({f"q{index}": range(3) for index in range(item_count)})
    return generate_responses(row_count, instrument=instrument)


RESPONSES = generate_sample(900)
REQUEST = build_request("auto", [8], max_miss_rate=0.05, max_false_alarm_rate=0.05)


@cache
def fit_candidate(engine):
    return fit_folds(RESPONSES, REQUEST.model_copy(update={"engine": engine}))


def measure_length(data):
    return data.out_of_fold.simulate_rule(tune_error_bounds(data, REQUEST.stopping)).lengths.mean()


def list_fitted_engines(responses, request):
    candidates = selection.select_engine(responses, request, ignore_progress).candidates
    return [each.engine for each in candidates if each.skip_reason is None]


@pytest.fixture(scope="module")
def calibration():
    return calibrate(RESPONSES, REQUEST)


def test_shortest_engine_is_chosen_and_reported(calibration):
    lengths = {name: measure_length(fit_candidate(name).tuning_data) for name in AUTO_CANDIDATES}
    assert {each.engine: each.items for each in calibration.engine_comparison} == lengths
    assert calibration.request == fit_candidate(min(lengths, key=lengths.get)).request
    results = [row[2] for row in describe(calibration).tables["engine_comparison"].rows]
    assert sorted(results) == ["Chosen", "No shorter", "No shorter"]


def test_each_fold_is_measured_on_its_own_choice(calibration):
    miss_count, chosen_indices = 0, set()
    for folds in zip(*(fit_candidate(name).folds for name in AUTO_CANDIDATES), strict=True):
        index = np.argmin([measure_length(fold.tuning_data) for fold in folds])
        data, test_set = folds[index]
        results = test_set.simulate_rule(tune_error_bounds(data, REQUEST.stopping))
        miss_count += (test_set.labels & ~results.positive).sum()
        chosen_indices.add(index)
    assert len(chosen_indices) > 1
    assert calibration.performance.false_negatives == miss_count


def test_mean_length_chooses_most_accurate_engine():
    request = build_request("auto", [8], mean_items=3)
    error_rates = {}
    for name in AUTO_CANDIDATES:
        data = fit_candidate(name).tuning_data
        results = data.out_of_fold.simulate_rule(get_calibration_strategy(request).tune_rule(data))
        error_rates[name] = (results.positive != data.out_of_fold.labels).mean()
    engine = selection.select_engine(RESPONSES, request, ignore_progress).fits.request.engine
    assert error_rates[engine] == min(error_rates.values())


@pytest.mark.parametrize(
    ("item_count", "stopping", "expected"),
    [
        (12, {}, ["lscat"]),
        (101, {}, ["factor_mixture"]),
        (12, {"bound_method": "extrapolated"}, ["factor_mixture"]),
    ],
)
def test_candidates_that_cannot_win_are_skipped(item_count, stopping, expected):
    request = build_request("auto", **stopping)
    assert list_fitted_engines(generate_sample(100, item_count), request) == expected


def test_too_few_full_forms_fit_one_engine():
    responses = add_missing_answers(RESPONSES.take(slice(200)), 0.3)
    assert list_fitted_engines(responses, REQUEST) == ["factor_mixture"]


def test_failing_candidate_is_skipped(monkeypatch):
    def reject_fit(*_):
        raise InputError("model_too_large", "It is too large.")

    monkeypatch.setattr(get_engine("irt"), "fit", reject_fit)
    candidates = selection.select_engine(generate_sample(100), REQUEST, ignore_progress).candidates
    assert (candidates[-1].engine, candidates[-1].skip_reason) == ("irt", "It is too large.")


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"outcome": "diagnosis"}, {"factor_mixture", "lscat"}),
        ({"estimate": "sum"}, set(AUTO_CANDIDATES)),
        ({"estimate": "theta"}, {"irt"}),
    ],
)
def test_every_kind_of_target_is_calibrated(target, expected):
    calibration = calibrate(generate_sample(200), AutoCalibrationRequest(target=target))
    assert {each.engine for each in calibration.engine_comparison} == expected
    assert calibration.request.engine in expected
    assert "engine_comparison" in describe(calibration).tables


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, "auto"), ({"options": {}}, "auto"), ({"options": {"classes": 2}}, "lscat")],
)
def test_default_engine_depends_on_options(fields, expected):
    assert AutoCalibrationRequest(target={"cutoffs": [CUTOFF]}, **fields).engine == expected


def test_options_are_rejected():
    request = CalibrationRequest(engine="auto", target={"cutoffs": [8]}, options={"classes": 2})
    with pytest.raises(InputError, match="takes no `options`"):
        calibrate(RESPONSES, request)


def test_stored_calibration_must_name_its_engine(calibration):
    with pytest.raises(InputError, match="no engine 'auto'"):
        Stepper(calibration.model_copy(update={"request": REQUEST}))
