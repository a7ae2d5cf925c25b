"""The estimators of the sum and of theta, against enumeration of every answer pattern."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

from askless_engines import DECLINED, UNASKED
from askless_engines.builtin.lscat import estimation
from askless_engines.builtin.lscat.estimation import SumEstimator
from askless_engines.data.scoring import Scoring
from askless_engines.latent.model import LatentClasses
from askless_engines.latent.theta import THETA_NODES, THETA_WEIGHTS, ThetaEstimator
from askless_engines.stats.mixtures import summarize_normal_mixture
from tests.engines.factories import INSTRUMENT
from tests.reference import build_numbered_instrument

SCORING = Scoring.from_instrument(INSTRUMENT)
PATTERNS = np.array(list(product(*map(range, SCORING.option_counts))), np.int8)
SLOPES, DIFFICULTIES = np.array([2.5, 1.2, 1.8, 0.7]), np.array([-1.0, 0.2, 1.1, 0.0])


def compute_two_parameter_probabilities(theta):
    endorsed = 1 / (1 + np.exp(-SLOPES[:, None] * (theta - DIFFICULTIES[:, None])))
    return np.stack([1 - endorsed, endorsed], axis=2)


def generate_classes(rng, option_counts, class_count=3):
    tables = [rng.dirichlet(np.ones(count), class_count) for count in option_counts]
    return LatentClasses.from_arrays(rng.dirichlet(np.ones(class_count)), tables).arrays


def compute_variance(values, weights):
    return np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)


@pytest.mark.parametrize("seed", range(8))
def test_sum_estimator_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    classes = generate_classes(rng, SCORING.option_counts)
    state = np.where(rng.random(8) < seed / 7, rng.choice(PATTERNS), np.int8(UNASKED))
    patterns = PATTERNS[((state == PATTERNS) | (state < 0)).all(axis=1)]
    weights = classes.probabilities[np.arange(8), :, patterns].prod(axis=1) @ classes.weights
    weights, totals = weights / weights.sum(), SCORING.compute_totals(patterns)
    cdf = np.bincount(totals, weights).cumsum()
    variance = compute_variance(totals, weights)

    estimator = SumEstimator(classes, SCORING)
    expected = [weights @ totals, variance**0.5, *cdf.searchsorted([0.025, 0.975])]
    assert np.ravel(estimator.estimate(state[None])) == pytest.approx(expected, abs=1e-6)
    ranking = estimator.rank_items(state[None])
    assert ranking.variances[0] == pytest.approx(variance, abs=1e-9)
    for index in np.flatnonzero(state < 0):
        groups = [patterns[:, index] == option for option in range(SCORING.option_counts[index])]
        remaining = sum(
            weights[rows].sum() * compute_variance(totals[rows], weights[rows]) for rows in groups
        )
        assert ranking.variance_reductions[0, index] == pytest.approx(variance - remaining)


def test_normal_approximation_is_within_one_point(monkeypatch):
    rng = np.random.default_rng(0)
    instrument = build_numbered_instrument({f"q{n}": range(1, 6) for n in range(60)})
    estimator = SumEstimator(generate_classes(rng, [5] * 60), Scoring.from_instrument(instrument))
    is_asked = rng.random((200, 60)) < rng.random((200, 1)) * 0.9
    states = np.where(is_asked, rng.integers(5, size=(200, 60)), UNASKED).astype(np.int8)
    exact = np.array(estimator.estimate(states))
    monkeypatch.setattr(estimation, "_MAX_EXACT_OPERATIONS", 0)
    approximate = np.array(estimator.estimate(states))
    assert approximate[:2] == pytest.approx(exact[:2])
    assert 0 < np.abs(approximate[2:] - exact[2:]).max() < 1


def test_normal_mixture_quantiles_match_root_finding():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(4, 0.5), 30)
    means, deviations = rng.normal(50, 10, (30, 4)), rng.uniform(2, 8, (30, 4))
    estimates = summarize_normal_mixture(weights, means, deviations**2)
    for row, (level, actual) in product(
        range(30), [(0.025, estimates.lows), (0.975, estimates.highs)]
    ):

        def compute_excess(value, row=row, level=level):
            return weights[row] @ stats.norm.cdf(value, means[row], deviations[row]) - level

        expected = optimize.brentq(compute_excess, -100, 200)
        assert actual[row] == pytest.approx(expected, abs=0.02 * estimates.standard_deviations[row])


def test_normal_mixture_without_variance_is_a_point():
    estimates = summarize_normal_mixture(
        np.full((1, 2), 0.5), np.full((1, 2), 7.0), np.zeros((1, 2))
    )
    assert np.ravel(estimates).tolist() == [7, 0, 7, 7]


def test_theta_estimator_matches_closed_forms():
    state = np.array([[1, DECLINED, UNASKED, UNASKED]], np.int8)
    probabilities = compute_two_parameter_probabilities(THETA_NODES)
    posterior = THETA_WEIGHTS * probabilities[0, :, 1]
    posterior /= posterior.sum()
    theta, variance = posterior @ THETA_NODES, compute_variance(THETA_NODES, posterior)
    joint = posterior[:, None] * probabilities
    expected_utilities = {
        "fisher": SLOPES**2 * compute_two_parameter_probabilities(np.array([theta]))[:, 0].prod(1),
        "posterior_weighted_information": SLOPES**2 * (probabilities.prod(axis=2) @ posterior),
        "posterior_variance": [
            variance - sum(each.sum() * compute_variance(THETA_NODES, each) for each in table.T)
            for table in joint
        ],
    }
    for selection, expected in expected_utilities.items():
        estimator = ThetaEstimator(compute_two_parameter_probabilities, selection)
        assert estimator.rank_items(state).get_utilities()[0] == pytest.approx(expected, rel=2e-4)
    error = variance**0.5
    expected = [theta, error, theta - 1.959964 * error, theta + 1.959964 * error]
    assert np.ravel(estimator.estimate(state)) == pytest.approx(expected)
