"""The posterior distribution of the full sum score under a latent class model.

Its mean and variance are always exact. Within a class, the unanswered items' sum is a convolution,
which the discrete Fourier transform turns into a product. That gives exact quantiles, unless it
would slow a step. Each class's sum is then taken as normal, which suits long instruments.
"""

from functools import cached_property

import numpy as np

from askless_engines.builtin.lscat.characteristic import compute_log_factors
from askless_engines.core.arrays import DECLINED, Answers, Floats, Ints
from askless_engines.core.caching import LastRowCache
from askless_engines.core.estimation import TAIL_PROBABILITY, Estimates, ItemRanking
from askless_engines.data.scoring import Scoring
from askless_engines.latent.model import LatentClassArrays, flatten_options
from askless_engines.stats.mixtures import compute_mixture_moments, summarize_normal_mixture

# Limits the multiplications of the transform and its inverse for one row.
_MAX_EXACT_OPERATIONS = 200_000
_MAX_BLOCK_CELLS = 2**17
# A value is in the interval unless the probability beyond it is within the tail, up to rounding.
_QUANTILE_LEVELS = np.reshape([TAIL_PROBABILITY + 1e-9, 1 - TAIL_PROBABILITY - 1e-9], (2, 1, 1))


class SumEstimator:
    """Implements `Estimator` for the sum score."""

    def __init__(
        self,
        classes: LatentClassArrays,
        scoring: Scoring,
        get_posterior: LastRowCache[Floats] | None = None,
    ) -> None:
        """`get_posterior` is a cache of `classes.compute_posterior`, to share with a model."""
        self._classes = classes
        self._get_posterior = get_posterior or LastRowCache(classes.compute_posterior)
        # Each item's row starts with its minimum, once for each negative answer code.
        terms = np.hstack([scoring.min_scores[:, None].repeat(-DECLINED, axis=1), scoring.scores])
        self._total_terms = terms.ravel()
        self._item_offsets = np.arange(len(terms)) * terms.shape[1] - DECLINED
        # Scores are measured from each item's minimum. The rest is in `_compute_totals`.
        self._scores = np.maximum(scoring.scores - scoring.min_scores[:, None], 0).astype(float)
        probabilities = classes.probabilities
        self._item_means = (probabilities * self._scores[:, None]).sum(axis=2)
        deviations = self._scores[:, None] - self._item_means[..., None]
        self._item_variances = (probabilities * deviations**2).sum(axis=2)
        self._weighted_deviations = flatten_options(probabilities * deviations)
        self._value_count = int((scoring.max_scores - scoring.min_scores).sum()) + 1
        self._term_count = len(classes.weights) * (self._value_count // 2 + 1)

    def estimate(self, answers: Answers) -> Estimates:
        """Compute the mean, SD and central 95% interval of the full sum."""
        posterior, is_open = self._get_posterior(answers), (answers < 0).astype(float)
        totals = self._compute_totals(answers)
        class_means = totals[:, None] + is_open @ self._item_means
        class_variances = is_open @ self._item_variances
        if self._term_count * len(self._scores) + self._value_count**2 > _MAX_EXACT_OPERATIONS:
            return summarize_normal_mixture(posterior, class_means, class_variances)
        means, variances = compute_mixture_moments(posterior, class_means, class_variances)
        quantiles = np.empty((2, len(answers)))
        block_size = max(_MAX_BLOCK_CELLS // self._term_count, 1)
        for start in range(0, len(answers), block_size):
            rows = slice(start, start + block_size)
            quantiles[:, rows] = self._find_quantiles(posterior[rows], is_open[rows])
        return Estimates(means, np.sqrt(variances), totals + quantiles[0], totals + quantiles[1])

    def rank_items(self, answers: Answers) -> ItemRanking:
        """Compute each item's exact variance reduction.

        An answer is informative about the class, and replaces the item's mean in that class.
        """
        posterior, is_open = self._get_posterior(answers), (answers < 0).astype(float)
        class_means = is_open @ self._item_means
        means, variances = compute_mixture_moments(
            posterior, class_means, is_open @ self._item_variances
        )
        covariances = (
            posterior * (class_means - means[:, None])
        ) @ self._classes.flat_probabilities
        covariances += posterior @ self._weighted_deviations
        reductions = self._classes.compute_variance_reductions(posterior, covariances)
        return ItemRanking(variances, reductions)

    def _compute_totals(self, answers: Answers) -> Ints:
        """Compute `Scoring.compute_totals` with one look-up, which is faster for a single row."""
        return np.asarray(self._total_terms.take(answers + self._item_offsets).sum(axis=1))

    def _find_quantiles(self, posterior: Floats, is_open: Floats) -> Floats:
        """Return both quantiles of the unanswered items' sum, shape (2, row_count)."""
        phi = np.exp((is_open @ self._log_factors).view(complex)).reshape(*posterior.shape, -1)
        cdf = (posterior[:, None] @ phi.view(float))[:, 0] @ self._inverse_transform
        return np.asarray((cdf < _QUANTILE_LEVELS).sum(axis=2))

    @cached_property
    def _inverse_transform(self) -> Floats:
        """The matrix that maps a transform, as (real, imaginary) pairs, to its CDF."""
        unit_transforms = np.eye(2 * (self._value_count // 2 + 1)).view(complex)
        return np.fft.irfft(unit_transforms, self._value_count).cumsum(axis=1)

    @cached_property
    def _log_factors(self) -> Floats:
        """The log transform of each item, as (real, imaginary) pairs by class and frequency."""
        frequencies = -2 * np.pi * np.fft.rfftfreq(self._value_count)
        factors = compute_log_factors(self._classes.probabilities, self._scores, frequencies)
        by_item = np.ascontiguousarray(factors[:, :-1].transpose(1, 0, 2))
        return by_item.reshape(len(self._scores), -1).view(float)
