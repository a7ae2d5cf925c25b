"""Encodes answer patterns as blocks of indicators, and a matrix that maps those to options."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from askless_engines.core.arrays import Answers, Floats, Ints

Matrix = Any  # A dense or sparse array. Only `@`, `T`, `shape` and `astype` are used.

# A dense block of this size stays in the CPU cache between its two matrix products.
_TARGET_BLOCK_CELLS = 2**18
_SPARSE_BLOCK_PATTERNS = 4096
# An item group's combinations must be few enough for the CPU cache, and shared by many patterns.
_MAX_GROUP_COMBINATIONS = 50
_MIN_PATTERNS_PER_COMBINATION = 24


def encode_densely(
    columns: Answers, answer_counts: list[Floats], item_offsets: Ints
) -> tuple[list[Matrix], Matrix]:
    """Return the blocks and the coding matrix of dummy coding against each item's modal answer.

    The first indicator is the constant 1, which selects the weight column and each modal option.
    Every other is one observed answer or blank, and moves that 1 from the modal option to its own.
    Omitting the modal answers halves the work on binary items.

    Args:
        columns: The patterns, shape (item_count, pattern_count).
        answer_counts: For each item, the frequency of blanks and then of each option.
        item_offsets: The table column of each item's first option, followed by the column count.
    """
    modes = np.array([counts.argmax() - 1 for counts in answer_counts])
    pairs = [
        (item, option)
        for item, counts in enumerate(answer_counts)
        for option in np.flatnonzero(counts) - 1
        if option != modes[item]
    ]
    items, options = np.array(pairs, np.int64).reshape(-1, 2).T
    # Blanks go to an extra last column, which is dropped.
    mode_columns = np.where(modes < 0, -1, item_offsets[:-1] + modes)
    coding_matrix = np.zeros((1 + len(items), item_offsets[-1] + 1))
    coding_matrix[0, [0, *mode_columns]] = 1
    indices = np.arange(1, len(coding_matrix))
    coding_matrix[indices, np.where(options < 0, -1, item_offsets[items] + options)] = 1
    coding_matrix[indices, mode_columns[items]] = -1
    blocks, block_size = [], _TARGET_BLOCK_CELLS // len(coding_matrix)
    for start in range(0, columns.shape[1], block_size):
        is_chosen = columns[items, start : start + block_size] == options[:, None]
        blocks.append(np.pad(is_chosen, ((1, 0), (0, 0)), constant_values=1).astype(np.float32))
    return blocks, coding_matrix[:, :-1].copy()


def encode_sparsely(
    columns: Answers, answer_counts: list[Floats], item_offsets: Ints
) -> tuple[list[Matrix], Matrix]:
    """Return blocks with an indicator for each combination of answers to a few adjacent items.

    A pattern then has one nonzero for each group of items. See `encode_densely` for the arguments.
    """
    # Deferred: short instruments do not need SciPy.
    from scipy.sparse import csr_array

    pattern_count = columns.shape[1]
    groups = list(_group_items(answer_counts, pattern_count))
    combination_indices = np.empty((len(groups), pattern_count), np.uint8)
    group_offsets = np.empty(len(groups), np.int32)
    entries, indicator_count = [], 0  # Each entry is (indicator indices, table columns).
    for group_index, group in enumerate(groups):
        shape = [len(counts) for counts in answer_counts[group]]
        codes = np.ravel_multi_index(tuple(columns[group] + 1), shape)
        is_observed = np.bincount(codes) > 0
        combination_indices[group_index] = (is_observed.cumsum() - 1).take(codes)
        group_offsets[group_index] = indicator_count
        options = np.array(np.unravel_index(np.flatnonzero(is_observed), shape)) - 1
        items, combinations = (options >= 0).nonzero()
        table_columns = item_offsets[group][items] + options[items, combinations]
        entries.append([indicator_count + combinations, table_columns])
        indicator_count += options.shape[1]
        if group_index == 0:  # Every pattern has one of these indicators, which add the weight.
            entries.append([np.arange(indicator_count), np.zeros(indicator_count, np.int64)])
    indices = np.concatenate(entries, axis=1)
    coding_shape = indicator_count, item_offsets[-1]
    coding_matrix = csr_array((np.ones(indices.shape[1]), tuple(indices)), coding_shape)
    return _build_sparse_blocks(
        combination_indices.T, group_offsets, indicator_count
    ), coding_matrix


def _group_items(answer_counts: list[Floats], pattern_count: int) -> Iterator[slice]:
    """Yield runs of items whose answers have few enough combinations."""
    max_count = min(_MAX_GROUP_COMBINATIONS, pattern_count // _MIN_PATTERNS_PER_COMBINATION)
    start, combination_count = 0, 1
    for index, counts in enumerate(answer_counts):
        # Blanks count only if there are any.
        value_count = max(int(np.count_nonzero(counts)), len(counts) - 1, 2)
        combination_count *= value_count
        if combination_count > max_count and index > start:
            yield slice(start, index)
            start, combination_count = index, value_count
    yield slice(start, len(answer_counts))


def _build_sparse_blocks(indices: Any, group_offsets: Any, indicator_count: int) -> list[Matrix]:
    """Convert indices within groups, (pattern_count, group_count), to blocks that share values."""
    from scipy.sparse import csc_array

    parts = np.array_split(indices, 1 + len(indices) // _SPARSE_BLOCK_PATTERNS)
    ones, blocks = np.ones(parts[0].size, np.float32), []
    for part in parts:
        pointers = np.arange(0, part.size + 1, part.shape[1], dtype=np.int32)
        arrays = ones[: part.size], (part + group_offsets).ravel(), pointers
        blocks.append(csc_array(arrays, (indicator_count, len(part))))
    return blocks
