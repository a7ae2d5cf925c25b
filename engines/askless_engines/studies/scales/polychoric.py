"""Polychoric correlations, by the two-step estimator (Olsson, 1979).

Each item's levels are modeled as intervals of a latent standard normal variable. The thresholds
come from each pair's marginal proportions, and the correlation then maximizes the likelihood of the
pair's contingency table.

An array of tables has shape (pairs, levels, levels), with pairs in `np.triu_indices` order. In the
formulas, h and k are the row and column thresholds and rho is the correlation.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from askless_engines.core.arrays import Answers, Floats, Mask
from askless_engines.studies.scales.sample import recode_answers

# Merging adjacent levels leaves the latent correlation unchanged, and bounds the table size.
_MAX_LEVELS = 7
_MAX_CORRELATION = 0.995
_MAX_THRESHOLD = 8.0  # replaces an infinite threshold
_BATCH_SIZE = 4_096
_MAX_NEWTON_ITERATIONS = 30
_NEWTON_TOLERANCE = 1e-3
# A Newton step covers at most this fraction of the distance to a correlation of -1 or 1.
_MAX_STEP_FRACTION = 0.6


@dataclass(frozen=True, eq=False)
class PolychoricCorrelations:
    """The estimate for each pair of items.

    Attributes:
        correlations: Shape (pairs,).
        weights: Shape (pairs,). The inverse sampling variance, or 0 if the pair is not estimable.
        respondent_counts: Shape (pairs,). The number who answered both items.
        influence: Shape (pairs, levels, levels). The change in the correlation that one respondent
            in each cell causes.
    """

    correlations: Floats
    weights: Floats
    respondent_counts: Floats
    influence: Floats

    @classmethod
    def from_levels(cls, levels: Answers) -> Self:
        """Estimate the correlations from `levels`, with shape (respondents, items)."""
        tables = _build_contingency_tables(levels, int(levels.max()) + 1)
        batches = [
            _estimate_batch(tables[start : start + _BATCH_SIZE])
            for start in range(0, len(tables), _BATCH_SIZE)
        ]
        return cls(
            correlations=np.concatenate([batch.correlations for batch in batches]),
            weights=np.concatenate([batch.weights for batch in batches]),
            respondent_counts=np.concatenate([batch.respondent_counts for batch in batches]),
            influence=np.concatenate([batch.influence for batch in batches]),
        )

    def estimate_without_rows(self, levels: Answers) -> Floats:
        """Approximate, to first order, the correlations after removing the rows in `levels`."""
        tables = _build_contingency_tables(levels, self.influence.shape[1])
        remaining_counts = np.maximum(self.respondent_counts - _sum_cells(tables), 1)
        removed_influence = _sum_cells(tables * self.influence)
        return self.correlations - removed_influence * self.respondent_counts / remaining_counts


class _CellProbabilities(NamedTuple):
    """Tables of the bivariate normal cell probabilities, and their derivatives in rho."""

    values: Floats
    first_derivatives: Floats
    second_derivatives: Floats


def merge_levels(levels: Answers) -> Answers:
    """Bin each item that has more than `_MAX_LEVELS` levels into quantile groups."""
    merged = levels.copy()
    for item in np.flatnonzero(levels.max(axis=0) >= _MAX_LEVELS):
        column = levels[:, item]
        counts = np.bincount(column[column >= 0])
        mid_quantiles = (counts.cumsum() - counts / 2) / counts.sum()
        merged[:, item] = recode_answers(column, (mid_quantiles * _MAX_LEVELS).astype(np.int64))
    return merged


def compute_thresholds(counts: Floats) -> Floats:
    """Compute the normal quantiles of the cumulative proportions of `counts`.

    Args:
        counts: Shape (..., levels).

    Returns:
        The thresholds, with shape (..., levels - 1).
    """
    cumulative_counts = counts.cumsum(axis=-1)
    proportions = cumulative_counts[..., :-1] / np.maximum(cumulative_counts[..., -1:], 1e-9)
    # Owen's formula divides by the thresholds, so none may be exactly 0.
    return np.asarray(ndtri(proportions).clip(-_MAX_THRESHOLD, _MAX_THRESHOLD) + 1e-11)


def _build_contingency_tables(levels: Answers, level_count: int) -> Floats:
    """Cross-tabulate every pair of items, as the Gram matrix of their one-hot encoding."""
    item_count = levels.shape[1]
    counts = np.zeros((item_count * level_count, item_count * level_count), dtype=np.float32)
    level_codes = np.arange(level_count, dtype=np.int8)
    for start in range(0, len(levels), _BATCH_SIZE):
        one_hot = levels[start : start + _BATCH_SIZE, :, None] == level_codes
        indicators = one_hot.reshape(len(one_hot), -1).astype(np.float32)
        counts += indicators.T @ indicators
    first_items, second_items = np.triu_indices(item_count, 1)
    blocks = counts.reshape(item_count, level_count, item_count, level_count)
    return blocks[first_items, :, second_items].astype(float)


def _estimate_batch(tables: Floats) -> PolychoricCorrelations:
    """Estimate each table's correlation. One with a single row or column gets 0, with weight 0."""
    respondent_counts = _sum_cells(tables)
    row_counts = (tables.sum(axis=2) > 0).sum(axis=1)
    column_counts = (tables.sum(axis=1) > 0).sum(axis=1)
    estimable = (row_counts > 1) & (column_counts > 1)
    proportions = _correct_zero_cell(tables, (row_counts == 2) & (column_counts == 2))[estimable]
    proportions /= respondent_counts[estimable, None, None]

    correlations, weights = np.zeros(len(tables)), np.zeros(len(tables))
    influence = np.zeros_like(tables)
    rho = _maximize_likelihood(proportions)
    correlations[estimable] = rho
    influence[estimable] = _compute_influence(proportions, rho)
    # The asymptotic variance of the latent variables' own correlation, (1 - rho²)², is a lower
    # bound. A sparse table's estimate can fall below it.
    variances = np.maximum(_sum_cells(proportions * influence[estimable] ** 2), (1 - rho**2) ** 2)
    weights[estimable] = respondent_counts[estimable] / variances
    influence /= np.maximum(respondent_counts, 1)[:, None, None]
    return PolychoricCorrelations(correlations, weights, respondent_counts, influence)


