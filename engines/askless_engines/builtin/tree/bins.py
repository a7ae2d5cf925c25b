"""Predictors as bin indices, which is all that growing a tree needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from askless_engines.core.arrays import Floats, Ints

# Up to this many edges, comparing with each is faster than a binary search.
_MAX_COMPARED_EDGES = 48


@dataclass(frozen=True, eq=False)
class BinnedPredictors:
    """One bin per unique value of each predictor, in order, and a last bin for missing values.

    An empty bin has no effect on a tree, so subsets of the rows can share one binning.

    Attributes:
        indices: The bin of each cell, shape (row_count, predictor_count).
        bin_predictors: The predictor of each bin but the last.
        bin_values: The value of each bin. That of the last is NaN.
    """

    indices: Ints
    bin_predictors: Ints
    bin_values: Floats

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def missing_bin(self) -> int:
        return len(self.bin_predictors)

    @cached_property
    def bin_starts(self) -> Ints:
        """The first bin of each predictor, followed by `missing_bin`."""
        return self.bin_predictors.searchsorted(np.arange(self.indices.shape[1] + 1))

    def take(self, rows: Ints | slice) -> Self:
        """Return the same bins with only `rows`."""
        return replace(self, indices=self.indices[rows])

    def decode_values(self) -> Floats:
        """Return the values, shape (row_count, predictor_count), with NaN for missing ones."""
        return self.bin_values.take(self.indices)

    def drop_empty_bins(self) -> Self:
        """Return the same rows, with only the bins that contain one."""
        is_kept = np.bincount(self.indices.ravel(), minlength=self.missing_bin + 1) > 0
        is_kept[self.missing_bin] = True
        return type(self)(
            indices=(is_kept.cumsum() - 1).astype(self.indices.dtype).take(self.indices),
            bin_predictors=self.bin_predictors[is_kept[:-1]],
            bin_values=self.bin_values[is_kept],
        )


def bin_predictors(predictors: Floats | BinnedPredictors) -> BinnedPredictors:
    """Bin an array of shape (row_count, predictor_count), unless it is binned already."""
    if isinstance(predictors, BinnedPredictors):
        return predictors
    columns = np.ascontiguousarray(predictors.T)
    unique_values = [np.unique(column[~np.isnan(column)]) for column in columns]
    bin_counts = np.array([len(values) for values in unique_values], dtype=np.int64)
    indices = np.empty(columns.shape, dtype=np.min_scalar_type(bin_counts.sum()))
    for index, offset in enumerate((bin_counts.cumsum() - bin_counts).tolist()):
        indices[index] = count_edges_below(unique_values[index], columns[index])
        indices[index] += offset
    indices[np.isnan(columns)] = bin_counts.sum()
    return BinnedPredictors(
        indices=np.ascontiguousarray(indices.T),
        bin_predictors=np.repeat(np.arange(len(bin_counts)), bin_counts),
        bin_values=np.concatenate([*unique_values, [np.nan]]),
    )


def count_edges_below(edges: Floats, values: Floats) -> Ints:
    """Count the sorted `edges` below each of `values`. The count for NaN is arbitrary."""
    if len(edges) > _MAX_COMPARED_EDGES:
        return edges.searchsorted(values)
    return np.asarray((edges[:, None] < values).view(np.uint8).sum(axis=0, dtype=np.uint8))
