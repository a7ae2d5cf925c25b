"""Detects duplicated rows, as produced by a join with a table of visits or by overlapping exports.

A duplicate adds no information, and in a training fold it leaks the test row. Respondents also
give identical answers by chance, but then others give nearly identical ones. Duplication is
therefore inferred from repeats of *isolated* patterns: those with no other pattern at Hamming
distance 1.
"""

import numpy as np
from numpy.typing import ArrayLike

from askless_engines.core.arrays import Answers, Floats, Ints, Mask

# By chance about 1% of isolated patterns repeat, and up to 8% on ten binary items.
_MAX_REPEAT_RATE = 0.1
_REPEAT_COUNT_MARGIN = 10
# Short paths through an adaptive test are isolated and repeat without any duplication.
_MIN_ANSWERED_FRACTION = 0.8
# Straight-line responders share a pattern that may be isolated, so counts are winsorized.
_WINSORIZING_QUANTILE = 0.95


def find_duplicate_sources(answers: Answers) -> Ints:
    """Return, for each row, the index of the row that it duplicates, or else its own index.

    If duplication is detected, each isolated pattern is one respondent. The rows of any other
    pattern are divided among respondents who each have the mean number of duplicates.
    """
    weights = np.asarray(np.random.default_rng(0).integers(2**63, size=answers.shape[1]))
    hashes = np.einsum("ri,i->r", answers, weights)
    _, pattern_indices, row_counts = np.unique(hashes, return_inverse=True, return_counts=True)
    if not _has_excess_repeats(row_counts):
        return np.arange(len(answers))
    pattern_rows = np.empty(len(row_counts), np.int64)  # any one row of each pattern
    pattern_rows[pattern_indices] = np.arange(len(answers))
    is_isolated = _find_isolated_patterns(answers[pattern_rows], hashes[pattern_rows], weights)
    isolated_counts = row_counts[is_isolated]
    if not _has_excess_repeats(isolated_counts):
        return np.arange(len(answers))
    max_count = np.quantile(isolated_counts, _WINSORIZING_QUANTILE)
    rows_per_respondent = isolated_counts.clip(max=max_count).mean()
    estimated_counts = np.rint(row_counts / rows_per_respondent).clip(min=1).astype(int)
    respondent_counts = np.where(is_isolated, 1, estimated_counts)
    return _assign_source_rows(pattern_indices, row_counts, respondent_counts)


def _has_excess_repeats(row_counts: Ints) -> bool:
    """Return whether more patterns repeat than chance explains."""
    return bool((row_counts > 1).sum() > _MAX_REPEAT_RATE * len(row_counts) + _REPEAT_COUNT_MARGIN)


def _find_isolated_patterns(patterns: Answers, hashes: Ints, weights: Ints) -> Mask:
    """Return whether each pattern is mostly answered and has no neighbour at Hamming distance 1.

    `hashes` is `patterns @ weights`, so two patterns that differ in one item have equal hashes
    once that item's term is subtracted.
    """
    is_isolated: Mask = (patterns >= 0).sum(axis=1) >= _MIN_ANSWERED_FRACTION * patterns.shape[1]
    for column, weight in zip(patterns.T, weights, strict=True):
        _, group_indices, group_sizes = np.unique(
            hashes - column * weight, return_inverse=True, return_counts=True
        )
        is_isolated &= group_sizes[group_indices] == 1
    return is_isolated


def _assign_source_rows(pattern_indices: Ints, row_counts: Ints, respondent_counts: Ints) -> Ints:
    """Divide each pattern's rows into a run per respondent, and return each row's run start.

    Runs are consecutive, because duplicates usually follow their source. `pattern_indices` has
    an entry per row, and the other arguments have one per pattern.
    """
    sorted_rows = np.argsort(pattern_indices, kind="stable")
    pattern_starts = (row_counts.cumsum() - row_counts)[pattern_indices]
    run_lengths = -(-row_counts // respondent_counts)[pattern_indices]
    offsets = np.argsort(sorted_rows) - pattern_starts
    return np.asarray(sorted_rows[pattern_starts + offsets // run_lengths * run_lengths])


def compute_intraclass_correlation(
    values: Floats, groups: ArrayLike, confidence: float = 0.99
) -> float:
    """Compute a lower confidence limit of the one-way intraclass correlation of `values`.

    With F the ratio of the mean squares between and within groups, divided by its `confidence`
    quantile, and n the effective group size, the limit is (F - 1) / (F + n - 1). There must be
    at least two groups, and one with two rows.
    """
    from scipy.special import fdtri

    _, indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(indices, values) / sizes
    between_df, within_df = len(sizes) - 1, len(values) - len(sizes)
    between = sizes @ (means - values.mean()) ** 2 / between_df
    between /= fdtri(between_df, within_df, confidence)
    within = ((values - means[indices]) ** 2).sum() / within_df
    group_size = (len(values) - sizes @ sizes / len(values)) / between_df
    if between + within < 1e-12:
        return 0.0
    return float((between - within) / (between + (group_size - 1) * within))
