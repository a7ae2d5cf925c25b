"""Predicts cutoffs and outcomes, estimates the sum, and selects items, from a factor mixture."""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.factor_mixture.posterior import (
    Mixture,
    Posterior,
    ValueTable,
    normalize_log_weights,
)
from askless_engines.builtin.factor_mixture.report import describe_mixture
from askless_engines.builtin.factor_mixture.schema import StoredMixture
from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.contract import Prediction, select_best_items
from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints, map_row_blocks
from askless_engines.core.caching import LastRowCache
from askless_engines.core.estimation import EstimateMetric, Estimates, Estimator, ItemRanking
from askless_engines.data.instrument import Instrument
from askless_engines.data.scoring import Scoring
from askless_engines.report import Report
from askless_engines.stats.mixtures import compute_mixture_moments, summarize_normal_mixture

# Larger batches have temporary arrays that exceed the CPU cache.
_BATCH_CELLS = 2**16
_MIN_VARIANCE = 1e-12
# In squared steps of the score. A sum of a few rare answers has a heavier tail than a normal one.
_ADDED_VARIANCE = 0.25

_compute_erfc = np.frompyfunc(erfc, 1, 1)


class _Total(NamedTuple):
    """The quantity to predict, by row and component: the sum score, or the risk score."""

    posterior: Posterior
    weights: Floats
    means: Floats
    variances: Floats
    factor_covariances: Floats
    """Its covariance with each factor, before `posterior.scales`."""


class FactorMixtureModel:
    """Implements `EstimatingModel`, and is its own `Estimator` of the sum.

    Within a component, the sum of the unanswered items is approximated by a normal distribution.
    """

    def __init__(self, stored: StoredMixture, instrument: Instrument, target: Target) -> None:
        """Raise `ValueError` unless `stored` matches `instrument` and `target`."""
        scoring = Scoring.from_instrument(instrument)
        _validate_stored_mixture(stored, scoring, target)
        self._stored, self._instrument = stored, instrument
        self._values = ValueTable([item.values for item in stored.items])
        parameters = stored.to_parameters()
        self._mixture = Mixture(parameters)
        if stored.risk is None:
            self._slopes, self._intercept = _express_sum_score(stored, scoring)
        else:
            self._slopes, self._intercept = np.array(stored.risk.slopes), stored.risk.intercept
        self._is_selectable = self._slopes != 0
        step = _compute_score_step(scoring)
        # Each boundary is midway between the possible sums on either side of its cutoff.
        step_counts = np.ceil((np.array(target.cutoffs) - scoring.min_scores.sum()) / step)
        self._boundaries = scoring.min_scores.sum() + step * (step_counts - 0.5)
        self._added_variance = _ADDED_VARIANCE * step**2
        self._variances = parameters.deviations**2
        self._unique_covariances = self._variances * parameters.unique_variances * self._slopes
        self._loadings = self._mixture.scaled_loadings.reshape(len(stored.items), -1)
        self._batch_size = 1 + _BATCH_CELLS // parameters.means.size
        self._get_total = LastRowCache(self._compute_total)

    def predict(self, answers: Answers) -> Prediction:
        """Return the unasked item that is most correlated with the total, and the probabilities."""
        return Prediction(*map_row_blocks(self._predict_batch, self._batch_size, answers))

    def describe(self, rule: Rule) -> Report:
        """Report the components, and the items that the factors link."""
        return describe_mixture(self._stored, self._instrument, self._slopes, self._intercept)

    def create_estimator(self, metric: EstimateMetric) -> Estimator:
        """Return an estimator of the sum score, also when the target is an outcome."""
        if self._stored.risk is None:
            return self
        stored = self._stored.model_copy(update={"risk": None})
        return FactorMixtureModel(stored, self._instrument, Target.model_construct())

    def estimate(self, answers: Answers) -> Estimates:
        """Summarize the distribution of the sum score."""
        return Estimates(*map_row_blocks(self._estimate_batch, self._batch_size, answers))

    def rank_items(self, answers: Answers) -> ItemRanking:
        """Compute how much of the sum's variance a linear regression on each item explains."""
        return ItemRanking(*map_row_blocks(self._rank_batch, self._batch_size, answers))

    def _predict_batch(self, answers: Answers) -> tuple[Ints, Floats]:
        total = self._get_total(answers)
        if self._stored.risk is not None:
            probabilities, weights = _compute_risks(total), total.weights
        else:
            probabilities, weights = self._compute_tails(total)
        variances, reductions = self._compute_variance_reductions(total, weights)
        utilities = reductions / (variances[:, None] + _MIN_VARIANCE)
        items = select_best_items(utilities, (answers == UNASKED) & self._is_selectable)
        return items, np.minimum(probabilities, 1.0)

    def _estimate_batch(self, answers: Answers) -> Estimates:
        total = self._get_total(answers)
        return summarize_normal_mixture(total.weights, total.means, total.variances)

    def _rank_batch(self, answers: Answers) -> tuple[Floats, Floats]:
        total = self._get_total(answers)
        return self._compute_variance_reductions(total, total.weights)

    def _compute_total(self, answers: Answers) -> _Total:
        values, observed = self._values.encode_answers(answers)
        posterior = self._mixture.compute_posterior(values, observed)
        slopes = (1 - observed) * self._slopes
        loadings = (slopes @ self._loadings).reshape(posterior.factor_means.shape)
        covariances = loadings @ posterior.factor_covariances
        means = slopes @ self._mixture.parameters.means.T
        means += np.vecdot(loadings, posterior.factor_means)
        means += (values @ self._slopes + self._intercept)[:, None]
        variances = np.vecdot(covariances, loadings) + slopes @ self._unique_covariances.T
        weights = normalize_log_weights(posterior.log_weights)
        return _Total(posterior, weights, means, variances * posterior.scales, covariances)

    def _compute_tails(self, total: _Total) -> tuple[Floats, Floats]:
        """Return the probability of each cutoff, and the component weights to select items by.

        Those weights average the posterior with the posterior given a sum at a cutoff. The first
        alone ignores where the decision is made, and the second is erratic far from a cutoff.
        """
        deviations = np.sqrt(total.variances + self._added_variance)[:, None]
        z_values = (self._boundaries[:, None] - total.means[:, None]) / deviations
        tails = np.asarray(_compute_erfc(z_values / sqrt(2)), np.float64) / 2
        log_densities = total.posterior.log_weights[:, None] - z_values**2 / 2 - np.log(deviations)
        boundary_weights = normalize_log_weights(log_densities.reshape(len(tails), -1))
        weights = (total.weights + boundary_weights.reshape(tails.shape).sum(axis=1)) / 2
        return np.vecdot(tails, total.weights[:, None]), weights

    def _compute_variance_reductions(self, total: _Total, weights: Floats) -> tuple[Floats, Floats]:
        """Compute Var(total), and Cov(total, item)^2 / Var(item), under component `weights`."""
        posterior, mixture = total.posterior, self._mixture
        mean, variance = compute_mixture_moments(weights, total.means, total.variances)
        scaled_weights = weights * posterior.scales
        item_means = mixture.compute_item_means(posterior)
        item_means -= weights[:, None] @ item_means
        covariances = ((weights * (total.means - mean[:, None]))[:, None] @ item_means)[:, 0]
        factor_terms = scaled_weights[:, :, None] * total.factor_covariances
        covariances += factor_terms.reshape(len(weights), -1) @ self._loadings.T
        covariances += scaled_weights @ self._unique_covariances
        item_variances = (weights[:, None] @ np.square(item_means, out=item_means))[:, 0]
        within = mixture.compute_item_variances(posterior) * (scaled_weights @ self._variances)
        return variance, covariances**2 / (item_variances + within)


