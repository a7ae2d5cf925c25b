"""The unrestricted latent class model, in which items are independent within each class.

P(answers) = sum over classes k of weight_k * product over items j of P(answer_j | class k).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from askless_engines.core.arrays import DECLINED, Answers, Floats, Ints, map_row_blocks
from askless_engines.data.instrument import MAX_ITEMS, MAX_OPTIONS
from askless_engines.frozen import Frozen

DEFAULT_STARTS = 20
DEFAULT_SMOOTHING = 1.0
MAX_CLASSES = 30
MAX_STARTS = 200
# Larger than MAX_CLASSES, to hold an average of several fits or a quadrature grid.
MAX_STORED_CLASSES = 256
# Keeps the posterior defined after an answer that has probability 0 in every class.
_MIN_PROBABILITY = 1e-30
_MAX_BLOCK_CELLS = 2**16
# Up to this many items * classes, adding zeros for the blanks is faster than skipping them.
_MAX_UNSORTED_TERMS = 2_000

Probability = Annotated[float, Field(ge=0, le=1)]
OptionProbabilities = Annotated[tuple[Probability, ...], Field(max_length=MAX_OPTIONS)]


@dataclass(frozen=True, eq=False)
class LatentClassArrays:
    """The parameters of a latent class model as arrays, for inference and sampling.

    Attributes:
        weights: P(class), shape (class_count,).
        probabilities: P(option | class), shape (item_count, class_count, max_option_count),
            padded with zeros.
    """

    weights: Floats
    probabilities: Floats

    def compute_posterior(self, answers: Answers) -> Floats:
        """Compute P(class | answers), shape (row_count, class_count).

        Unasked and declined items do not enter the likelihood.
        """
        indices = answers + self._item_offsets
        if indices.shape[1] * len(self.weights) > _MAX_UNSORTED_TERMS:
            # Sorting moves the blanks into the first columns, which are dropped.
            indices = np.sort(indices * (answers >= 0))
            indices = indices[:, -1 - np.count_nonzero(indices[:, :-1].any(axis=0)) :]
        block_size = 1 + _MAX_BLOCK_CELLS // (indices.shape[1] * len(self.weights))
        joint: Floats = map_row_blocks(self._sum_log_probabilities, block_size, indices)[0]
        joint += self._log_weights
        joint -= np.maximum.reduce(joint, axis=1, keepdims=True)
        np.exp(joint, out=joint)
        joint /= np.add.reduce(joint, axis=1, keepdims=True)
        return joint

    def compute_variance_reductions(self, posterior: Floats, covariances: Floats) -> Floats:
        """Compute the expected decrease in the variance of a score, (row_count, item_count).

        By the law of total variance, it is the variance of the score's mean given the answer:
        the sum over options of Cov(score, option is chosen)^2 / P(option).

        Args:
            posterior: P(class | answers).
            covariances: Those covariances, with the columns of `flat_probabilities`.
        """
        terms = covariances**2 / np.maximum(posterior @ self.flat_probabilities, _MIN_PROBABILITY)
        return np.asarray(terms.reshape(len(terms), -1, len(self.probabilities)).sum(axis=1))

    @cached_property
    def flat_probabilities(self) -> Floats:
        """`probabilities` as `flatten_options` arranges them."""
        return flatten_options(self.probabilities)

    def sample_answers(self, row_count: int, rng: np.random.Generator) -> Answers:
        """Sample complete synthetic answers, shape (row_count, item_count)."""
        class_probabilities = self.weights / self.weights.sum()
        class_indices = rng.choice(len(self.weights), row_count, p=class_probabilities)
        return sample_from_classes(self.probabilities, class_indices, rng)

    def _sum_log_probabilities(self, indices: Ints) -> tuple[Floats]:
        # With the items first, NumPy adds whole blocks of rows at a time.
        return (np.add.reduce(self._log_probabilities.take(indices.T, axis=0)),)

    @cached_property
    def _item_offsets(self) -> NDArray[np.int32]:
        item_count, _, option_count = self.probabilities.shape
        return np.asarray((option_count - DECLINED) * np.arange(item_count) - DECLINED, np.int32)

    @cached_property
    def _log_weights(self) -> Floats:
        return np.log(np.maximum(self.weights, _MIN_PROBABILITY))

    @cached_property
    def _log_probabilities(self) -> Floats:
        """A column for each class. Each item has a zero row for each blank code, then options."""
        log_probabilities = np.log(np.maximum(self.probabilities, _MIN_PROBABILITY))
        table = np.pad(log_probabilities.transpose(0, 2, 1), ((0, 0), (-DECLINED, 0), (0, 0)))
        return np.ascontiguousarray(table.reshape(-1, len(self.weights)))


class LatentClasses(Frozen):
    """A latent class model in its stored form."""

    weights: tuple[Probability, ...] = Field(min_length=1, max_length=MAX_STORED_CLASSES)
    """The proportion of the population in each class."""
    probabilities: tuple[tuple[OptionProbabilities, ...], ...] = Field(
        min_length=1, max_length=MAX_ITEMS
    )
    """For each item, for each class, the probability of each option."""

    @classmethod
    def from_arrays(cls, weights: Floats, item_probabilities: Sequence[Floats]) -> Self:
        """Build a model from class weights and one (class_count, option_count) array per item."""
        probabilities = [table.tolist() for table in item_probabilities]
        return cls(weights=weights.tolist(), probabilities=probabilities)

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.weights)

    @property
    def option_counts(self) -> tuple[int, ...]:
        """The number of options of each item."""
        return tuple(len(table[0]) for table in self.probabilities)

    @cached_property
    def arrays(self) -> LatentClassArrays:
        """The parameters as zero-padded arrays."""
        padded = np.zeros((len(self.probabilities), self.classes, max(self.option_counts)))
        for item_index, table in enumerate(self.probabilities):
            padded[item_index, :, : len(table[0])] = table
        return LatentClassArrays(np.array(self.weights), padded)

    @model_validator(mode="after")
    def _check_distributions(self) -> Self:
        if not _is_normalized(self.weights):
            raise ValueError(f"weights must sum to 1, got {sum(self.weights):.8g}")
        for item_index, table in enumerate(self.probabilities):
            row_lengths = sorted({len(row) for row in table})
            if len(table) != self.classes or len(row_lengths) != 1:
                raise ValueError(
                    f"probabilities[{item_index}] must have {self.classes} rows of equal length, "
                    f"got {len(table)} with lengths {row_lengths}"
                )
            for class_index, row in enumerate(table):
                if not _is_normalized(row):
                    raise ValueError(
                        f"probabilities[{item_index}][{class_index}] must sum to 1, "
                        f"got {sum(row):.8g}"
                    )
        return self


def flatten_options(probabilities: Floats) -> Floats:
    """Reshape (item_count, class_count, max_option_count) to (class_count, option_count).

    The options of all items share the last axis, in option-major order.
    """
    return probabilities.transpose(1, 2, 0).reshape(probabilities.shape[1], -1)


def sample_from_classes(
    probabilities: Floats, class_indices: Ints, rng: np.random.Generator
) -> Answers:
    """Sample one row of answers for each class index, by inverse transform sampling.

    Args:
        probabilities: Array of shape (item_count, class_count, max_option_count).
        class_indices: The class of each row, shape (row_count,).
        rng: The source of randomness.
    """
    answers = np.empty((len(class_indices), len(probabilities)), dtype=np.int8)
    for item_index, table in enumerate(probabilities):
        cumulative = table.cumsum(axis=1)
        # The item's last option must end at exactly 1, so that padding is never sampled.
        cumulative /= cumulative[:, -1:]
        uniform = rng.random((len(class_indices), 1))
        answers[:, item_index] = (cumulative[class_indices] <= uniform).sum(axis=1)
    return answers


def _is_normalized(probabilities: Sequence[float]) -> bool:
    return abs(sum(probabilities) - 1) < 1e-6
