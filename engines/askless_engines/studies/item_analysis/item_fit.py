"""The S-X2 test of item fit (Orlando and Thissen, 2000; Kang and Chen, 2008).

It compares an item's observed and expected answers among people with the same sum score. A
*table* has shape (sum_count, category_count, 2), with observed then expected counts. Sparse cells
are merged by the rules of R's mirt, so that the statistic and its degrees of freedom are mirt's.
"""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import Answers, Floats, Ints
from askless_engines.latent.item_response import NODE_WEIGHTS, NODES, ItemResponseModel
from askless_engines.latent.sum_scores import add_item

_OBSERVED, _EXPECTED = 0, 1
_MIN_EXPECTED_COUNT = 1
# A last column needs this mean expected count, and any column this fraction of nonzero cells.
_MIN_LAST_COLUMN_MEAN = 0.1
_MIN_COLUMN_DENSITY = 0.05


class FitStatistic(NamedTuple):
    chi_square: float
    degrees_of_freedom: int


def iter_fit_statistics(model: ItemResponseModel, answers: Answers) -> Iterator[FitStatistic]:
    """Yield each item's S-X2. `answers` are complete, and each is its zero-based category."""
    probabilities = [
        table[:, : len(item.ranks)]
        for table, item in zip(model.compute_probabilities(NODES), model.items, strict=True)
    ]
    sums = answers.sum(axis=1, dtype=np.int64)
    rest_distributions = _iter_rest_distributions(NODE_WEIGHTS[:, None], probabilities)
    for item_probabilities, rest, categories in zip(
        probabilities, rest_distributions, answers.T, strict=True
    ):
        table = _collapse_table(_build_table(item_probabilities, rest, sums, categories))
        observed, expected = table[table[..., _EXPECTED] > 0].T
        parameter_count = item_probabilities.shape[1]
        yield FitStatistic(
            float(((observed - expected) ** 2 / expected).sum()),
            len(expected) - len(table) - parameter_count,
        )


def _iter_rest_distributions(outside: Floats, probabilities: list[Floats]) -> Iterator[Floats]:
    """Yield P(node, sum of the other items) for each item, given that of the items `outside`.

    Recursive halving takes n log n convolutions, where one pass for each item would take n^2.
    """
    if len(probabilities) == 1:
        yield outside
        return
    first, second = (
        probabilities[: len(probabilities) // 2],
        probabilities[len(probabilities) // 2 :],
    )
    for half, other_half in ((first, second), (second, first)):
        distribution = outside
        for table in other_half:
            distribution = add_item(distribution, table, range(table.shape[1]))
        yield from _iter_rest_distributions(distribution, half)


def _build_table(probabilities: Floats, rest: Floats, sums: Ints, categories: Answers) -> Floats:
    """Count the answers at every sum, and distribute each sum's total as the model expects."""
    category_count, rest_count = probabilities.shape[1], rest.shape[1]
    joint = np.zeros((rest_count + category_count - 1, category_count))
    for category, row in enumerate(probabilities.T @ rest):
        joint[category : category + rest_count, category] = row
    cells = np.bincount(sums * category_count + categories, minlength=joint.size)
    observed = cells.reshape(joint.shape)
    conditional = joint / np.maximum(joint.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.stack([observed, conditional * observed.sum(axis=1, keepdims=True)], axis=2)


def _collapse_table(table: Floats) -> Floats:
    """Merge cells until each has an expected count of 1. A merged-away cell holds zeros."""
    rows = _merge_extreme_sums(table)
    if len(rows) < 2:
        return table[:0]
    # As in mirt, these are matched by position to the rows that remain after the next step.
    is_sparse = rows[..., _EXPECTED].min(axis=1) < _MIN_EXPECTED_COUNT
    rows = _merge_single_respondents(rows)
    for index in np.flatnonzero(is_sparse[: len(rows)]):
        rows[index] = _merge_categories(rows[index])
    return _merge_sparse_rows(_merge_sparse_columns(rows))


def _merge_extreme_sums(table: Floats) -> Floats:
    """Drop the lowest, highest and unobserved sums. Pool those that rule out some category."""
    inner, max_category = table[1:-1], table.shape[1] - 1
    starts = [0, *range(max_category, len(inner) - max_category + 1)]
    rows = np.add.reduceat(inner, starts)
    return np.asarray(rows[rows[..., _OBSERVED].any(axis=1)])


def _merge_single_respondents(rows: Floats) -> Floats:
    """Merge each row of one respondent into the next row, or the last one into the previous."""
    merged = [rows[0]]
    for row in rows[1:]:
        if merged[-1][:, _OBSERVED].sum() == 1:
            row = row + merged.pop()
        merged.append(row)
    if len(merged) > 1 and merged[-1][:, _OBSERVED].sum() == 1:
        merged.append(merged.pop() + merged.pop())
    return np.array(merged)


def _merge_categories(row: Floats) -> Floats:
    """Merge the smallest cell into its smaller neighbour repeatedly, and pad on the right."""
    cells = row
    while len(cells) > 2:
        expected = cells[:, _EXPECTED]
        cells = _merge_into_neighbour(
            cells, len(cells) - 1 - int(expected[::-1].argmin()), expected
        )
        if cells[:, _EXPECTED].min() >= _MIN_EXPECTED_COUNT:
            break
    return np.vstack([cells, np.zeros((len(row) - len(cells), 2))])


def _merge_sparse_columns(rows: Floats) -> Floats:
    """Merge each nearly empty column into the one before it."""
    columns = list(rows.transpose(1, 0, 2))
    min_total = ceil(_MIN_LAST_COLUMN_MEAN * len(rows))
    while len(columns) > 2 and columns[-1][:, _EXPECTED].sum() < min_total:
        columns.append(columns.pop() + columns.pop())
    for index in range(len(columns) - 1, 0, -1):
        if (columns[index][:, _EXPECTED] > 0).mean() < _MIN_COLUMN_DENSITY:
            columns[index - 1] = columns[index - 1] + columns.pop(index)
    return np.stack(columns, axis=1)


def _merge_sparse_rows(rows: Floats) -> Floats:
    """Merge the first row with a sparse cell into its smaller neighbour, until there is none."""
    while len(rows) > 1:
        expected = rows[..., _EXPECTED]
        is_sparse = ((expected > 0) & (expected < _MIN_EXPECTED_COUNT)).any(axis=1)
        if not is_sparse.any():
            break
        sizes = rows[..., _OBSERVED].sum(axis=1)
        rows = _merge_into_neighbour(rows, int(is_sparse.argmax()), sizes)
    return rows


def _merge_into_neighbour(entries: Floats, index: int, sizes: Floats) -> Floats:
    """Remove `entries[index]`, and add it to the smaller adjacent entry. The earlier wins a tie."""
    neighbours = [each for each in (index - 1, index + 1) if 0 <= each < len(entries)]
    merged = entries.copy()
    merged[min(neighbours, key=lambda each: sizes[each])] += entries[index]
    return np.delete(merged, index, axis=0)