def _validate_stored_mixture(stored: StoredMixture, scoring: Scoring, target: Target) -> None:
    scoring.check_option_counts([len(item.values) for item in stored.items])
    if (stored.risk is None) != (target.outcome is None):
        raise ValueError("the model must have a `risk` if, and only if, the target is an outcome")


def _compute_risks(total: _Total) -> Floats:
    """Average the logistic function over the risk score, by the probit approximation."""
    log_odds = total.means / np.sqrt(1 + np.pi / 8 * total.variances)
    return np.asarray(np.vecdot(total.weights, (1 + np.tanh(log_odds / 2)) / 2)[:, None])


def _express_sum_score(stored: StoredMixture, scoring: Scoring) -> tuple[Floats, float]:
    """Return the slopes and the intercept that turn the items' values into the sum score.

    One model serves several scores, which may weight or reverse an item differently.
    """
    slopes, intercept = np.zeros(len(stored.items)), 0.0
    for index, item in enumerate(stored.items):
        values, scores = np.array(item.values), scoring.scores[index, : len(item.values)]
        low, high = values.argmin(), values.argmax()
        slopes[index] = (scores[high] - scores[low]) / (values[high] - values[low] or 1)
        if np.abs(scores[low] + slopes[index] * (values - values[low]) - scores).max() > 1e-6:
            raise ValueError(
                f"the scores {scores.tolist()} of item {index} must be a linear function of the "
                f"model's `values`, got {list(item.values)}"
            )
        intercept += scores[low] - slopes[index] * values[low]
    return slopes, intercept


def _compute_score_step(scoring: Scoring) -> int:
    """Return the greatest common divisor of the differences between possible sums."""
    is_option = np.arange(scoring.scores.shape[1]) < scoring.option_counts[:, None]
    return int(np.gcd.reduce((scoring.scores - scoring.min_scores[:, None])[is_option])) or 1
