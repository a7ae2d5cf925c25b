"""The sequential test of an error rate, against a reference and by seeded simulation."""

from math import prod

import numpy as np
import pytest

from askless.monitoring.sequential_test import find_excess_start
from scripts.flag_figures import LEVEL, count_patients_until_flag, has_interval_above_bound


def compute_evidence_terms(is_error, bound):
    """Return each start's weighted likelihood ratio, by multiplying the probabilities."""
    odds = [ratio * bound / (1 - bound) for ratio in (1.5, 2, 4, 8, 32)]
    rates = [each / (1 + each) for each in odds]
    return [
        (0.5 / 25_000 if start else 0.5)
        * np.mean(
            [
                prod(rate / bound if error else (1 - rate) / (1 - bound) for error in suffix)
                for rate in rates
            ]
        )
        for start, suffix in ((start, is_error[start:]) for start in range(len(is_error)))
    ]


def simulate_runs(rates, run_count):
    return np.random.default_rng(0).random((run_count, len(rates))) < rates


def test_result_equals_the_reference():
    rng, starts = np.random.default_rng(0), []
    for _ in range(60):
        bound = rng.choice([0.005, 0.02, 0.2])
        is_error = rng.random(60) < np.repeat(rng.choice([0, 0.05, 0.6], 2), [45, 15])
        terms = compute_evidence_terms(is_error.tolist(), bound)
        starts.append(int(np.argmax(terms)) if sum(terms) >= 1 / LEVEL else None)
        assert find_excess_start(is_error, bound, LEVEL) == starts[-1]
    assert {None, 0} < set(starts)


def test_false_flag_rate_holds_under_a_check_after_every_patient():
    runs = simulate_runs([0.02] * 1000, 300)
    assert np.mean([count_patients_until_flag(run, 0.02) is not None for run in runs]) <= LEVEL
    assert np.mean([has_interval_above_bound(run, 0.02) for run in runs]) > 2 * LEVEL


@pytest.mark.parametrize("earlier_count", [0, 1000])
def test_fivefold_rate_is_flagged_even_after_a_long_good_period(earlier_count):
    runs = simulate_runs([0.01] * earlier_count + [0.1] * 400, 50)
    counts = [count_patients_until_flag(run, 0.02) or 0 for run in runs]
    assert np.mean(np.array(counts) > earlier_count) >= 0.9


def test_any_error_exceeds_a_bound_of_zero():
    assert find_excess_start(np.arange(1000) == 3, 0, LEVEL) == 0
    assert find_excess_start(np.zeros(1000, bool), 0, LEVEL) is None
    assert find_excess_start(np.zeros(0, bool), 0.02, LEVEL) is None


def test_truncated_sequence_gives_its_first_outcome_no_extra_weight():
    is_error = np.ones(3, bool)
    assert find_excess_start(is_error, 0.02, LEVEL) == 0
    assert find_excess_start(is_error, 0.02, LEVEL, is_truncated=True) is None
