"""Item ranking by minimum redundancy, maximum relevance (mRMR; Peng et al., 2005)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.parallel import map_draws
from askless_engines.core.progress import Progress, ignore_progress

# Estimated mutual information is biased upward for an item with many levels, such as a slider.
_MAX_LEVELS = 7
# The mean over many bootstrap samples still uses every row of a larger dataset.
_MAX_SAMPLE_SIZE = 1_000


@dataclass(frozen=True, eq=False)
class Ranking:
    """Items ranked by their mean mRMR score.

    Attributes:
        order: Shape (items,). Column indices, best first.
        mrmr_scores: Shape (resamples, items), in column order.
    """

    order: Ints
    mrmr_scores: Floats

    def compute_top_k_frequency(self, k: int) -> Floats:
        """Compute, for each column, the proportion of resamples that rank it among the top `k`."""
        ranks = np.argsort(np.argsort(-self.mrmr_scores, axis=1, kind="stable"), axis=1)
        return np.asarray((ranks < k).mean(axis=0))


def rank_items(
    scores: Floats,
    is_case: Mask,
    resample_count: int,
    rng: np.random.Generator,
    progress: Progress = ignore_progress,
) -> Ranking:
    """Rank the columns of `scores`, shape (rows, items), over class-balanced bootstrap samples."""
    codes = np.column_stack([*map(_discretize_scores, scores.T), is_case])
    draw_rows = partial(_draw_balanced_rows, is_case, rng)
    mrmr_scores = np.array(
        map_draws(partial(_score_resample, codes), draw_rows, resample_count, progress)
    )
    return Ranking(np.argsort(-mrmr_scores.mean(axis=0), kind="stable"), mrmr_scores)


def compute_mutual_information(codes: Ints) -> Floats:
    """Compute I(i, j) = H(i) + H(j) - H(i, j), in nats, for every pair of columns.

    All joint counts come from one product of the one-hot encoding with itself.

    Args:
        codes: Shape (rows, columns). Small non-negative integers.

    Returns:
        Shape (columns, columns).
    """
    row_count, column_count = codes.shape
    level_count = int(codes.max()) + 1
    one_hot = np.zeros((row_count, column_count * level_count), dtype=np.float32)
    np.put_along_axis(one_hot, codes + level_count * np.arange(column_count), 1, axis=1)
    joint_counts = (one_hot.T @ one_hot).astype(np.intp)
    # A lookup table of -p log(p) for every possible count.
    proportions = np.arange(row_count + 1) / row_count
    entropy_terms = (-proportions * np.log(np.maximum(proportions, 1 / row_count)))[joint_counts]
    row_sums = entropy_terms.reshape(column_count, level_count, -1).sum(axis=1)
    joint_entropies = row_sums.reshape(column_count, column_count, -1).sum(axis=2)
    entropies = joint_entropies.diagonal()
    return np.asarray(entropies[:, None] + entropies - joint_entropies)


def compute_mrmr_scores(mutual_information: Floats) -> Floats:
    """Select items greedily, and return the score that each had when it was selected.

    With the outcome y and the set S of items already selected, item j scores

        I(j, y) - mean over i in S of I(j, i).

    Args:
        mutual_information: Shape (items + 1, items + 1), with the outcome last.
    """
    # Rounding makes identical items tie exactly, so that the first wins in every resample.
    mutual_information = mutual_information.round(12)
    relevance = mutual_information[-1, :-1].copy()
    redundancy, mrmr_scores = np.zeros_like(relevance), np.empty_like(relevance)
    for selected_count in range(len(mrmr_scores)):
        candidate_scores = relevance - redundancy / max(selected_count, 1)
        best = candidate_scores.argmax()
        mrmr_scores[best] = candidate_scores[best]
        relevance[best] = -np.inf
        redundancy += mutual_information[best, :-1]
    return mrmr_scores


def _score_resample(codes: Ints, rows: Ints) -> Floats:
    return compute_mrmr_scores(compute_mutual_information(codes[rows]))


def _discretize_scores(scores: Floats) -> Ints:
    """Code one item's scores by rank, or by quantile bin if it has over `_MAX_LEVELS` values."""
    values, ranks = np.unique(scores, return_inverse=True)
    if len(values) <= _MAX_LEVELS:
        return ranks
    return np.searchsorted(np.quantile(scores, np.arange(1, _MAX_LEVELS) / _MAX_LEVELS), scores)


def _draw_balanced_rows(is_case: Mask, rng: np.random.Generator) -> Ints:
    """Draw equally many cases and non-cases, with replacement.

    A rare outcome has low entropy, which bounds every item's relevance. Redundancy would then
    dominate the score, and the ranking would favor items that are related to nothing.
    """
    class_size = min(len(is_case), _MAX_SAMPLE_SIZE) // 2
    return np.concatenate(
        [rng.choice(np.flatnonzero(in_class), class_size) for in_class in (is_case, ~is_case)]
    )
