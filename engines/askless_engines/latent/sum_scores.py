"""The distribution of a sum score given theta (Lord and Wingersky, 1984)."""

from collections.abc import Sequence

import numpy as np

from askless_engines.core.arrays import Floats


def add_item(distribution: Floats, probabilities: Floats, scores: Sequence[int]) -> Floats:
    """Convolve P(sum | theta), shape (theta_count, sum_count), with one more item.

    Args:
        distribution: Column 0 is the lowest possible sum.
        probabilities: P(option | theta), shape (theta_count, len(scores) or more).
        scores: The score of each option.
    """
    theta_count, sum_count = distribution.shape
    min_score = min(scores)
    result = np.zeros((theta_count, sum_count + max(scores) - min_score))
    for option, score in enumerate(scores):
        offset = score - min_score
        result[:, offset : offset + sum_count] += distribution * probabilities[:, option, None]
    return result


def compute_sum_distribution(probabilities: Floats, item_scores: Sequence[Sequence[int]]) -> Floats:
    """Compute P(sum | theta) from P(option | theta), shape (item_count, theta_count, options)."""
    distribution = np.ones((probabilities.shape[1], 1))
    for item_probabilities, scores in zip(probabilities, item_scores, strict=True):
        distribution = add_item(distribution, item_probabilities, scores)
    return distribution