def _correct_zero_cell(tables: Floats, is_two_by_two: Mask) -> Floats:
    """Add 0.5 to the only zero cell of each 2 x 2 table, keeping the table's margins.

    Without this continuity correction, the estimate would be -1 or 1.
    """
    observed_rows, observed_columns = tables.sum(axis=2) > 0, tables.sum(axis=1) > 0
    observed_cells = observed_rows[:, :, None] & observed_columns[:, None, :]
    zero_cells = observed_cells & (tables == 0)
    zero_cells &= (is_two_by_two & (_sum_cells(zero_cells) == 1))[:, None, None]
    row_signs = np.where(zero_cells.any(axis=2), 1, -1)
    column_signs = np.where(zero_cells.any(axis=1), 1, -1)
    signs = row_signs[:, :, None] * column_signs[:, None, :] * observed_cells
    return np.asarray(tables + 0.5 * signs * zero_cells.any(axis=(1, 2), keepdims=True))


def _maximize_likelihood(proportions: Floats) -> Floats:
    """Find the rho that maximizes sum(proportions * log(cell probabilities)) for each table.

    Newton's method runs on all tables at once, and drops each table as it converges.
    """
    rho, active = np.zeros(len(proportions)), np.arange(len(proportions))
    for _ in range(_MAX_NEWTON_ITERATIONS):
        observed, current = proportions[active], rho[active]
        cells = _compute_cell_probabilities(*_broadcast_parameters(observed, current))
        scores = cells.first_derivatives / cells.values
        squared_score = _sum_cells(observed * scores**2)
        curvature = squared_score - _sum_cells(observed * cells.second_derivatives / cells.values)
        # The lower bound keeps the step an ascent where the log-likelihood is not concave.
        curvature = np.maximum(curvature, squared_score / 4) + 1e-12
        step = np.clip(
            _sum_cells(observed * scores) / curvature,
            -_MAX_STEP_FRACTION * (1 + current),
            _MAX_STEP_FRACTION * (1 - current),
        )
        rho[active] = np.clip(current + step, -_MAX_CORRELATION, _MAX_CORRELATION)
        active = active[np.abs(rho[active] - current) > _NEWTON_TOLERANCE]
        if not len(active):
            break
    return rho


