"""Estimates theta under any unidimensional item response model, and ranks items for it.

The estimate is the posterior mean (EAP) under a standard normal prior, and its standard error is
the posterior SD. The quadrature is the one that PROMIS scoring uses.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np

from askless_engines.core.arrays import Answers, Floats
from askless_engines.core.caching import LastRowCache
from askless_engines.core.estimation import Estimates, ItemRanking
from askless_engines.latent.model import LatentClassArrays
from askless_engines.stats.metrics import Z_95
from askless_engines.stats.mixtures import compute_normal_weights

THETA_NODES = np.linspace(-4, 4, 81)
THETA_WEIGHTS = compute_normal_weights(THETA_NODES)

ThetaSelection = Literal["posterior_variance", "fisher", "posterior_weighted_information"]
# Maps theta to P(option | theta), of shape (item_count, theta_count, max_option_count).
ResponseFunction = Callable[[Floats], Floats]

_NODE_POWERS = np.column_stack([THETA_NODES, THETA_NODES**2])
# Fisher information between nodes is interpolated on this grid, to a relative error near 1e-4.
_INFORMATION_GRID = np.linspace(THETA_NODES[0], THETA_NODES[-1], 801)
_INFORMATION_STEP = _INFORMATION_GRID[1] - _INFORMATION_GRID[0]
_DERIVATIVE_STEP = 1e-5
_MIN_PROBABILITY = 1e-12


class ThetaEstimator:
    """Implements `Estimator` for theta."""

    def __init__(self, compute_probabilities: ResponseFunction, selection: ThetaSelection) -> None:
        self._compute_probabilities, self._selection = compute_probabilities, selection
        self._classes = LatentClassArrays(THETA_WEIGHTS, compute_probabilities(THETA_NODES))
        self._get_posterior = LastRowCache(self._compute_posterior)

    def estimate(self, answers: Answers) -> Estimates:
        """Compute the EAP estimate, with an interval of 1.96 standard errors on each side."""
        _, means, variances = self._get_posterior(answers)
        deviations = np.sqrt(variances)
        margins = Z_95 * deviations
        return Estimates(means, deviations, means - margins, means + margins)

    def rank_items(self, answers: Answers) -> ItemRanking:
        """Compute each item's exact variance reduction, and its utility under the selection."""
        posterior, means, variances = self._get_posterior(answers)
        covariances = (
            posterior * (THETA_NODES - means[:, None])
        ) @ self._classes.flat_probabilities
        reductions = self._classes.compute_variance_reductions(posterior, covariances)
        return ItemRanking(variances, reductions, self._compute_utilities(posterior, means))

    def _compute_posterior(self, answers: Answers) -> tuple[Floats, Floats, Floats]:
        """Compute the posterior on the nodes, and the mean and the variance of theta."""
        posterior = self._classes.compute_posterior(answers)
        means, mean_squares = (posterior @ _NODE_POWERS).T
        return posterior, means, np.maximum(mean_squares - means * means, 0.0)

    def _compute_utilities(self, posterior: Floats, means: Floats) -> Floats | None:
        if self._selection == "posterior_weighted_information":
            return posterior @ self._node_information
        if self._selection == "fisher":
            positions = (means - _INFORMATION_GRID[0]) / _INFORMATION_STEP
            indices = np.minimum(positions.astype(int), len(_INFORMATION_GRID) - 2)
            below = self._grid_information.take(indices, axis=0)
            above = self._grid_information[1:].take(indices, axis=0)
            return np.asarray(below + (positions - indices)[:, None] * (above - below))
        return None

    @cached_property
    def _node_information(self) -> Floats:
        return compute_information(self._compute_probabilities, THETA_NODES)

    @cached_property
    def _grid_information(self) -> Floats:
        # In parts, to bound the temporary arrays of a large bank.
        parts = np.array_split(_INFORMATION_GRID, 10)
        return np.concatenate(
            [compute_information(self._compute_probabilities, part) for part in parts]
        )


def compute_information(compute_probabilities: ResponseFunction, theta: Floats) -> Floats:
    """Compute Fisher information, the sum over options of P'(theta)^2 / P(theta).

    Returns:
        Array of shape (theta_count, item_count).
    """
    above = compute_probabilities(theta + _DERIVATIVE_STEP)
    below = compute_probabilities(theta - _DERIVATIVE_STEP)
    derivatives = (above - below) / (2 * _DERIVATIVE_STEP)
    probabilities = np.maximum((above + below) / 2, _MIN_PROBABILITY)
    return np.ascontiguousarray((derivatives**2 / probabilities).sum(axis=2).T)
