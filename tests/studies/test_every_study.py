"""Behaviour that is common to every kind of study."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from joblib import parallel_config

from askless_engines.config.request import CalibrationRequest
from askless_engines.core.errors import InputError
from askless_engines.data.responses import Responses
from askless_engines.runtime.calibration import calibrate_fixed
from askless_engines.studies.catalog import run_study
from askless_engines.studies.classifiers.results import ClassifiersResult
from askless_engines.studies.consistency.results import ConsistencyResult
from askless_engines.studies.engines.results import EnginesResult
from askless_engines.studies.item_analysis.results import ItemAnalysisResult
from askless_engines.studies.scales.results import ScalesResult
from askless_engines.studies.short_form.results import ShortFormResult
from askless_engines.studies.trees.results import TreesResult
from tests.studies.synthetic import build_plain_table, generate_responses

SCALES = {f"q{index}": {"scale": f"S{index // 3}"} for index in range(6)}
RESPONSES = generate_responses(200, **SCALES)
CASE = RESPONSES.columns["case"]
OUTCOME_STUDY_OPTIONS = {
    "classifiers": {"outcome": "case", "methods": ["logistic", "tree", "knn"]},
    "trees": {"outcome": "case", "folds": 2, "resamples": 1, "benchmarks": False, "max_depth": 2},
    "short_form": {"outcome": "case", "resamples": 40, "folds": 2, "clusters": 2},
    "consistency": {"outcome": "case", "method": "logistic", "iterations": 10, "draws": 100},
}
FAST_OPTIONS = OUTCOME_STUDY_OPTIONS | {
    "engines": {"target": {"cutoffs": [7]}, "engines": ["lscat", "curtailment", "fixed"]},
    "scales": {"shuffles": 20},
    "item_analysis": {},
}
RESULT_MODELS = {
    "classifiers": ClassifiersResult,
    "consistency": ConsistencyResult,
    "engines": EnginesResult,
    "item_analysis": ItemAnalysisResult,
    "scales": ScalesResult,
    "short_form": ShortFormResult,
    "trees": TreesResult,
}


def run_fast_study(kind, responses=RESPONSES, progress=lambda _: None, **options):
    return run_study(responses, {"kind": kind} | FAST_OPTIONS[kind] | options, progress)


@cache
def get_default_run(kind):
    """Return the sequential report on `RESPONSES`, and every progress value after an initial 0."""
    progress_values = [0]
    return run_fast_study(kind, progress=progress_values.append), progress_values


def get_error_code(kind, responses, **options):
    with pytest.raises(InputError) as error:
        run_fast_study(kind, responses, **options)
    return error.value.code


def replace_outcome(column):
    return replace(RESPONSES, columns={"case": column})


@pytest.mark.parametrize("kind", FAST_OPTIONS)
def test_progress_increases_in_small_steps_to_one(kind):
    _, progress_values = get_default_run(kind)
    assert np.diff(progress_values).min() > -1e-9
    assert np.diff(progress_values).max() < 0.2
    assert progress_values[-1] == pytest.approx(1)


@pytest.mark.parametrize("kind", FAST_OPTIONS)
def test_parallel_and_sequential_reports_are_equal(kind):
    with parallel_config("loky", inner_max_num_threads=1):
        parallel_report = run_fast_study(kind)
    sequential_report, _ = get_default_run(kind)
    assert parallel_report == sequential_report


@pytest.mark.parametrize("kind", FAST_OPTIONS)
def test_result_round_trips_through_its_model(kind):
    report, _ = get_default_run(kind)
    result = json.loads(json.dumps(report.result, allow_nan=False))
    assert RESULT_MODELS[kind].model_validate(result).model_dump(mode="json") == result


@pytest.mark.parametrize("kind", ["engines", "trees", "short_form", "scales", "item_analysis"])
def test_item_study_rejects_plain_table(kind):
    assert (
        get_error_code(kind, build_plain_table(x=np.arange(200) % 7, case=CASE))
        == "instrument_required"
    )


@pytest.mark.parametrize("kind", OUTCOME_STUDY_OPTIONS)
@pytest.mark.parametrize(
    ("responses", "code"),
    [
        (replace_outcome(np.zeros(200)), "outcome_has_one_class"),
        (replace_outcome(np.where(CASE, "Yes", "No").astype(object)), "outcome_has_one_class"),
        (replace_outcome(np.where(np.arange(200) % 9, CASE, 9)), "ambiguous_outcome"),
        (replace_outcome(2 - CASE), "ambiguous_outcome"),
        (replace_outcome(np.full(200, np.nan)), "too_few_rows"),
        (RESPONSES.take(slice(3)), "too_few_rows"),
        (replace(RESPONSES, respondents=np.full(200, "one person", object)), "too_few_rows"),
        (replace(RESPONSES, answers=np.ones_like(RESPONSES.answers)), "no_variation"),
        (replace(RESPONSES, answers=np.full_like(RESPONSES.answers, -1)), "no_variation"),
    ],
)
def test_unusable_outcome_raises_error_code(kind, responses, code):
    assert get_error_code(kind, responses) == code


@pytest.mark.parametrize("kind", OUTCOME_STUDY_OPTIONS)
def test_text_and_numeric_outcomes_give_equal_tables(kind):
    text = replace_outcome(np.where(CASE, "Yes", "No").astype(object))
    assert (
        run_fast_study(kind, text, positive="yes").tables
        == run_fast_study(kind, replace_outcome(CASE)).tables
    )


@pytest.mark.parametrize("kind", OUTCOME_STUDY_OPTIONS)
def test_adaptive_sessions_are_excluded(kind):
    adaptive = np.arange(200) >= 150
    mixed = replace(RESPONSES, adaptive=adaptive)
    assert (
        run_fast_study(kind, mixed).tables == run_fast_study(kind, RESPONSES.take(~adaptive)).tables
    )


@pytest.mark.parametrize(
    ("kind", "rows", "options"),
    [
        ("engines", 60_000, {}),
        ("trees", 60_000, {}),
        ("short_form", 60_000, {}),
        ("short_form", 100, {"resamples": 1_000, "folds": 10}),
        ("classifiers", 60_000, {}),
        ("item_analysis", 60_000, {}),
        ("consistency", 60_000, {}),
    ],
)
def test_oversized_study_is_rejected(kind, rows, options):
    instrument = generate_responses(1, item_count=500).instrument
    large = Responses(instrument, np.zeros((rows, 500), np.int8), {"case": np.arange(rows) % 2.0})
    assert get_error_code(kind, large, **options) == "study_too_large"


def test_oversized_calibration_consistency_study_is_rejected():
    responses = generate_responses(30_000)
    request = CalibrationRequest(engine="fixed", target={"cutoffs": [7]})
    calibration = calibrate_fixed(responses.instrument, request)
    with pytest.raises(InputError, match=r"Reduce `iterations` \(5000\)"):
        run_study(responses, {"kind": "consistency", "iterations": 5_000}, calibration=calibration)
