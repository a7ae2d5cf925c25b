"""Splitting and pruning criteria for classification and regression trees.

A criterion summarizes a group of rows by sufficient statistics, which are additive over disjoint
groups. One group's are a list of floats, and those of many have shape
(..., statistic_count, group_count).
"""

from dataclasses import dataclass, replace
from operator import mul
from typing import Protocol, Self

import numpy as np

from askless_engines.core.arrays import Floats, Ints

Statistics = list[float]


class Criterion(Protocol):
    """The target of a tree, with its impurity and its loss."""

    def take(self, rows: Ints) -> Self:
        """Return the criterion with only the targets of `rows`."""

    def compute_statistics(self, rows: Ints, bin_indices: Ints, bin_count: int) -> Floats | Ints:
        """Return the statistics of each bin, shape (statistic_count, bin_count).

        Args:
            rows: Row indices, shape (row_count,).
            bin_indices: The bins that each row adds to, shape (row_count, bins_per_row).
            bin_count: The number of bins.
        """

    def summarize_rows(self, rows: Ints) -> Statistics:
        """Return the statistics of `rows` as one group."""

    def count_rows(self, statistics: Floats) -> Floats:
        """Return the number of rows in each group."""

    def compute_mean(self, statistics: Statistics) -> float:
        """Return the mean target of one group."""

    def compute_purity(self, statistics: Floats) -> Floats:
        """Return each group's purity. A split's gain in total purity is its impurity decrease."""

    def compute_loss(self, statistics: Statistics, node_statistics: Statistics) -> float:
        """Return one group's loss under the prediction that is optimal for `node_statistics`."""


@dataclass(frozen=True, eq=False)
class Gini(Criterion):
    """Splits by Gini impurity and prunes by misclassified weight. Statistics are class counts."""

    labels: Ints  # (row_count,)
    class_weights: Floats  # (class_count,): the weight of one row of each class, at least 1

    def take(self, rows: Ints) -> Self:
        """Return the criterion with only the labels of `rows`."""
        return replace(self, labels=self.labels[rows])

    def compute_statistics(self, rows: Ints, bin_indices: Ints, bin_count: int) -> Ints:
        """Count the rows of each class in each bin."""
        cell_count = bin_count * len(self.class_weights)
        # Adding in a narrow type is several times as fast.
        offsets = (bin_count * self.labels.take(rows)).astype(np.min_scalar_type(cell_count))
        counts = np.bincount((bin_indices + offsets[:, None]).ravel(), minlength=cell_count)
        return counts.reshape(-1, bin_count)

    def summarize_rows(self, rows: Ints) -> Statistics:
        """Count the rows of each class."""
        counts = np.bincount(self.labels.take(rows), minlength=len(self.class_weights))
        return list(map(float, counts.tolist()))

    def count_rows(self, statistics: Floats) -> Floats:
        """Sum the class counts."""
        return np.asarray(statistics.sum(axis=-2))

    def compute_mean(self, statistics: Statistics) -> float:
        """Return the weighted mean class index."""
        weights = self._weight_counts(statistics)
        return sum(index * weight for index, weight in enumerate(weights)) / sum(weights)

    def compute_purity(self, statistics: Floats) -> Floats:
        """Return sum(w^2) / sum(w) for weighted counts w, which is sum(w) * (1 - Gini impurity)."""
        totals = np.maximum(self.class_weights @ statistics, 1)
        return np.asarray(self.class_weights**2 @ statistics**2 / totals)

    def compute_loss(self, statistics: Statistics, node_statistics: Statistics) -> float:
        """Return the weight of the rows outside the node's majority class."""
        weights, node_weights = map(self._weight_counts, (statistics, node_statistics))
        return sum(weights) - weights[node_weights.index(max(node_weights))]

    def _weight_counts(self, statistics: Statistics) -> list[float]:
        return list(map(mul, statistics, self.class_weights.tolist()))


@dataclass(frozen=True, eq=False)
class SquaredError(Criterion):
    """Splits and prunes by squared error.

    Statistics are the count and the sum. Only the loss needs the sum of squares, so only
    `summarize_rows` appends it.
    """

    targets: Floats  # (row_count,)

    def take(self, rows: Ints) -> Self:
        """Return the criterion with only the targets of `rows`."""
        return replace(self, targets=self.targets[rows])

    def compute_statistics(self, rows: Ints, bin_indices: Ints, bin_count: int) -> Floats:
        """Return the count and the sum of the targets in each bin."""
        targets = self.targets.take(rows).repeat(bin_indices.shape[1])
        bins = bin_indices.astype(np.intp).ravel()
        return np.array([np.bincount(bins, None, bin_count), np.bincount(bins, targets, bin_count)])

    def summarize_rows(self, rows: Ints) -> Statistics:
        """Return the count, sum and sum of squares of the targets."""
        targets = self.targets.take(rows)
        return [float(len(rows)), float(targets.sum()), float((targets**2).sum())]

    def count_rows(self, statistics: Floats) -> Floats:
        """Return the counts."""
        return statistics[..., 0, :]

    def compute_mean(self, statistics: Statistics) -> float:
        """Return sum / count."""
        return statistics[1] / statistics[0]

    def compute_purity(self, statistics: Floats) -> Floats:
        """Return sum^2 / count, which is the sum of squares minus the squared error."""
        return np.asarray(statistics[..., 1, :] ** 2 / np.maximum(statistics[..., 0, :], 1))

    def compute_loss(self, statistics: Statistics, node_statistics: Statistics) -> float:
        """Return the sum of squared differences from the node's mean."""
        count, total, sum_of_squares = statistics
        prediction = self.compute_mean(node_statistics)
        return sum_of_squares - 2 * prediction * total + count * prediction**2
