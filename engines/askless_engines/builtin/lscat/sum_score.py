"""The exact probability that the sum score reaches a cutoff, without enumerating patterns.

Within a class the score is a sum of independent items, so its characteristic function phi is the
product of theirs. For any set of unanswered items, log phi is one matrix product. For an integer
score T within an even period N of the boundary b = cutoff - 1/2,

    P(T > b) = 1/2 + (E[T] - b) / N + sum over w = 2 pi/N, 4 pi/N, ..., pi of
               Im[phi(w) exp(-i w b)] / (N sin(w / 2)),

with the last term halved, because that sine series equals a sawtooth wave at every half-integer.

A sum of many items concentrates near its mean. A class whose mean is far from the cutoff therefore
needs no inversion, and for the others N need only cover the scores that are not negligible. A
period of N / stride takes every stride-th frequency.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from askless_engines.builtin.lscat.characteristic import (
    EXPONENT_LEVELS,
    MAX_TABLE_CELLS,
    MIN_AMPLITUDE,
    NEGLIGIBLE_EXPONENT,
    SeriesTables,
)
from askless_engines.core.arrays import Answers, Floats, Ints
from askless_engines.core.trigonometry import compute_sines
from askless_engines.data.scoring import Scoring

# The negative answer codes, `DECLINED` and `UNASKED`.
_BLANK_CODE_COUNT = 2
# Each divides the last, and the frequency count is a multiple of that.
_STRIDES = np.array([1, 2, 3, 4, 6, 12])
# For each upper limit from 0: the largest stride within it, or 1.
_LARGEST_STRIDES = _STRIDES[_STRIDES[1:].searchsorted(np.arange(_STRIDES[-1] + 1), side="right")]
# Multiples of the tilt at which the Chernoff bound is at least as tight as Hoeffding's.
_TILT_FACTORS = np.array([1.0, 2.2, 5.0])
# The temporary arrays of this many terms stay in the CPU cache.
_BLOCK_TERMS = 2**13


def compute_max_classes(scoring: Scoring) -> int:
    """Return the largest class count within the memory limit: at least 10 for any instrument."""
    score_ranges = scoring.max_scores - scoring.min_scores
    radius = min(score_ranges.sum() / 2, _compute_hoeffding_radius(score_ranges))
    return MAX_TABLE_CELLS // (len(score_ranges) * (int(radius) + 1))


def count_full_range_frequencies(scoring: Scoring, cutoffs: tuple[int, ...]) -> int:
    """Return N / 2 for an N such that every possible score is within N of every cutoff."""
    range_below = cutoffs[-1] - scoring.min_scores.sum() - 1
    range_above = scoring.max_scores.sum() - cutoffs[0]
    return int(max(range_below, range_above) // 2) + 1


class SumScoreMoments(NamedTuple):
    """The moments of the sum score in each class, given the answers so far."""

    gaps: Floats  # cutoff - 1/2 - mean, shape (row_count, cutoff_count, class_count).
    variances: Floats  # Shape (row_count, 1, class_count).


class _Series(NamedTuple):
    """The sine series to sum, one in each element, sorted by class and stride."""

    input_indices: Ints  # cutoff_index * row_count + row
    classes: Ints
    strides: Ints
    exponents: NDArray[np.float32]  # Terms below exp(-exponent) are negligible.


class SumScoreEncoder:
    """Encodes answers so that the means, the variances and log phi are linear in them.

    Scores are measured from each item's minimum, which keeps phases small and therefore precise.

    Attributes:
        scores: The score of each option, shape (item_count, max_option_count).
        boundaries: Each cutoff minus 1/2, shape (cutoff_count,).
    """

    def __init__(self, scoring: Scoring, cutoffs: tuple[int, ...]) -> None:
        self.scores = np.maximum(scoring.scores - scoring.min_scores[:, None], 0).astype(float)
        self.boundaries = np.array(cutoffs) - scoring.min_scores.sum() - 0.5
        # Zeros before each item's scores let the negative codes index a score of 0.
        padded_scores = np.pad(self.scores, ((0, 0), (_BLANK_CODE_COUNT, 0)))
        self._flat_scores = padded_scores.ravel()
        item_count, item_stride = padded_scores.shape
        self._item_offsets = np.arange(item_count) * item_stride + _BLANK_CODE_COUNT
        self._ones = np.ones(item_count)

    def encode_states(self, answers: Answers) -> Floats:
        """Return an indicator for each unanswered item, followed by the observed score.

        The shape is (row_count, item_count + 1). The last column counts as an item that scores 1.
        """
        states = np.empty((len(answers), len(self.scores) + 1))
        states[:, :-1] = answers < 0
        states[:, -1] = self._flat_scores.take(answers + self._item_offsets) @ self._ones
        return states


class SumScoreDistribution(SumScoreEncoder):
    """The distribution of the sum score within each class of a latent class model.

    Attributes:
        deviations: Each option's score minus the item's mean in each class, shape
            (item_count, class_count, max_option_count).
    """

    def __init__(self, probabilities: Floats, scoring: Scoring, cutoffs: tuple[int, ...]) -> None:
        """Precompute the moments and characteristic functions of the items.

        Args:
            probabilities: Array of shape (item_count, class_count, max_option_count).
            scoring: The scores of the same items.
            cutoffs: The cutoffs, in increasing order.
        """
        super().__init__(scoring, cutoffs)
        means = (probabilities * self.scores[:, None]).sum(axis=2)
        self.deviations = self.scores[:, None] - means[..., None]
        variances = (probabilities * self.deviations**2).sum(axis=2)
        self._item_moments = np.pad(np.hstack([means, variances]), ((0, 1), (0, 0)))
        self._item_moments[-1, : means.shape[1]] = 1
        self._chernoff_bounds = _ChernoffBounds(probabilities, self.scores)

        frequency_count = min(
            count_full_range_frequencies(scoring, cutoffs), self._chernoff_bounds.max_width // 2 + 1
        )
        frequency_count += -frequency_count % _STRIDES[-1]
        self._period = 2 * frequency_count
        self._tables = SeriesTables(probabilities, self.scores, self._period)

    def compute_moments(self, states: Floats) -> SumScoreMoments:
        """Compute the moments in each class for the output of `encode_states`."""
        moments = (states @ self._item_moments).reshape(len(states), 2, -1)
        return SumScoreMoments(self.boundaries[:, None] - moments[:, :1], moments[:, 1:])

    def compute_tails(
        self, states: Floats, posterior: Floats | None = None, gaps: Floats | None = None
    ) -> Floats:
        """Compute P(score >= cutoff | class, answers).

        Args:
            states: The output of `encode_states`.
            posterior: P(class | answers). If given, each class is only as precise as its weight
                requires, which is faster.
            gaps: Those of `compute_moments`, if they are already computed.

        Returns:
            Array of shape (row_count, cutoff_count, class_count).
        """
        gaps = self.compute_moments(states).gaps if gaps is None else gaps
        weights = np.ones_like(gaps[:, 0]) if posterior is None else posterior
        exponents = np.log((weights.T + MIN_AMPLITUDE).astype(np.float32, order="C"))
        exponents += NEGLIGIBLE_EXPONENT
        # From here the axes are (class, cutoff, row), so that NumPy's inner loops are long.
        gaps = np.ascontiguousarray(gaps.T)
        below, above = self._chernoff_bounds.compute_radii(states, exponents)[:, :, None]
        # The distances from each boundary to the lowest and the highest score that matter.
        below, above = below + gaps, above - gaps
        cells = np.flatnonzero((np.minimum(below, above) > 0) & (exponents > 0)[:, None])
        tails: Floats = (gaps < 0).astype(float)
        if len(cells):
            max_strides = self._period / np.maximum(below, above).take(cells)
            strides = _LARGEST_STRIDES.take(max_strides.astype(np.int64), mode="clip")
            order = _get_group_keys(cells // gaps[0].size, strides).argsort(kind="stable")
            cells = cells.take(order)
            classes, input_indices = np.divmod(cells, gaps[0].size)
            series_exponents = exponents[classes, input_indices % len(states)]
            series = _Series(input_indices, classes, strides.take(order), series_exponents)
            sums = self._sum_series(states, series) - gaps.take(cells) / self._period
            tails.put(cells, 0.5 + series.strides * sums)
        return tails.T

    def _sum_series(self, states: Floats, series: _Series) -> Floats:
        """Sum the terms of each series, with the weights of the full period."""
        term_counts, log_terms = self._compute_log_terms(states, series)
        terms = np.maximum(log_terms[:, 0], -2 * NEGLIGIBLE_EXPONENT)  # Underflow is slow.
        for start in range(0, len(terms), _BLOCK_TERMS):
            block = terms[start : start + _BLOCK_TERMS]
            np.exp(block, out=block)
            block *= compute_sines(log_terms[start : start + _BLOCK_TERMS, 1])
        return np.asarray(np.add.reduceat(terms, term_counts.cumsum() - term_counts))

    def _compute_log_terms(self, states: Floats, series: _Series) -> tuple[Ints, Floats]:
        """Compute log(weight * phi(w) * exp(-i w b)), with one product for each class and stride.

        Returns:
            The term count of each series, and the real and imaginary parts of all their terms in
            turn, shape (term_count, 2).
        """
        inputs = np.ones((len(self.boundaries), len(states), states.shape[1] + 1))
        inputs[:, :, :-1] = states
        inputs[:, :, -2] -= self.boundaries[:, None]
        inputs = inputs.reshape(-1, inputs.shape[2])
        group_sizes = np.bincount(_get_group_keys(series.classes, series.strides))
        group_sizes = group_sizes[group_sizes > 0]
        starts = group_sizes.cumsum() - group_sizes
        unanswered_counts = (inputs[:, :-2] @ self._ones).take(series.input_indices)
        min_counts = np.minimum.reduceat(unanswered_counts, starts).astype(np.int64)
        levels = EXPONENT_LEVELS[:-1].searchsorted(np.maximum.reduceat(series.exponents, starts))
        classes, strides = series.classes[starts], series.strides[starts]
        limits = self._tables.significant_counts[classes, levels, min_counts]
        term_counts = np.maximum(limits // strides, 1)
        log_terms, offset = np.empty((group_sizes @ term_counts, 2)), 0
        groups = np.array([starts, group_sizes, classes, strides, term_counts]).T.tolist()
        for start, size, class_index, stride, term_count in groups:
            np.dot(
                inputs.take(series.input_indices[start : start + size], axis=0),
                self._tables.get_table(class_index, stride, term_count).T,
                out=log_terms[offset : offset + size * term_count].reshape(size, -1),
            )
            offset += size * term_count
        return term_counts.repeat(group_sizes), log_terms


def _get_group_keys(classes: Ints, strides: Ints) -> NDArray[np.int16]:
    """Combine both into a type that NumPy sorts by radix."""
    return np.asarray(classes * (_STRIDES[-1] + 1) + strides, np.int16)


class _ChernoffBounds:
    """Bounds how far the sum of the unanswered items can be from its mean in each class.

    A deviation of (K(t) + exponent) / |t| in the direction of the tilt t has probability below
    exp(-exponent). K, the cumulant generating function, is the sum of the items'.

    Attributes:
        max_width: The largest sum of both radii, in any class and state.
    """

    def __init__(self, probabilities: Floats, scores: Floats) -> None:
        radius = max(_compute_hoeffding_radius(scores.max(axis=1)), 1)
        self._tilts = (2 * NEGLIGIBLE_EXPONENT / radius * _TILT_FACTORS)[:, None, None]
        means = (probabilities * scores[:, None]).sum(axis=2)
        cumulants = [
            [
                np.log(np.vecdot(probabilities, np.exp(tilt * scores)[:, None])) - tilt * means
                for tilt in sign * self._tilts.ravel()
            ]
            for sign in (-1, 1)
        ]
        # The observed score does not vary. Single precision is enough for a bound.
        terms = np.pad(cumulants / self._tilts, ((0, 0), (0, 0), (0, 1), (0, 0)))
        # Shape (2 * tilt_count * class_count, item_count + 1).
        self._terms = terms.swapaxes(2, 3).reshape(-1, len(scores) + 1).astype(np.float32)
        self._inverse_tilts = (1 / self._tilts).astype(np.float32)
        radii = self.compute_radii(np.ones((1, len(scores) + 1)), np.array(NEGLIGIBLE_EXPONENT))
        self.max_width = int(radii.sum(axis=0).max())

    def compute_radii(self, states: Floats, exponents: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the bounds below and above the mean, shape (2, class_count, row_count).

        `exponents` has shape (class_count, row_count).
        """
        radii = self._terms @ states.astype(np.float32).T
        radii = radii.reshape(2, len(self._tilts), -1, len(states))
        radii += exponents * self._inverse_tilts
        return np.asarray(radii.min(axis=1))


def _compute_hoeffding_radius(score_ranges: Ints | Floats) -> float:
    """Bound the sum's deviation from its mean in any model, by Hoeffding's inequality."""
    return float(np.sqrt(NEGLIGIBLE_EXPONENT / 2 * np.square(score_ranges).sum()))
