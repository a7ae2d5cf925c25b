"""Item selection by one-step lookahead.

A lookahead computes the joint probability of a positive result and each possible next answer. A
utility function scores each item by a sum over its options.

The options of all items share one axis, of length option_count = max_option_count * item_count,
in option-major order. An outcome counts as one cutoff.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from askless_engines.builtin.lscat.characteristic import ComplexArray, compute_log_factors
from askless_engines.builtin.lscat.sum_score import SumScoreDistribution, SumScoreEncoder
from askless_engines.core.arrays import Answers, Floats
from askless_engines.latent.model import MAX_CLASSES, flatten_options

# A model with more classes than one fit is usually a quadrature grid, where posteriors are local.
_MIN_ORDERED_CLASSES = MAX_CLASSES + 1
_ALL = slice(None)
_NEGLIGIBLE_POSTERIOR = 1e-15
_MIN_PROBABILITY = 1e-300
_ROUNDING_ERROR = 1e-12
_ITEMS_PER_GROUP = 4
_MIN_BATCH_ROWS = 16
# Larger temporary arrays exceed the CPU cache, and the allocator unmaps them after each use.
_BATCH_CELLS = 2**16
# `compute_tails` divides a batch into dozens of groups, so it needs more rows.
_FIRST_ORDER_BATCH_CELLS = 2**17


class PredictiveProbabilities(NamedTuple):
    """Probabilities conditional on the answers so far."""

    positive: Floats  # P(positive), shape (row_count, cutoff_count).
    joint: Floats  # P(positive and next answer), shape (row_count, cutoff_count, option_count).
    is_centered: bool = False  # Whether P(positive) * P(next answer) is subtracted from `joint`.


# Takes P(next answer), shape (row_count, max_option_count, item_count), which it may overwrite,
# and returns utilities of shape (row_count, item_count).
UtilityFunction = Callable[[PredictiveProbabilities, Floats], Floats]


class Lookahead(Protocol):
    """Computes predictive probabilities for one latent class model and target, in two stages."""

    batch_size: int
    """The number of rows that `compute_coefficients` computes fastest at once."""

    def compute_coefficients(self, answers: Answers, posterior: Floats) -> Floats:
        """Reduce each row to the few numbers in which its probabilities are linear.

        `posterior` has shape (row_count, class_count).
        """

    def compute_predictive(self, coefficients: Floats, classes: slice) -> PredictiveProbabilities:
        """Expand any rows of `compute_coefficients` to every option of every item.

        `classes` is the `find_class_range` of those rows.
        """


class OutcomeLookahead:
    """The lookahead for an outcome, whose cases are the first `case_class_count` classes."""

    def __init__(self, probabilities: Floats, case_class_count: int) -> None:
        self._case_probabilities = flatten_options(probabilities)[:case_class_count]
        self.batch_size = _MIN_BATCH_ROWS + _BATCH_CELLS // probabilities.shape[1]

    def compute_coefficients(self, answers: Answers, posterior: Floats) -> Floats:
        """Return the posterior of the classes of cases."""
        return posterior[:, : len(self._case_probabilities)]

    def compute_predictive(self, coefficients: Floats, classes: slice) -> PredictiveProbabilities:
        """Sum over the classes of cases."""
        return PredictiveProbabilities(
            positive=coefficients.sum(axis=1, keepdims=True),
            joint=(coefficients @ self._case_probabilities)[:, None],
        )


class ExactLookahead:
    """The exact lookahead for cutoffs, as one matrix product.

    Within a class, an answer with score s to item j replaces that item's factor phi_j(w) in the
    characteristic function by exp(i w s). If every score is within N of the cutoff, the sine
    series of a square wave, over w = pi/N, 3 pi/N, ... < pi, then gives

        P(positive and answer | class) = P(answer | class) * (1/2 + sum over w of
            Im[phi(w) * exp(i w s) / phi_j(w) * exp(-i w (cutoff - 1/2))] / (N sin(w / 2))).

    Only phi(w) depends on the row, so the rest is precomputed as a kernel. phi(w) is a product of
    one look-up for each group of items, which is faster than a complex exponential.
    """

    def __init__(
        self, probabilities: Floats, encoder: SumScoreEncoder, frequency_count: int
    ) -> None:
        """`frequency_count` is N / 2."""
        self._encoder = encoder
        frequencies = np.pi * (np.arange(frequency_count) + 0.5) / frequency_count
        boundaries = encoder.boundaries
        class_count, term_count = probabilities.shape[1], probabilities.shape[1] * len(frequencies)

        log_factors = compute_log_factors(probabilities, encoder.scores, frequencies)
        self._exponents = 1j * frequencies
        self._subset_bits, self._subset_products = _tabulate_subsets(log_factors[:, :-1])
        # (class_count, frequency_count, item_count + 1)
        log_factors = log_factors.transpose(0, 2, 1)
        answer_factors = np.exp(1j * frequencies[:, None, None] * encoder.scores.T)
        # (class_count, frequency_count, max_option_count, item_count)
        replacements = (
            probabilities.transpose(1, 2, 0)[:, None]
            * answer_factors
            * np.exp(-log_factors[:, :, None, :-1])
        )
        # An extra option that replaces no factor yields P(positive) itself.
        replacements = _append_ones(replacements.reshape(class_count, len(frequencies), 1, -1))
        cutoff_factors = np.exp(-1j * frequencies[:, None] * boundaries)
        weights = cutoff_factors / (2 * frequency_count * np.sin(frequencies / 2))[:, None]
        kernel = (weights[..., None] * replacements).reshape(term_count, -1)

        # Complex numbers are stored as (real, imaginary) pairs. Im(ab) = Re(a) Im(b) + Im(a) Re(b)
        # is then a real matrix product, which takes half the work of a complex one.
        pairs = np.stack([kernel.imag, kernel.real], axis=1)
        self._kernel = pairs.reshape(class_count, 2 * frequency_count, -1)
        option_probabilities = _append_ones(flatten_options(probabilities))
        self._constant_terms = np.tile(option_probabilities, len(boundaries)) / 2
        self.batch_size = _MIN_BATCH_ROWS + _BATCH_CELLS // (term_count + kernel.shape[1])

    def compute_coefficients(self, answers: Answers, posterior: Floats) -> Floats:
        """Apply the kernel to each class's characteristic function, weighted by its posterior."""
        classes = find_class_range(posterior)
        states = self._encoder.encode_states(answers)
        shifts: ComplexArray = np.exp(states[:, -1:] * self._exponents)
        phi = shifts[:, None] * posterior[:, classes, None]
        subsets = (self._subset_bits @ states.T).astype(np.int64)
        for products, indices in zip(self._subset_products, subsets, strict=True):
            # `take` is faster, but would first copy a part of the table.
            phi *= products.take(indices, axis=0) if classes is _ALL else products[indices, classes]
        kernel = self._kernel[classes].reshape(-1, self._kernel.shape[2])
        joint: Floats = phi.view(float).reshape(len(phi), -1) @ kernel
        joint += posterior @ self._constant_terms
        return joint

    def compute_predictive(self, coefficients: Floats, classes: slice) -> PredictiveProbabilities:
        """Arrange the coefficients, which are already the probabilities."""
        joint = coefficients.reshape(len(coefficients), len(self._encoder.boundaries), -1)
        return PredictiveProbabilities(positive=joint[:, :, -1], joint=joint[:, :, :-1])


