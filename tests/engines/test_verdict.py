"""The verdict on a calibration's error bounds."""

import itertools

import numpy as np
import pytest

from askless_engines.config.request import CalibrationRequest
from askless_engines.data.responses import Responses
from askless_engines.evaluation.simulation import simulate
from askless_engines.runtime.calibration import Calibration, calibrate_fixed
from askless_engines.runtime.performance import Performance
from askless_engines.runtime.verdict import assess_calibration, assess_performance
from tests.engines.factories import build_request, get_cached_calibration
from tests.reference import build_numbered_instrument

BOUNDED_REQUEST = build_request(max_miss_rate=0.02, max_false_alarm_rate=0.005)


def build_performance(misses=0, false_alarms=0, cases=200, undetermined=0, **fields):
    """Build the performance on `cases` cases and 1,000 non-cases."""
    return Performance(
        respondents=cases + 1000,
        items={"mean": 3, "min": 1, "max": 8},
        true_positives=cases - misses,
        false_negatives=misses,
        false_positives=false_alarms,
        true_negatives=1000 - false_alarms,
        miss_rate=misses / cases if cases else None,
        false_alarm_rate=false_alarms / 1000,
        undetermined={"positives": 0, "negatives": undetermined},
        intervals={},
        **fields,
    )


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"misses": 4, "false_alarms": 5}, "met"),
        # The 95% interval starts at 1.74% for 8 of 200, and at 2.08% for 9 of 200.
        ({"misses": 8}, "unverified"),
        ({"misses": 9}, "unmet"),
        ({"false_alarms": 10}, "unverified"),
        ({"false_alarms": 11}, "unmet"),
        ({"cases": 0}, "unverified"),
    ],
)
def test_only_excess_beyond_sampling_error_blocks_publication(counts, expected):
    verdict = assess_performance(build_performance(**counts), BOUNDED_REQUEST)
    assert (verdict.status, verdict.blocks_publication) == (expected, expected == "unmet")


def test_every_cutoff_is_checked():
    cutoffs = [
        build_performance(misses).model_dump() | {"cutoff": cutoff}
        for cutoff, misses in ((5, 0), (11, 50))
    ]
    verdict = assess_performance(build_performance(cutoffs=cutoffs), BOUNDED_REQUEST)
    assert verdict.status == "unmet"
    assert verdict.summary.startswith("At cutoff 11 it misses 25.0% (95% interval 19.2% to 31.6%)")


def test_headline_states_high_undetermined_rate():
    verdict = assess_performance(build_performance(undetermined=780), BOUNDED_REQUEST)
    assert (verdict.status, verdict.blocks_publication) == ("met", False)
    assert verdict.headline.endswith("but 65.0% of people get no result")
    assert "higher limit on the number of items" in verdict.next_step


@pytest.mark.parametrize(("misses", "expected"), [(20, "met"), (40, "unmet")])
def test_min_sensitivity_bounds_missed_outcomes(misses, expected):
    request = build_request(outcome="diagnosis", min_sensitivity=0.9)
    verdict = assess_performance(build_performance(misses, 300), request)
    assert verdict.status == expected
    assert "the limit of 10%" in verdict.summary


@pytest.mark.parametrize(("auc", "is_weak"), [(0.68, True), (0.85, False)])
def test_low_auc_is_reported_as_weak_predictor(auc, is_weak):
    verdict = assess_performance(build_performance(auc=auc), build_request(outcome="diagnosis"))
    assert ("weak predictor" in verdict.summary) == is_weak


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "met"),
        ({"max_items": 2}, "unmet"),
        ({"certainty": 0.9}, "unbounded"),
        ({"mean_items": 3}, "unbounded"),
        ({"outcome": "diagnosis"}, "unbounded"),
        ({"engine": "fixed"}, "met"),
        ({"engine": "fixed", "max_items": 2}, "unmet"),
    ],
)
def test_status_of_fitted_calibration(settings, expected):
    assert assess_calibration(get_cached_calibration(**settings)).status == expected


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, "unverified"), ({"max_items": 2}, "unmet")]
)
def test_unverified_figures_can_block_but_not_pass(settings, expected):
    calibration = get_cached_calibration(**settings).model_copy(update={"provenance": "unverified"})
    verdict = assess_calibration(calibration)
    assert verdict.status == expected
    assert "unverified" in verdict.summary


def test_missing_or_invalid_performance_is_unverified():
    document = get_cached_calibration().model_dump(mode="json")
    for performance in (None, {}, {"items": "x"}, document["performance"] | {"miss_rate": -5}):
        calibration = Calibration.model_validate(document | {"performance": performance})
        assert assess_calibration(calibration).status == "unverified"


@pytest.mark.parametrize("always_ask", [(), ("a",), ("d",)])
def test_fixed_rule_is_blocked_exactly_when_no_answers_give_positive(always_ask):
    values = {"a": [0, 1], "b": [0, 1, 2], "c": [0, 4], "d": [1, 2]}
    instrument = build_numbered_instrument(values)
    patterns = itertools.product(*(range(len(options)) for options in values.values()))
    responses = Responses(instrument, np.array(list(patterns), np.int8))
    for cutoff, max_items in itertools.product(range(2, 10), range(1, 5)):
        request = CalibrationRequest(
            engine="fixed",
            target={"cutoffs": [cutoff]},
            stopping={"max_items": max_items},
            always_ask=always_ask,
        )
        calibration = calibrate_fixed(instrument, request)
        results = simulate(calibration, responses).results
        verdict = assess_calibration(calibration)
        assert verdict.blocks_publication == (not results.positive.any())
        is_always_undetermined = not (results.positive | results.negative).any()
        assert ("nobody" in verdict.headline) == is_always_undetermined
