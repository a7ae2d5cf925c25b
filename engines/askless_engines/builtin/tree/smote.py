"""SMOTE (Chawla et al., 2002), applied to every class as in Zheng, Cheon and Katz (2020).

imbalanced-learn's implementation rejects missing values, and imputing them would invent answers.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.tree.bins import BinnedPredictors, count_edges_below
from askless_engines.builtin.tree.neighbors import find_nearest_rows
from askless_engines.core.arrays import Floats, Ints

_NEIGHBOR_COUNT = 5
# Zheng et al. oversample each class to 20,000 rows, which is five times their total sample.
_OVERSAMPLING_FACTOR = 5
_MAX_CLASS_ROWS = 20_000


class _Draws(NamedTuple):
    """Synthetic row i is origins[i] + fractions[i] * (neighbors[i] - origins[i])."""

    origins: Ints
    neighbors: Ints
    fractions: Floats


def oversample_classes(
    predictors: BinnedPredictors, labels: Ints, seed: int
) -> tuple[BinnedPredictors, Ints]:
    """Append synthetic rows until every class reaches a common minimum size.

    Args:
        predictors: The original rows.
        labels: Class indices, shape (row_count,).
        seed: The same seed gives the same rows.

    Returns:
        The predictors and labels of the original rows, followed by those of the synthetic rows.
    """
    rng = np.random.default_rng(seed)
    target_size = min(_OVERSAMPLING_FACTOR * len(labels), _MAX_CLASS_ROWS)
    predictors = predictors.drop_empty_bins()
    values = predictors.decode_values()
    class_draws = [
        _draw_pairs(values, np.flatnonzero(labels == label), target_size - class_size, rng)
        for label, class_size in zip(*np.unique(labels, return_counts=True), strict=True)
        if class_size < target_size
    ]
    if not class_draws:
        return predictors, labels
    draws = _Draws(*map(np.concatenate, zip(*class_draws, strict=True)))
    indices = np.vstack([predictors.indices, _interpolate_rows(predictors, values, draws)])
    return replace(predictors, indices=indices), np.append(labels, labels[draws.origins])


def _draw_pairs(values: Floats, rows: Ints, sample_count: int, rng: np.random.Generator) -> _Draws:
    """Draw origins evenly from `rows`, each with one of its nearest neighbors among them."""
    origins = np.resize(rng.permutation(len(rows)), sample_count)
    if len(rows) == 1:
        return _Draws(rows[origins], rows[origins], np.zeros(sample_count))
    neighbor_count = min(_NEIGHBOR_COUNT, len(rows) - 1)
    nearest = find_nearest_rows(_scale_for_distance(values[rows]), neighbor_count)
    neighbors = nearest[origins, rng.integers(neighbor_count, size=sample_count)]
    return _Draws(rows[origins], rows[neighbors], rng.random(sample_count))


def _scale_for_distance(rows: Floats) -> Floats:
    """Center each predictor, divide it by its range, and impute its mean for missing values."""
    is_observed = ~np.isnan(rows)
    means = rows.sum(axis=0, where=is_observed) / np.maximum(is_observed.sum(axis=0), 1)
    ranges = np.fmax.reduce(rows) - np.fmin.reduce(rows)
    scaled: Floats = rows - means
    scaled /= np.where(ranges > 0, ranges, np.inf)
    scaled[~is_observed] = 0
    return scaled


def _interpolate_rows(predictors: BinnedPredictors, values: Floats, draws: _Draws) -> Ints:
    """Return the bins of the synthetic rows, shape (sample_count, predictor_count).

    Each value is rounded to the nearest original one. Otherwise a tree uses splits to separate
    values, such as 1.3, that no answer can have. The origin's missing values are kept.
    `predictors` must have no empty bin.
    """
    dtype, missing_bin = predictors.indices.dtype, predictors.missing_bin
    indices = np.full((values.shape[1], len(draws.origins)), missing_bin, dtype)
    columns, bin_ranges = np.ascontiguousarray(values.T), pairwise(predictors.bin_starts.tolist())
    for column, (start, end), output in zip(columns, bin_ranges, indices, strict=True):
        if start == end:
            continue
        origins, synthetic = column.take(draws.origins), column.take(draws.neighbors)
        if has_missing := np.isnan(column).any():
            np.copyto(synthetic, origins, where=np.isnan(synthetic))
        synthetic -= origins
        synthetic *= draws.fractions
        synthetic += origins
        observed_values = predictors.bin_values[start:end]
        output[:] = count_edges_below((observed_values[:-1] + observed_values[1:]) / 2, synthetic)
        output += start
        if has_missing:
            output[np.isnan(origins)] = missing_bin
    return indices.T