class FirstOrderLookahead:
    """The lookahead for long instruments. `positive` is exact, and `joint` is approximate.

    An answer shifts its class's sum by its deviation from the item's mean, so

        P(positive | class, answer) ~ P(positive | class) + deviation * density at the cutoff,

    where the density is a normal approximation.
    """

    def __init__(self, probabilities: Floats, distribution: SumScoreDistribution) -> None:
        self._distribution = distribution
        weighted_deviations = flatten_options(probabilities * distribution.deviations)
        self._kernel = np.stack([flatten_options(probabilities), weighted_deviations], axis=1)
        cells_per_row = len(distribution.boundaries) * len(probabilities)
        self.batch_size = _MIN_BATCH_ROWS + _FIRST_ORDER_BATCH_CELLS // cells_per_row

    def compute_coefficients(self, answers: Answers, posterior: Floats) -> Floats:
        """Return each class's tail and density, weighted by its posterior, then P(positive)."""
        states = self._distribution.encode_states(answers)
        gaps, variances = self._distribution.compute_moments(states)
        tails = self._distribution.compute_tails(states, posterior, gaps) * posterior[:, None]
        doubled_variances = 2 * variances + 0.5  # Positive even when no item remains.
        exponents = np.minimum(gaps**2 / doubled_variances, 100)
        densities = np.exp(-exponents) / np.sqrt(np.pi * doubled_variances)
        positive = tails.sum(axis=2, keepdims=True)
        # Centering the coefficients saves two passes over all the options.
        tails -= positive * posterior[:, None]
        coefficients = np.empty((*tails.shape[:2], 2 * tails.shape[2] + 1))
        coefficients[:, :, :-1:2] = tails
        coefficients[:, :, 1::2] = densities * posterior[:, None]
        coefficients[:, :, -1:] = positive
        return coefficients

    def compute_predictive(self, coefficients: Floats, classes: slice) -> PredictiveProbabilities:
        """Apply the kernel."""
        positive = coefficients[:, :, -1]
        kernel = self._kernel[classes].reshape(-1, self._kernel.shape[2])
        pairs = coefficients[:, :, :-1].reshape(positive.size, -1, 2)[:, classes]
        joint = pairs.reshape(positive.size, -1) @ kernel
        return PredictiveProbabilities(
            positive, joint.reshape(*positive.shape, -1), is_centered=True
        )


