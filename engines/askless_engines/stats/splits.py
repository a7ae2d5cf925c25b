"""Seeded, stratified resampling that keeps each respondent's rows together.

`respondent_indices` and `strata` have an entry per row, and results are row indices.
"""

from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import Ints, Mask


class Split(NamedTuple):
    train: Ints
    test: Ints


def split_k_fold(
    strata: Ints | Mask, respondent_indices: Ints, fold_count: int, seed: int
) -> list[Split]:
    """Return `fold_count` stratified splits, or one per respondent if there are fewer of those."""
    fold_indices = _compute_stratified_ranks(strata, respondent_indices, seed) % fold_count
    return [_build_split(fold_indices == index) for index in np.unique(fold_indices)]


def split_holdout(
    strata: Ints | Mask, respondent_indices: Ints, test_fraction: float, seed: int
) -> Split:
    """Return a stratified split with `test_fraction` of the respondents in its test set."""
    ranks = _compute_stratified_ranks(strata, respondent_indices, seed)
    return _build_split(np.floor((ranks + 1) * test_fraction) > np.floor(ranks * test_fraction))


def split_leave_one_out(respondent_indices: Ints) -> list[Split]:
    """Return one split per respondent, whose rows are its test set."""
    return [_build_split(respondent_indices == index) for index in np.unique(respondent_indices)]


def draw_bootstrap_rows(respondent_indices: Ints, rng: np.random.Generator) -> Ints:
    """Resample respondents with replacement, and return their rows (the cluster bootstrap)."""
    respondents, inverse = np.unique(respondent_indices, return_inverse=True)
    count = len(respondents)
    draw_counts = np.bincount(rng.integers(count, size=count), minlength=count)
    return np.repeat(np.arange(len(respondent_indices)), draw_counts[inverse])


def sample_row_per_respondent(respondent_indices: Ints, seed: int) -> Ints:
    """Return one random row of each respondent, for statistics that assume independent rows."""
    shuffled = np.random.default_rng(seed).permutation(len(respondent_indices))
    return np.sort(shuffled[np.unique(respondent_indices[shuffled], return_index=True)[1]])


def _compute_stratified_ranks(strata: Ints | Mask, respondent_indices: Ints, seed: int) -> Ints:
    """Return the rank of each row's respondent, sorted by stratum and shuffled within it.

    Systematic sampling of these ranks is stratified. A respondent's stratum is the highest among
    their rows.
    """
    respondents, inverse = np.unique(respondent_indices, return_inverse=True)
    respondent_strata = np.full(len(respondents), np.iinfo(np.int64).min)
    np.maximum.at(respondent_strata, inverse, strata.astype(np.int64))
    order = np.lexsort((np.random.default_rng(seed).random(len(respondents)), respondent_strata))
    return np.argsort(order)[inverse]


def _build_split(is_test: Mask) -> Split:
    return Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))
