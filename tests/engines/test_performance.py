import json
from copy import deepcopy

import numpy as np
import pytest

from askless_engines import Calibration, InputError, Stepper, Target, describe
from askless_engines.evaluation.replay import SessionResults
from askless_engines.evaluation.targets import measure_performance
from askless_engines.report import Report
from askless_engines.runtime.performance import CalibrationPerformance
from tests.engines.factories import get_cached_calibration, run_session

SECTIONS = {"band_accuracy", "cutoffs", "by_score", "curve", "auc", "calibration_curve"}


@pytest.fixture(scope="module")
def document():
    return get_cached_calibration("curtailment").model_dump(mode="json")


def load_with_performance(document, updates, removed_keys=()):
    """Return `document` with an edited `performance`, and the calibration loaded from it."""
    edited = deepcopy(document)
    edited["performance"] |= updates
    for key in removed_keys:
        del edited["performance"][key]
    return edited, Calibration.model_validate_json(json.dumps(edited))


def test_undetermined_sessions_count_as_not_positive():
    labels = np.array([[1, 1, 1, 0, 0, 0]], bool).T
    results = SessionResults(
        lengths=np.array([2, 2, 5, 3, 1, 5]),
        positive=np.array([[1, 0, 0, 1, 0, 0]], bool).T,
        negative=np.array([[0, 1, 0, 0, 1, 0]], bool).T,
        probabilities=np.full(6, np.nan),
    )
    performance = measure_performance(results, labels, Target(cutoffs=[1]))
    assert (performance.miss_rate, performance.false_alarm_rate) == (2 / 3, 1 / 3)
    assert performance.undetermined.model_dump() == {"positives": 1, "negatives": 1}
    assert (performance.items.mean, performance.items.min, performance.items.max) == (3, 1, 5)


@pytest.mark.parametrize(
    ("target", "expected_sections"),
    [
        ({}, {"by_score", "curve"}),
        ({"cutoffs": (5, 11, 15)}, {"band_accuracy", "cutoffs", "by_score", "curve"}),
        ({"outcome": "diagnosis"}, {"auc", "calibration_curve"}),
    ],
)
def test_json_has_only_sections_of_target(target, expected_sections):
    calibration = get_cached_calibration("tree", **target)
    performance = calibration.model_dump(mode="json")["performance"]
    assert performance.keys() & SECTIONS == expected_sections
    assert {key for key in SECTIONS if key in calibration.performance} == expected_sections
    assert performance["intervals"].keys() <= performance.keys()
    assert Calibration.model_validate_json(calibration.model_dump_json()) == calibration


def test_attributes_and_subscripts_agree():
    performance = get_cached_calibration("curtailment").performance
    assert performance["items"]["mean"] == performance.items.mean
    assert performance["intervals"]["kappa"] == list(performance.intervals.kappa)
    with pytest.raises(KeyError):
        performance["auc"]


@pytest.mark.parametrize(
    ("updates", "removed_keys"),
    [
        ({"comment": {"site": ["north"]}}, ()),
        ({}, ("by_score", "curve", "sensitivity", "kappa")),
        ({"items": {"mean": 4, "min": 2, "max": 8}}, ()),
    ],
)
def test_added_and_removed_keys_round_trip_and_report(document, updates, removed_keys):
    edited, calibration = load_with_performance(document, updates, removed_keys)
    assert isinstance(calibration.performance, CalibrationPerformance)
    assert json.loads(calibration.model_dump_json()) == edited
    assert describe(calibration).result == edited["performance"]


@pytest.mark.parametrize(
    "updates", [{"sensitivity": "high"}, {"sensitivity": "0.5"}, {"respondents": 2.5}, {"items": 3}]
)
def test_unrecognized_performance_round_trips_and_runs(document, updates):
    edited, calibration = load_with_performance(document, updates)
    assert json.loads(calibration.model_dump_json()) == edited
    assert run_session(Stepper(calibration), [3, 3, 0, 2, 0, 1, 3, 0])[1].result == "eligible"


def test_describe_rejects_exposure_of_other_items(document):
    _, calibration = load_with_performance(document, {"exposure": {"other": 1}})
    with pytest.raises(InputError, match="`performance`"):
        describe(calibration)


def test_report_stores_typed_result_as_plain_json():
    performance = get_cached_calibration("curtailment").performance
    assert Report(result=performance).result == json.loads(performance.model_dump_json())
