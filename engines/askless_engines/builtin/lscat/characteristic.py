"""The characteristic functions of item scores, and their tables for the series of `sum_score`."""

import numpy as np
from numpy.typing import NDArray

from askless_engines.core.arrays import Floats, Ints

ComplexArray = NDArray[np.complex128]

# A probability or amplitude below exp(-30), about 1e-13, is treated as 0.
NEGLIGIBLE_EXPONENT = 30
# A class of lower posterior weight needs only the terms above exp(-level).
EXPONENT_LEVELS = np.linspace(0, NEGLIGIBLE_EXPONENT, 7)[1:]
MIN_AMPLITUDE = 1e-20
# Limits items * frequencies * classes in the tables of a model, at 16 bytes per cell.
MAX_TABLE_CELLS = 13_000_000
_BLOCK_CELLS = 2**13


class SeriesTables:
    """The matrices that map a state to the logarithms of its terms, built on first use.

    Attributes:
        significant_counts: The number of frequencies that can be non-negligible, shape
            (class_count, level_count, item_count + 1), by class, index into `EXPONENT_LEVELS`
            and number of unanswered items.
    """

    def __init__(self, probabilities: Floats, scores: Floats, period: int) -> None:
        self._probabilities, self._scores = probabilities, scores
        self._frequencies = 2 * np.pi * np.arange(1, period // 2 + 1) / period
        self._weights = 1 / (period * np.sin(self._frequencies / 2))
        self._weights[-1] /= 2
        self._tables: dict[tuple[int, int], Floats] = {}
        self.significant_counts = np.array(
            [
                _count_significant_frequencies(_compute_factors(table, scores, self._frequencies))
                for table in np.split(probabilities, probabilities.shape[1], axis=1)
            ]
        )

    def get_table(self, class_index: int, stride: int, term_count: int) -> Floats:
        """Return the real and the imaginary row of each term, (2 * term_count, item_count + 2).

        The inputs are those of `encode_states`, then the constant 1, which applies the weight.
        """
        table = self._tables.get((class_index, stride))
        if table is None or len(table) < 2 * term_count:
            if sum(each.size for each in self._tables.copy().values()) > 2 * MAX_TABLE_CELLS:
                self._tables = {}
            # Later states need more terms, so the table has twice as many.
            terms = slice(stride - 1, 2 * stride * term_count, stride)
            table = self._tables[class_index, stride] = self._build_table(class_index, terms)
        return table[: 2 * term_count]

    def _build_table(self, class_index: int, terms: slice) -> Floats:
        probabilities = self._probabilities[:, [class_index]]
        factors = compute_log_factors(probabilities, self._scores, self._frequencies[terms])[0]
        factors = np.vstack([factors, np.log(self._weights[terms])])
        return np.ascontiguousarray(factors.view(float).T)


def compute_log_factors(probabilities: Floats, scores: Floats, frequencies: Floats) -> ComplexArray:
    """Compute `log_factors`: log phi_j(w) = log(sum over options of p * exp(i w score))."""
    phi = _compute_factors(probabilities, scores, frequencies).swapaxes(0, 1)
    log_factors = np.empty((len(phi), len(scores) + 1, len(frequencies)), complex)
    log_factors[:, :-1].real = np.log(np.maximum(np.abs(phi), MIN_AMPLITUDE))
    log_factors[:, :-1].imag = np.angle(phi)
    log_factors[:, -1] = 1j * frequencies
    return log_factors


def _compute_factors(probabilities: Floats, scores: Floats, frequencies: Floats) -> ComplexArray:
    """Compute phi_j(w), shape (item_count, class_count, frequency_count)."""
    # Items share a few distinct scores, so each exponential is computed once.
    distinct_scores, score_indices = np.unique(scores, return_inverse=True)
    exponentials = np.exp(1j * distinct_scores[:, None] * frequencies).view(float)
    factors = np.empty((*probabilities.shape[:2], 2 * len(frequencies)))
    block_size = 1 + _BLOCK_CELLS // len(frequencies)
    for start in range(0, len(scores), block_size):
        items = slice(start, start + block_size)
        np.matmul(probabilities[items], exponentials[score_indices[items]], out=factors[items])
    return factors.view(complex)


def _count_significant_frequencies(factors: ComplexArray) -> Ints:
    """Count the frequencies that can be non-negligible with 0, 1, ... unanswered items.

    The distribution of a sum of many items is smooth, so high frequencies matter only when few
    items remain. The count holds for any items, because it assumes the least attenuating ones.

    Args:
        factors: phi_j(w) in one class, shape (item_count, 1, frequency_count).

    Returns:
        Array of shape (level_count, item_count + 1), with a row for each of `EXPONENT_LEVELS`.
    """
    amplitudes = np.abs(factors[:, 0].T).astype(np.float32, order="C") + MIN_AMPLITUDE
    attenuation = np.sort(-np.log(amplitudes)).cumsum(axis=1)
    # For each frequency, the most unanswered items with which it or a higher one is significant.
    item_counts = (attenuation[::-1] < EXPONENT_LEVELS[:, None, None]).sum(axis=2)
    item_counts = np.maximum.accumulate(item_counts, axis=1)
    unanswered_counts = np.arange(len(factors) + 1)
    return np.array(
        [len(counts) - counts.searchsorted(unanswered_counts) for counts in item_counts]
    )