def compute_negative_entropy(
    predictive: PredictiveProbabilities, answer_probabilities: Floats
) -> Floats:
    """Compute minus the expected entropy of the band after the answer. `joint` is not centered."""
    totals = answer_probabilities.reshape(len(answer_probabilities), -1)
    joint = np.maximum(_to_bands(totals, predictive.joint), _MIN_PROBABILITY)
    log_conditional = np.log(joint / np.maximum(totals, _MIN_PROBABILITY)[:, None])
    return _sum_products(joint, log_conditional, answer_probabilities.shape[2])


def compute_absolute_shift(
    predictive: PredictiveProbabilities, answer_probabilities: Floats
) -> Floats:
    """Compute the expected |P(positive | answer) - P(positive)|, summed over the cutoffs."""
    shifts = np.abs(_compute_covariances(predictive, answer_probabilities)).sum(axis=1)
    return np.asarray(shifts.reshape(answer_probabilities.shape).sum(axis=1))


def compute_chi_square(predictive: PredictiveProbabilities, answer_probabilities: Floats) -> Floats:
    """Compute the sum over bands and options of (P(band, answer) - expected)^2 / expected.

    Here expected = P(band) * P(answer). This is proportional to the second-order approximation of
    the information gain, and stays non-negative when `joint` is itself approximate.
    """
    row_count, _, item_count = answer_probabilities.shape
    band_probabilities = _to_bands(np.ones(row_count), predictive.positive)
    # Rounding error in a nearly impossible band must not count as information.
    band_weights = 1 / (np.abs(band_probabilities) + _ROUNDING_ERROR)
    covariances = _compute_covariances(predictive, answer_probabilities)
    denominators = answer_probabilities.reshape(row_count, 1, -1)
    denominators += _ROUNDING_ERROR
    if covariances.shape[1] == 1:  # With one cutoff, both bands have the same squared covariance.
        ratios = np.divide(covariances, denominators, out=denominators)
        chi_square = _sum_products(covariances, ratios, item_count)
        return np.asarray(chi_square * band_weights.sum(axis=1, keepdims=True))
    covariances = _to_bands(np.zeros(denominators[:, 0].shape), covariances)
    ratios = covariances * band_weights[:, :, None] / denominators
    return _sum_products(covariances, ratios, item_count)


def _compute_covariances(
    predictive: PredictiveProbabilities, answer_probabilities: Floats
) -> Floats:
    """Compute P(positive and answer) - P(positive) * P(answer), shaped like `joint`."""
    if predictive.is_centered:
        return predictive.joint
    totals = answer_probabilities.reshape(len(answer_probabilities), 1, -1)
    return predictive.joint - predictive.positive[:, :, None] * totals


def _sum_products(left: Floats, right: Floats, item_count: int) -> Floats:
    """Sum `left * right` over bands and options, to shape (row_count, item_count)."""
    shape = len(left), -1, item_count
    return np.asarray(np.einsum("rki,rki->ri", left.reshape(shape), right.reshape(shape)))


def find_class_range(posterior: Floats) -> slice:
    """Return the shortest run of classes outside which every row's posterior is negligible."""
    if posterior.shape[1] < _MIN_ORDERED_CLASSES:
        return _ALL
    indices = (posterior.max(axis=0) > _NEGLIGIBLE_POSTERIOR).nonzero()[0]
    return slice(indices[0], indices[-1] + 1)


def _tabulate_subsets(log_factors: ComplexArray) -> tuple[Floats, list[ComplexArray]]:
    """Multiply the factors of every subset of each group of items.

    Args:
        log_factors: Shape (class_count, item_count, frequency_count).

    Returns:
        The matrix that maps encoded states to each group's subset of unanswered items, and each
        group's products, shape (subset_count, class_count, frequency_count).
    """
    item_count = log_factors.shape[1]
    items = np.arange(item_count)
    groups, positions = np.divmod(items, _ITEMS_PER_GROUP)
    bits = np.zeros((groups[-1] + 1, item_count + 1))
    bits[groups, items] = 2**positions
    tables = [np.ones_like(log_factors[None, :, 0])] * len(bits)
    for group, factors in zip(groups, np.exp(log_factors).swapaxes(0, 1), strict=True):
        tables[group] = np.concatenate([tables[group], tables[group] * factors])
    return bits, tables


def _to_bands(totals: Floats, tails: Floats) -> Floats:
    """Difference `tails` along the cutoff axis 1, starting from `totals`, to get each band."""
    bands = np.concatenate([totals[:, None], tails], axis=1)
    bands[:, :-1] -= tails
    return bands


def _append_ones(array: Floats) -> Floats:
    return np.concatenate([array, np.ones((*array.shape[:-1], 1))], axis=-1)
