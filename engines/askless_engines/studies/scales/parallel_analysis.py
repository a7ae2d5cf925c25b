"""Parallel analysis (Horn, 1965), with permuted answers as the null distribution."""

from dataclasses import dataclass

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.studies.scales.sample import OrdinalSample

# Null correlations scale with 1 / sqrt(n), so a subsample is permuted and then rescaled.
_MAX_PERMUTED_ROWS = 2_000
_BATCH_SIZE = 4_096
_NULL_QUANTILE = 0.95


@dataclass(frozen=True, eq=False)
class ParallelAnalysis:
    """Eigenvalues of the Pearson correlation matrix, with shape (items,), in descending order."""

    eigenvalues: Floats
    null_eigenvalues: Floats  # the 95th percentile of each eigenvalue under permutation

    @property
    def factor_count(self) -> int:
        """The number of leading eigenvalues that exceed their null eigenvalues."""
        return int(np.cumprod(self.eigenvalues > self.null_eigenvalues).sum())


def run_parallel_analysis(
    sample: OrdinalSample,
    permutation_count: int,
    rng: np.random.Generator,
    progress: Progress = ignore_progress,
) -> ParallelAnalysis:
    """Compute the observed eigenvalues, and those of samples with each item permuted separately.

    Missing answers are handled by pairwise deletion.
    """
    batches = (slice(start, start + _BATCH_SIZE) for start in range(0, len(sample), _BATCH_SIZE))
    moments = np.asarray(sum(_compute_pair_moments(sample.get_scores(rows)) for rows in batches))
    scores = _standardize_columns(sample.get_scores(slice(_MAX_PERMUTED_ROWS)))
    # Rescale each pair's null correlation to the number of respondents who answered both items.
    pair_counts = moments[0]
    scale = np.where(pair_counts > 1, np.sqrt(len(scores) / np.maximum(pair_counts - 1, 1)), 0)
    null_eigenvalues = []
    for iteration in range(permutation_count):
        rng.permuted(scores, axis=0, out=scores)
        null_eigenvalues.append(_compute_eigenvalues(scores.T @ scores * scale))
        progress((iteration + 1) / permutation_count)
    return ParallelAnalysis(
        eigenvalues=_compute_eigenvalues(_compute_correlations(moments)),
        null_eigenvalues=np.quantile(null_eigenvalues, _NULL_QUANTILE, axis=0),
    )


def _compute_pair_moments(scores: Floats) -> Floats:
    """Sum 1, x_i, x_i² and x_i x_j over the rows in which items i and j are both answered.

    Args:
        scores: Shape (rows, items), with NaN where missing.

    Returns:
        The four sums, with shape (4, items, items).
    """
    answered, filled = (~np.isnan(scores)).astype(float), np.nan_to_num(scores)
    return np.stack(
        [answered.T @ answered, filled.T @ answered, filled.T**2 @ answered, filled.T @ filled]
    )


def _compute_correlations(moments: Floats) -> Floats:
    """Compute Pearson correlations from the pair moments. A pair without variance gets 0."""
    counts, sums, squares, products = moments
    deviations = np.sqrt(np.maximum(counts * squares - sums**2, 0))
    covariances = counts * products - sums * sums.T
    return np.asarray(covariances / np.maximum(deviations * deviations.T, 1e-9))


def _standardize_columns(scores: Floats) -> Floats:
    """Impute each column's mean for NaN, and scale the column to mean 0 and norm 1."""
    means = np.nansum(scores, axis=0) / np.maximum((~np.isnan(scores)).sum(axis=0), 1)
    centered = np.nan_to_num(scores - means)
    return np.asfortranarray(centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-9))


def _compute_eigenvalues(correlations: Floats) -> Floats:
    """Set the diagonal of `correlations` to 1, and return its eigenvalues in descending order."""
    np.fill_diagonal(correlations, 1)
    return np.asarray(np.linalg.eigvalsh(correlations)[::-1], dtype=float)
