"""The statistics on both sides of every candidate split of a node, and the best of those splits.

A histogram is cumulative within each predictor, and has shape (3, statistic_count, bin_count).
Candidate `i` splits after bin `i`. The first axis holds the statistics of the rows below the
split, of those above it, and of both. Histograms of disjoint rows are additive.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from askless_engines.builtin.tree.bins import BinnedPredictors
from askless_engines.builtin.tree.criteria import Criterion
from askless_engines.core.arrays import Floats, Ints

# Gains and losses within this relative tolerance are tied, so that rounding decides nothing.
TOLERANCE = 1e-10

_MIN_LEAF_ROWS = 7
# Histograms are accumulated in blocks of about this many cells, which fit in the CPU cache.
_BLOCK_CELLS = 100_000


class BestSplit(NamedTuple):
    """A split, and the rows that it divides. `low_rows` is the side with the lower mean target."""

    predictor: int
    threshold: float
    is_increasing: bool  # Whether `low_rows` are those below the threshold.
    low_rows: Ints
    high_rows: Ints
    missing_rows: Ints


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Binned predictors, with the targets of the same rows."""

    predictors: BinnedPredictors
    criterion: Criterion

    def is_sparse(self, rows: Ints) -> bool:
        """Return whether `rows` leave most bins empty, as with continuous predictors."""
        cell_count: int = len(rows) * self.predictors.indices.shape[1]
        return 2 * cell_count < self.predictors.missing_bin

    def compact(self, rows: Ints) -> Self:
        """Return only `rows`, with only the bins that they occupy."""
        return type(self)(self.predictors.take(rows).drop_empty_bins(), self.criterion.take(rows))

    def build_histogram(self, rows: Ints) -> Floats:
        """Accumulate the statistics of `rows`, which must not be empty."""
        indices, bin_count = self.predictors.indices, self.predictors.missing_bin
        block_size = 1 + max(_BLOCK_CELLS, 8 * bin_count) // indices.shape[1]
        blocks = (rows[start : start + block_size] for start in range(0, len(rows), block_size))
        statistics = reduce(
            np.add,
            (
                self.criterion.compute_statistics(block, indices.take(block, 0), bin_count + 1)
                for block in blocks
            ),
        )
        cumulative = np.zeros(statistics.shape)
        cumulative[:, 1:] = statistics[:, :-1].cumsum(axis=1)
        limits = cumulative.take(self.predictors.bin_starts, axis=1)
        starts = limits[:, :-1].repeat(self._bin_counts, axis=1)
        ends = limits[:, 1:].repeat(self._bin_counts, axis=1)
        histogram = np.empty((3, *starts.shape))
        np.subtract(cumulative[:, 1:], starts, out=histogram[0])
        np.subtract(ends, cumulative[:, 1:], out=histogram[1])
        np.subtract(ends, starts, out=histogram[2])
        return histogram

    def find_best_split(self, rows: Ints, histogram: Floats) -> BestSplit | None:
        """Return the split with the largest impurity decrease, if any. The first wins a tie."""
        criterion, sizes = self.criterion, self.criterion.count_rows(histogram)
        is_allowed = np.minimum(sizes[0], sizes[1]) >= _MIN_LEAF_ROWS
        purities = criterion.compute_purity(histogram)
        child_purities = (purities[0] + purities[1]) * is_allowed
        gains = (child_purities - purities[2]) * is_allowed
        max_gain, tolerance = gains.max(initial=0), TOLERANCE * child_purities.max(initial=0)
        if max_gain <= tolerance:
            return None
        # An empty bin repeats the candidate before it, so the first of the best is occupied.
        best = int((gains >= max_gain - tolerance).argmax())
        next_bin = best + int((sizes[0, best:] > sizes[0, best]).argmax())
        predictor, values = int(self.predictors.bin_predictors[best]), self.predictors.bin_values
        bins = self.predictors.indices[:, predictor][rows]
        is_below, is_missing = bins <= best, bins == self.predictors.missing_bin
        below, above = rows.compress(is_below), rows.compress(is_below == is_missing)
        below_mean, above_mean = map(criterion.compute_mean, histogram[:2, :, best].tolist())
        is_increasing = below_mean < above_mean
        return BestSplit(
            predictor=predictor,
            threshold=float(values[best] + values[next_bin]) / 2,
            is_increasing=is_increasing,
            low_rows=below if is_increasing else above,
            high_rows=above if is_increasing else below,
            missing_rows=rows.compress(is_missing),
        )

    @cached_property
    def _bin_counts(self) -> Ints:
        return np.diff(self.predictors.bin_starts)
