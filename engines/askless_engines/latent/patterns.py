"""Unique answer patterns, encoded so that an E step is two matrix products.

A *table* has shape (start_count, class_count, column_count). Column 0 is the class weight, and
the other columns are the options of each item in turn. A table holds probabilities, their
logarithms or expected counts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints, group_equal_rows
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import MAX_OPTIONS
from askless_engines.latent.indicators import Matrix, encode_densely, encode_sparsely

FloatDtype = type[np.float32] | type[np.float64]

# Above either limit, the sparse coding is faster or takes less memory than the dense one.
_MAX_DENSE_INDICATORS = 200
_MAX_DENSE_CELLS = 2**25
# More patterns are sorted, so that many classes are negligible in each block.
_MIN_SORTED_PATTERNS = 12_000
_PRINCIPAL_COMPONENT_ROWS = 2_000
_COPY_BLOCK_ROWS = 1024
_LARGE_CELL_COUNT = 2_000_000
# Smaller posteriors have no effect, and would underflow to slow subnormal numbers.
_MIN_LOG_POSTERIOR = -50
# A class with less weight in every pattern of a block gets no counts from that block.
_NEGLIGIBLE_WEIGHT = 1e-16


class EStepResult(NamedTuple):
    """The result of an E step for each start."""

    log_likelihoods: Floats  # (start_count,)
    expected_counts: Floats  # (start_count, class_count, column_count)


@dataclass(frozen=True, eq=False)
class AnswerPatterns:
    """The unique rows of an answer matrix, as indicators.

    The one-hot encoding of a block is `block.T @ coding_matrix`. `encode_densely` and
    `encode_sparsely` describe the two kinds of indicator.

    Attributes:
        option_counts: The number of options of each item, shape (item_count,).
        indicator_blocks: Matrices of shape (indicator_count, block_pattern_count).
        coding_matrix: Maps indicators to table columns, shape (indicator_count, column_count).
        frequencies: The number of rows with each pattern.
        cell_count: Patterns times free parameters per class. It measures the time of an E step.
        is_sorted: Whether similar patterns share a block.
    """

    option_counts: Ints
    indicator_blocks: list[Matrix]
    coding_matrix: Matrix
    frequencies: Floats
    cell_count: int
    is_sorted: bool

    @classmethod
    def from_answers(cls, answers: ArrayLike, option_counts: ArrayLike) -> Self:
        """Encode the rows that have at least one answer.

        Args:
            answers: Option indices of any integer dtype, shape (row_count, item_count).
                Negative values are blanks.
            option_counts: Any integer dtype, shape (item_count,).

        Raises:
            InputError: If the arrays are inconsistent, or no row has an answer.
        """
        answers, option_counts = _validate_arrays(np.asarray(answers), np.asarray(option_counts))
        rows, frequencies = _find_unique_rows(answers)
        columns = np.empty((answers.shape[1], len(rows)), np.int8)
        for start in range(0, len(rows), _COPY_BLOCK_ROWS):
            block = slice(start, start + _COPY_BLOCK_ROWS)
            columns[:, block] = answers[rows[block]].T
        # Bin 0 counts UNASKED.
        answer_counts = [np.bincount(column + 1, frequencies).astype(float) for column in columns]
        indicator_count = 1 + sum(int(np.count_nonzero(counts)) - 1 for counts in answer_counts)
        cell_count = indicator_count * len(rows)
        is_dense = indicator_count <= _MAX_DENSE_INDICATORS and cell_count <= _MAX_DENSE_CELLS
        encode = encode_densely if is_dense else encode_sparsely
        if is_sorted := not is_dense and len(rows) > _MIN_SORTED_PATTERNS:
            order = _compute_first_component(answers, rows).argsort(kind="stable")
            frequencies = frequencies[order]
            for column in columns:
                column[:] = column.take(order)
        blocks, coding_matrix = encode(columns, answer_counts, _get_item_offsets(option_counts))
        return cls(option_counts, blocks, coding_matrix, frequencies, cell_count, is_sorted)

    @cached_property
    def item_offsets(self) -> Ints:
        """The table column of each item's first option, shape (item_count,)."""
        return _get_item_offsets(self.option_counts)[:-1]

    @cached_property
    def observed_counts(self) -> Floats:
        """The row count, then the frequency of each option, shape (column_count,)."""
        indicator_counts = sum(block @ frequencies for block, frequencies in self._weighted_blocks)
        return np.asarray(indicator_counts @ self.coding_matrix)

    @property
    def row_count(self) -> int:
        """The number of rows with at least one answer."""
        return int(self.observed_counts[0])

    @property
    def column_count(self) -> int:
        """The number of table columns: 1 + the total number of options."""
        return len(self.observed_counts)

    @property
    def is_large(self) -> bool:
        """Whether fits use single precision and a looser tolerance."""
        return self.cell_count > _LARGE_CELL_COUNT

    @property
    def convergence_dtype(self) -> FloatDtype:
        """The dtype for a final fit. A large fit's tolerance far exceeds float32 rounding."""
        return np.float32 if self.is_large else np.float64

    def run_e_step(self, log_tables: Floats, dtype: FloatDtype) -> EStepResult:
        """Compute the log-likelihood and the expected counts of every start at once.

        The expected count of an option in a class is the sum of P(class | pattern) over the rows
        that chose the option.

        Args:
            log_tables: Log probabilities, shape (start_count, class_count, column_count).
            dtype: The precision of the matrix products.
        """
        start_count, class_count, column_count = log_tables.shape
        coefficients = self.coding_matrix @ log_tables.reshape(-1, column_count).T
        coefficients = coefficients.astype(dtype).T
        log_likelihoods = np.zeros(start_count)
        indicator_counts = np.zeros(coefficients.shape[::-1])
        for block, frequencies in self._weighted_blocks:
            indicators = block.astype(dtype, copy=False)
            # In place, `joint` goes from log P(class, pattern) to frequency * P(class | pattern).
            joint = np.ascontiguousarray(coefficients @ indicators)
            joint = joint.reshape(start_count, class_count, -1)
            max_log_joint = joint.max(axis=1, keepdims=True)
            joint -= max_log_joint
            np.exp(np.maximum(joint, _MIN_LOG_POSTERIOR, out=joint), out=joint)
            normalizer = joint.sum(axis=1, keepdims=True)
            log_likelihoods += (np.log(normalizer) + max_log_joint)[:, 0] @ frequencies
            joint *= frequencies.astype(dtype) / normalizer
            joint = joint.reshape(len(coefficients), -1)
            classes: slice | Ints = slice(None)
            if self.is_sorted:
                classes = np.flatnonzero(joint.max(axis=1) > _NEGLIGIBLE_WEIGHT)
            indicator_counts[:, classes] += indicators @ joint[classes].T
        # A modal option's count is a difference, which rounding can make negative.
        expected_counts = np.maximum((self._decoding_matrix @ indicator_counts).T, 0, order="C")
        return EStepResult(log_likelihoods, expected_counts.reshape(log_tables.shape))

    @cached_property
    def _weighted_blocks(self) -> list[tuple[Matrix, Floats]]:
        """Each block, with the frequencies of its patterns."""
        ends = np.cumsum([block.shape[1] for block in self.indicator_blocks])
        return list(zip(self.indicator_blocks, np.split(self.frequencies, ends[:-1]), strict=True))

    @cached_property
    def _decoding_matrix(self) -> Matrix:
        """Cached, because transposing a sparse matrix takes as long as multiplying by it."""
        return self.coding_matrix.T


