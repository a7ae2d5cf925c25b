"""Conditions a mixture of factor analysers on the answered items.

In component k, the value of item j is

    x[j] = means[k, j] + deviations[k, j] * (loadings[j] @ f + e[j]),

where the factors f and the unique parts e are uncorrelated and jointly t distributed. The heavy
tails matter: some respondents answer more erratically than others, and a normal model would stop
too early for them. Components share the loadings, so a row needs one matrix inversion in all.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.factor_mixture.schema import MixtureParameters
from askless_engines.core.arrays import Answers, Floats

DEGREES_OF_FREEDOM = 14
# A continuous density overstates the evidence in discrete answers, so it is tempered.
LIKELIHOOD_EXPONENT = 0.65


class Posterior(NamedTuple):
    """The distribution of the component and the factors, given each row's answers."""

    log_weights: Floats
    """Shape (row_count, component_count), up to a constant in each row."""
    factor_means: Floats
    """Shape (row_count, component_count, factor_count)."""
    factor_covariances: Floats
    """Shape (row_count, factor_count, factor_count), before `scales`."""
    scales: Floats
    """Shape (row_count, component_count): the multiplier of every variance in that component."""


class ValueTable:
    """Looks up the number that stands for each answer."""

    def __init__(self, values: list[tuple[float, ...]]) -> None:
        self.is_modelled = np.array([max(each) > min(each) for each in values])
        self._table = np.concatenate(values, dtype=np.float64)
        self._offsets = np.cumsum([0, *map(len, values[:-1])])

    def encode_answers(self, answers: Answers) -> tuple[Floats, Floats]:
        """Return the values, with 0 for a missing one, and 1 or 0 for whether each is observed."""
        observed = ((answers >= 0) & self.is_modelled).astype(np.float64)
        return self._table.take(self._offsets + np.maximum(answers, 0)) * observed, observed


class Mixture:
    """Precomputes tables, so that each sum over items is one matrix product for all rows."""

    def __init__(self, parameters: MixtureParameters) -> None:
        self.parameters = parameters
        _, means, deviations, loadings, unique_variances = parameters
        item_count, factor_count = loadings.shape
        # Values are centred, so that expanding (x - mean)^2 loses no precision.
        self._centres = parameters.weights @ means
        offsets = (means - self._centres).T
        precisions = 1 / (deviations.T**2 * unique_variances[:, None])
        self.scaled_loadings: Floats = deviations.T[:, :, None] * loadings[:, None]
        """Shape (item_count, component_count, factor_count), in the units of the values."""
        slopes = self.scaled_loadings * precisions[:, :, None]
        tables = slopes, -offsets[:, :, None] * slopes
        self._projections = np.concatenate(tables).reshape(2 * item_count, -1)
        self._squares = np.concatenate(
            [-2 * offsets * precisions, offsets**2 * precisions, precisions]
        )
        self._log_deviations = np.log(deviations.T)

        # A symmetric matrix is packed as its upper triangle, which halves the largest products.
        rows, columns = np.triu_indices(factor_count)
        self._packing = rows * factor_count + columns
        unpacking = np.empty((factor_count, factor_count), np.int64)
        unpacking[rows, columns] = unpacking[columns, rows] = np.arange(len(rows))
        self._unpacking = unpacking
        products = loadings[:, rows] * loadings[:, columns]
        self._packed_identity = (rows == columns).astype(np.float64)
        self._packed_precisions = products / unique_variances[:, None]
        self._packed_products = (products * (2 - self._packed_identity)).T

    def compute_posterior(self, values: Floats, observed: Floats) -> Posterior:
        """Condition on `values` where `observed` is 1. Both have shape (row_count, item_count)."""
        centred = (values - self._centres) * observed
        features = np.concatenate([centred, observed, centred**2], axis=1)
        projections = features[:, : len(self._projections)] @ self._projections
        projections = projections.reshape(len(values), *self.scaled_loadings.shape[1:])
        precisions = observed @ self._packed_precisions + self._packed_identity
        covariances = np.linalg.inv(precisions.take(self._unpacking, axis=1))
        factor_means = projections @ covariances
        # The squared Mahalanobis distance of the observed values, by the Woodbury identity.
        distances = features @ self._squares - np.vecdot(projections, factor_means)
        spreads = DEGREES_OF_FREEDOM - 2 + np.maximum(distances, 0)
        degrees = DEGREES_OF_FREEDOM + observed.sum(axis=1, keepdims=True)
        log_likelihoods = -observed @ self._log_deviations - degrees / 2 * np.log(spreads)
        log_weights = np.log(self.parameters.weights) + LIKELIHOOD_EXPONENT * log_likelihoods
        return Posterior(log_weights, factor_means, covariances, spreads / (degrees - 2))

    def compute_item_means(self, posterior: Posterior) -> Floats:
        """Compute each unobserved item's mean, with shape (row_count, component, item)."""
        products = posterior.factor_means.transpose(1, 0, 2) @ self._component_loadings
        products += self.parameters.means[:, None]
        return np.asarray(products.transpose(1, 0, 2))

    def compute_item_variances(self, posterior: Posterior) -> Floats:
        """Compute each unobserved item's standardized variance before `posterior.scales`."""
        covariances = posterior.factor_covariances
        packed = covariances.reshape(len(covariances), -1).take(self._packing, axis=1)
        return np.asarray(packed @ self._packed_products + self.parameters.unique_variances)

    @cached_property
    def _component_loadings(self) -> Floats:
        return np.ascontiguousarray(self.scaled_loadings.transpose(1, 2, 0))


def normalize_log_weights(log_weights: Floats) -> Floats:
    """Return the softmax of each row."""
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
