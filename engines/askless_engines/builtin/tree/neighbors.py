"""Euclidean nearest neighbors by matrix products, among rows of which many may be duplicates."""

import numpy as np
from numpy.typing import NDArray

from askless_engines.core.arrays import Floats, Ints, group_equal_rows

# Distances are computed in blocks of about this many, which fit in the CPU cache.
_BLOCK_CELLS = 500_000


def find_nearest_rows(points: Floats, neighbor_count: int) -> Ints:
    """Return each row's nearest other rows, nearest first, shape (row_count, neighbor_count).

    Equal rows are all represented by the index of the first of them.

    Args:
        points: Shape (row_count, dimension_count). Distances are computed in single precision, so
            the columns must be centered.
        neighbor_count: Less than `row_count`.
    """
    points32 = np.ascontiguousarray(points, np.float32)
    first_rows, inverse = group_equal_rows(points32)
    counts = np.bincount(inverse)
    # The first point wins an exact tie, so their order must not depend on their values.
    order = first_rows.argsort()
    first_rows, counts, inverse = first_rows[order], counts[order], order.argsort()[inverse]
    nearest = _rank_distinct_points(points32[first_rows], min(neighbor_count + 1, len(first_rows)))
    # A point fills one rank for each of its rows, apart from the row whose neighbors are sought.
    rank_ends = counts[nearest].cumsum(axis=1) - 1
    columns = (rank_ends[:, None, :] <= np.arange(neighbor_count)[:, None]).sum(axis=2)
    return first_rows[np.take_along_axis(nearest, columns, axis=1)][inverse]


def _rank_distinct_points(points: NDArray[np.float32], rank_count: int) -> Ints:
    """Return each point's own index and then its neighbors', shape (point_count, rank_count)."""
    # For a fixed x, |x - y|^2 has the same order as |y|^2 / 2 - x . y, which is one product.
    queries = np.column_stack([-points, np.ones(len(points), np.float32)])
    references = np.vstack([points.T, (points**2).sum(axis=1) / 2])
    nearest = np.arange(len(points)).repeat(rank_count).reshape(-1, rank_count)
    block_size = 1 + _BLOCK_CELLS // len(points)
    for start in range(0, len(points), block_size):
        block = nearest[start : start + block_size]
        distances, rows = queries[start : start + block_size] @ references, np.arange(len(block))
        # For a few ranks, repeated `argmin` is several times as fast as `argpartition`.
        for rank in range(1, rank_count):
            distances[rows, block[:, rank - 1]] = np.inf
            block[:, rank] = distances.argmin(axis=1)
    return nearest
