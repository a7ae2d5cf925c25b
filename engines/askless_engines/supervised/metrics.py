"""Performance metrics of held-out predictions, with 95% confidence intervals.

The intervals assume independent rows, so every function uses one random row per respondent.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.frozen import Frozen
from askless_engines.stats.metrics import (
    Z_95,
    ConfusionMatrix,
    Interval,
    compute_auc,
    compute_auc_interval,
)
from askless_engines.stats.splits import sample_row_per_respondent


class ClassificationMetrics(Frozen):
    """A classifier's performance. A metric is None if its denominator is 0."""

    accuracy: float | None
    sensitivity: float | None
    specificity: float | None
    miss_rate: float | None
    false_alarm_rate: float | None
    positive_predictive_value: float | None
    negative_predictive_value: float | None
    kappa: float | None
    auc: float | None
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    intervals: dict[str, Interval]
    """The 95% interval of each rate, of `kappa` and of `auc`."""


class RegressionMetrics(Frozen):
    """A regressor's errors, in the units of the outcome."""

    mae: float
    rmse: float
    r_squared: float | None
    """None if the outcome is constant."""
    intervals: dict[str, Interval]
    """The 95% interval of each metric that is not None."""


def compute_classification_metrics(
    labels: Mask, scores: Floats, decisions: Mask, respondent_indices: Ints
) -> ClassificationMetrics:
    """Compare `decisions` and `scores` with `labels`. All arrays have shape (row_count,)."""
    rows = sample_row_per_respondent(respondent_indices, seed=0)
    labels, scores = labels[rows], scores[rows]
    matrix = ConfusionMatrix.from_labels(labels, decisions[rows])
    return ClassificationMetrics(
        **matrix.compute_rates(),
        **matrix.model_dump(),
        auc=compute_auc(labels, scores),
        intervals=matrix.compute_intervals() | {"auc": compute_auc_interval(labels, scores)},
    )


def compute_chance_metrics(labels: Mask, respondent_indices: Ints) -> ClassificationMetrics:
    """Compute the expected metrics of guessing at the prevalence, free of sampling noise."""
    labels = labels[sample_row_per_respondent(respondent_indices, seed=0)]
    case_count, non_case_count = int(labels.sum()), int((~labels).sum())
    # Counting every pair of a label and a guess gives exact rates.
    pair_counts = ConfusionMatrix(
        true_positives=case_count * case_count,
        false_positives=non_case_count * case_count,
        false_negatives=case_count * non_case_count,
        true_negatives=non_case_count * non_case_count,
    )
    expected_counts = {cell: round(count / len(labels)) for cell, count in pair_counts}
    return ClassificationMetrics(
        **pair_counts.compute_rates(),
        **expected_counts,
        auc=0.5,
        intervals=ConfusionMatrix(**expected_counts).compute_intervals() | {"auc": (0.5, 0.5)},
    )


def compute_regression_metrics(
    targets: Floats, predictions: Floats, respondent_indices: Ints
) -> RegressionMetrics:
    """Compute MAE, RMSE and R^2 = 1 - MSE / variance. All arrays have shape (row_count,)."""
    rows = sample_row_per_respondent(respondent_indices, seed=0)
    errors, variance = predictions[rows] - targets[rows], float(targets[rows].var())
    mse = float(np.mean(errors**2))
    mse_lower, mse_upper = _compute_mean_interval(errors**2)
    intervals = {
        "mae": _compute_mean_interval(np.abs(errors)),
        "rmse": (mse_lower**0.5, mse_upper**0.5),
    }
    if variance:
        intervals["r_squared"] = (1 - mse_upper / variance, 1 - mse_lower / variance)
    return RegressionMetrics(
        mae=float(np.abs(errors).mean()),
        rmse=mse**0.5,
        r_squared=1 - mse / variance if variance else None,
        intervals=intervals,
    )


def is_above_chance(
    estimate: float | None, interval: Interval | None, chance_level: float, comparison_count: int
) -> bool:
    """Return whether a metric's 95% interval lies above `chance_level`. An undefined one does not.

    The best of several estimates is biased upward, so the interval is first widened by a
    Bonferroni correction for `comparison_count` comparisons.
    """
    if estimate is None or interval is None:
        return False
    correction = -ndtri(0.025 / max(comparison_count, 1)) / Z_95
    margin = (estimate - interval[0]) * correction
    return bool(estimate - margin > chance_level)


def _compute_mean_interval(values: Floats) -> Interval:
    """Compute Student's t interval for the mean of non-negative values, clipped at 0."""
    degrees_of_freedom = max(len(values) - 1, 1)
    margin = stdtrit(degrees_of_freedom, 0.975) * values.std() / degrees_of_freedom**0.5
    return max(float(values.mean() - margin), 0.0), float(values.mean() + margin)