def _compute_influence(proportions: Floats, rho: Floats) -> Floats:
    """Compute the influence function of rho for each cell, as in the sandwich estimator.

    It is the cell's score, corrected for the estimation of both sets of thresholds, then centered
    and divided by the Fisher information.
    """
    h, k, r = _broadcast_parameters(proportions, rho)
    cells = _compute_cell_probabilities(h, k, r)
    scores = cells.first_derivatives / cells.values
    cell_weights = proportions * scores / cells.values
    row_correction = _compute_threshold_correction(cell_weights, h, k, r)
    column_correction = _compute_threshold_correction(
        *(array.transpose(0, 2, 1) for array in (cell_weights, k, h, r))
    )
    influence = scores - row_correction[:, :, None] - column_correction[:, None, :]
    influence -= _sum_cells(proportions * influence)[:, None, None]
    information = _sum_cells(proportions * scores**2)[:, None, None]
    return np.asarray(influence / (information + 1e-12))


def _compute_threshold_correction(cell_weights: Floats, h: Floats, k: Floats, r: Floats) -> Floats:
    """Compute the effect on the score that a respondent in each row has through the thresholds h.

    Returns:
        Shape (pairs, levels).
    """
    # P(column | the row's latent variable equals h)
    conditional = np.diff(ndtr((k - r * h) / np.sqrt(1 - r**2)), prepend=0, append=1)
    threshold_effects = (conditional * -np.diff(cell_weights, axis=1)).sum(axis=2)
    # A respondent moves every threshold above their row. The last row has none.
    return np.pad(threshold_effects[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))


def _broadcast_parameters(proportions: Floats, rho: Floats) -> tuple[Floats, Floats, Floats]:
    """Return h, k and rho, in shapes that broadcast to (pairs, levels - 1, levels - 1)."""
    row_thresholds = compute_thresholds(proportions.sum(axis=2))
    column_thresholds = compute_thresholds(proportions.sum(axis=1))
    return row_thresholds[:, :, None], column_thresholds[:, None, :], rho[:, None, None]


def _compute_cell_probabilities(h: Floats, k: Floats, r: Floats) -> _CellProbabilities:
    """Compute the cell probabilities, as second differences of the bivariate normal CDF.

    The CDF comes from Owen's T function (Owen, 1956). Its derivative in rho is the density.
    """
    variance = 1 - r**2
    deviation = np.sqrt(variance)
    quadratic_form = h**2 + k**2 - 2 * r * h * k
    cdf = (ndtr(h) + ndtr(k) - (h * k < 0)) / 2
    cdf -= owens_t(h, (k - r * h) / (h * deviation)) + owens_t(k, (h - r * k) / (k * deviation))
    density = np.exp(-quadratic_form / (2 * variance)) / (2 * np.pi * deviation)
    density_derivative = density * (r + h * k - r * quadratic_form / variance) / variance
    # The CDF minus its value under independence is 0 at every infinite threshold.
    row_marginals = np.diff(ndtr(h), axis=1, prepend=0, append=1)
    column_marginals = np.diff(ndtr(k), axis=2, prepend=0, append=1)
    dependence = _compute_cell_differences(cdf - ndtr(h) * ndtr(k))
    return _CellProbabilities(
        values=np.maximum(row_marginals * column_marginals + dependence, 1e-13),
        first_derivatives=_compute_cell_differences(density),
        second_derivatives=_compute_cell_differences(density_derivative),
    )


def _compute_cell_differences(corners: Floats) -> Floats:
    """Take second differences of values at the finite thresholds, with 0 at the infinite ones."""
    return np.diff(np.diff(np.pad(corners, ((0, 0), (1, 1), (1, 1))), axis=1), axis=2)


def _sum_cells(tables: Floats | Mask) -> Floats:
    return np.asarray(tables.sum(axis=(1, 2)))
