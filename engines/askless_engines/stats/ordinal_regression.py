"""Proportional odds regression: P(y >= k | x) = logistic(x . coefficients + intercept_k)."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from askless_engines.core.arrays import Floats, Ints

_MAX_ITERATIONS = 50
_MAX_STEP_HALVINGS = 30
_TOLERANCE = 1e-7
# Keeps the Newton step defined under separation, where the likelihood has a supremum only.
_RIDGE = 1e-8


class OrdinalFit(NamedTuple):
    coefficients: Floats
    intercepts: Floats
    log_likelihood: float

    def compute_expected_values(self, predictors: Floats, values: Floats) -> Floats:
        """Compute each row's expectation of `values`, which has one entry for each category."""
        cumulative = expit((predictors @ self.coefficients)[:, None] + self.intercepts)
        return np.asarray(values[0] + cumulative @ np.diff(values))


def fit_intercepts(categories: Ints) -> OrdinalFit:
    """Fit the model without predictors. Every category from 0 to the highest must occur."""
    counts = np.bincount(categories)
    below = counts.cumsum()[:-1]
    log_likelihood = float(counts @ np.log(counts / len(categories)))
    return OrdinalFit(np.zeros(0), np.log((len(categories) - below) / below), log_likelihood)


def fit_ordinal(predictors: Floats, categories: Ints, nested: OrdinalFit) -> OrdinalFit:
    """Maximize the likelihood by Newton's method with step halving.

    Args:
        predictors: Array of shape (row_count, predictor_count), with no constant column.
        categories: Each row's zero-based category.
        nested: The fit to the leading columns of `predictors`, which is the starting point.
    """
    likelihood, predictor_count = _Likelihood(predictors, categories), predictors.shape[1]
    padding = np.zeros(predictor_count - len(nested.coefficients))
    parameters = np.concatenate([nested.coefficients, padding, nested.intercepts])
    value = nested.log_likelihood
    for _ in range(_MAX_ITERATIONS):
        step = likelihood.compute_newton_step(parameters)
        for _ in range(_MAX_STEP_HALVINGS):
            if (new_value := likelihood.evaluate(parameters + step)) >= value - _TOLERANCE:
                break
            step /= 2
        if new_value < value + _TOLERANCE:
            break
        parameters, value = parameters + step, new_value
    return OrdinalFit(parameters[:predictor_count], parameters[predictor_count:], value)


class _Likelihood:
    """The sum over rows of log(P(y >= k) - P(y >= k + 1)), where k is the row's category."""

    def __init__(self, predictors: Floats, categories: Ints) -> None:
        max_category = categories.max()
        indicators = np.eye(max_category + 1)[categories]
        self._upper_design = np.hstack([predictors, indicators[:, 1:]])
        self._lower_design = np.hstack([predictors, indicators[:, :-1]])
        self._upper_offsets = np.where(categories == 0, np.inf, 0)
        self._lower_offsets = np.where(categories == max_category, -np.inf, 0)

    def evaluate(self, parameters: Floats) -> float:
        """Return the log-likelihood, which is minus infinity if the intercepts are disordered."""
        upper, lower = self._compute_cumulative(parameters)
        return float(np.log(upper - lower).sum()) if (upper > lower).all() else -np.inf

    def compute_newton_step(self, parameters: Floats) -> Floats:
        upper, lower = self._compute_cumulative(parameters)
        scores = np.zeros_like(self._upper_design)
        information = _RIDGE * np.eye(len(parameters))
        for sign, cumulative, design in (
            (1, upper, self._upper_design),
            (-1, lower, self._lower_design),
        ):
            derivatives = sign * cumulative * (1 - cumulative) / (upper - lower)
            scores += derivatives[:, None] * design
            information -= (design.T * (derivatives * (1 - 2 * cumulative))) @ design
        return np.asarray(np.linalg.solve(information + scores.T @ scores, scores.sum(axis=0)))

    def _compute_cumulative(self, parameters: Floats) -> tuple[Floats, Floats]:
        upper = expit(self._upper_design @ parameters + self._upper_offsets)
        return upper, expit(self._lower_design @ parameters + self._lower_offsets)
