"""Q3 (Yen, 1984): the correlation of two items' residuals, given the EAP estimate of theta."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from askless_engines.core.arrays import Answers, Floats
from askless_engines.latent.item_response import NODES, ItemResponseModel
from askless_engines.studies.item_analysis.results import ItemPair

# Q3 is negative on average, by about 1 / (item_count - 1), so a pair is judged against the mean.
MAX_EXCESS_Q3 = 0.2
_FAMILY_ERROR_RATE = 0.05
_MIN_PAIR_RESPONDENTS = 30
_MAX_LISTED_PAIRS = 5_000
_INTERPOLATION_GRID = np.linspace(NODES[0], NODES[-1], 601)


class LocalDependence(NamedTuple):
    matrix: Floats
    """Q3, with NaN on the diagonal and for a pair that too few people answered."""
    mean_q3: float | None
    pairs: list[ItemPair]


def analyze_local_dependence(
    model: ItemResponseModel, answers: Answers, item_ids: Sequence[str]
) -> LocalDependence:
    """Compute Q3, and flag each pair whose excess is both large and beyond sampling error."""
    matrix, counts = _correlate_pairwise(_compute_residuals(model, answers), answers)
    first, second = np.nonzero(np.triu(np.isfinite(matrix)))
    values = matrix[first, second]
    if not len(values):
        return LocalDependence(matrix, None, [])
    chance_limits = -ndtri(_FAMILY_ERROR_RATE / len(values)) / np.sqrt(counts[first, second])
    is_flagged = values - values.mean() > np.maximum(chance_limits, MAX_EXCESS_Q3)
    pairs = [
        ItemPair(
            items=(item_ids[first[index]], item_ids[second[index]]),
            q3=values[index],
            flagged=bool(is_flagged[index]),
        )
        for index in np.argsort(-values, kind="stable")[:_MAX_LISTED_PAIRS]
    ]
    return LocalDependence(matrix, float(values.mean()), pairs)


def _compute_residuals(model: ItemResponseModel, answers: Answers) -> Floats:
    """Compute each answer minus its expectation at the row's theta, or 0 for a blank."""
    theta, probabilities = model.eap(answers), model.compute_probabilities(_INTERPOLATION_GRID)
    curves = probabilities @ np.arange(probabilities.shape[2])
    expected = np.column_stack([np.interp(theta, _INTERPOLATION_GRID, curve) for curve in curves])
    return np.where(answers >= 0, answers - expected, 0.0)


def _correlate_pairwise(residuals: Floats, answers: Answers) -> tuple[Floats, Floats]:
    """Return each pair's correlation over the rows that answered both, and their number."""
    is_answered = (answers >= 0).astype(float)
    counts, sums = is_answered.T @ is_answered, residuals.T @ is_answered
    variances = counts * ((residuals**2).T @ is_answered) - sums**2
    covariances = counts * (residuals.T @ residuals) - sums * sums.T
    is_defined = (counts >= _MIN_PAIR_RESPONDENTS) & (variances > 0) & (variances.T > 0)
    np.fill_diagonal(is_defined, False)
    return covariances / np.sqrt(np.where(is_defined, variances * variances.T, np.nan)), counts