def _validate_arrays(answers: Any, option_counts: Any) -> tuple[Answers, Ints]:
    """Check both arrays, and convert `answers` to int8 and `option_counts` to int64.

    Rows are compared as one byte per item, and column offsets overflow a narrow dtype.
    Every blank becomes `UNASKED`.
    """
    for name, array in (("answers", answers), ("option_counts", option_counts)):
        if not np.issubdtype(array.dtype, np.integer):
            raise InputError(
                "invalid_answers", f"`{name}` must have an integer dtype, got {array.dtype}."
            )
    if answers.ndim != 2 or option_counts.shape != answers.shape[1:]:
        raise InputError(
            "invalid_answers",
            "`answers` and `option_counts` must have shapes (rows, items) and (items,), "
            f"got {answers.shape} and {option_counts.shape}.",
        )
    if not answers.size or answers.max() < 0:
        raise InputError("too_few_rows", "No row has an answer, so no model can be fitted.")
    max_answers = answers.max(axis=0).tolist()
    for item_index, option_count in enumerate(option_counts.tolist()):
        if not 1 <= option_count <= MAX_OPTIONS:
            raise InputError(
                "invalid_answers",
                f"`option_counts[{item_index}]` must be 1 to {MAX_OPTIONS}, got {option_count}.",
            )
        if max_answers[item_index] >= option_count:
            raise InputError(
                "invalid_answers",
                f"`answers[:, {item_index}]` must hold option indices below {option_count}, "
                f"got {max_answers[item_index]}.",
            )
    if answers.min() < UNASKED:
        answers = np.maximum(answers, UNASKED)
    return np.ascontiguousarray(answers, np.int8), option_counts.astype(np.int64)


def _find_unique_rows(answers: Answers) -> tuple[Ints, Floats]:
    """Return an index and the frequency of each unique row that has an answer."""
    rows, groups = group_equal_rows(answers)
    has_answer = (answers.max(axis=1) >= 0)[rows]
    return rows[has_answer], np.bincount(groups)[has_answer].astype(float)


def _compute_first_component(answers: Answers, rows: Ints) -> Floats:
    """Project `answers[rows]` on the first principal component of a sample of them."""
    sample = answers[rows[:: 1 + len(rows) // _PRINCIPAL_COMPONENT_ROWS]].astype(float)
    sample -= sample.mean(axis=0)
    direction = np.linalg.eigh(sample.T @ sample).eigenvectors[:, -1]
    blocks = np.array_split(rows, 1 + len(rows) // _COPY_BLOCK_ROWS)
    return np.concatenate([answers[block] @ direction for block in blocks])


def _get_item_offsets(option_counts: Ints) -> Ints:
    """Return the table column of each item's first option, followed by the column count."""
    return np.append(1, 1 + option_counts.cumsum())
