"""The estimate of a session's full score, from an engine's posterior distribution.

An engine works in points or in theta. This module widens its interval, keeps it within the exact
bounds of the sum, and converts it to the metric that is reported.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from math import isnan
from typing import ClassVar, Literal, NamedTuple, Self, cast

import numpy as np
from pydantic import Field

from askless_engines.config.projection import ProjectedTarget
from askless_engines.contract import EstimateMetric, Estimates, EstimatingModel, Model
from askless_engines.core.arrays import Answers, Floats, Ints, Mask
from askless_engines.core.estimation import T_SCORE_MEAN, T_SCORE_SD
from askless_engines.data.instrument import Number
from askless_engines.data.scoring import Scoring
from askless_engines.frozen import Frozen, Omittable
from askless_engines.stats.metrics import Z_95

ReportedMetric = Literal["sum", "t_score"]

# Up to this many scored items, models of real responses needed no wider intervals.
_MAX_UNSCALED_ITEMS = 9
# By default an item is asked if it removes this much of an average item's share of the variance.
_MIN_ITEM_VARIANCE_FRACTION = 0.25
# On the PROMIS depression bank, this gives the mean length of usual practice and a lower error.
_MIN_THETA_VARIANCE_REDUCTION = 0.008


class Estimate(Frozen):
    """A model's estimate of the full score. It is not an observed score."""

    metric: ReportedMetric
    """`sum` is in the units of the score, and `t_score` is 50 + 10 theta."""
    value: float = Field(examples=[2.4])
    """The expected value, given the answers."""
    standard_error: float = Field(examples=[1.1])
    """In the units of `value`."""
    interval: tuple[Number, Number] = Field(examples=[[1, 5]])
    """The 95% interval. For a sum, it includes both ends and lies within `score_range`."""
    theta: Omittable[float] = None
    """For a `t_score`: the trait in standard deviations."""


class Posterior(NamedTuple):
    """An engine's `Estimates` with the bounds of the sum. A mean of NaN withholds the estimate."""

    means: Floats
    standard_deviations: Floats
    lows: Floats
    highs: Floats
    min_points: Ints
    max_points: Ints

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)._make(field[rows] for field in self)


class TargetEstimator(ABC):
    """Estimates the score of one target. Its arrays are in the engine's units."""

    engine_metric: ClassVar[EstimateMetric]
    reported_metric: ClassVar[ReportedMetric]
    has_exact_value: ClassVar[bool]
    """Whether the full form gives the value without the model."""

    def __init__(self, model: Model, target: ProjectedTarget) -> None:
        self.estimator = cast(EstimatingModel, model).create_estimator(self.engine_metric)
        self._projection = target.projection
        self._scoring = Scoring.from_instrument(target.view.instrument)
        self.is_scored: Mask = self._scoring.is_scored

    @property
    @abstractmethod
    def default_scale(self) -> float:
        """The factor by which intervals are widened if their coverage was never measured."""

    @property
    @abstractmethod
    def stopping_unit(self) -> float:
        """One unit of the engine, in the units of `max_standard_error`."""

    @property
    @abstractmethod
    def default_variance_fraction(self) -> float:
        """The default `min_variance_reduction`, as a fraction of the variance before any answer."""

    @abstractmethod
    def widen_intervals(self, posterior: Posterior, scale: Floats | float) -> Estimates:
        """Multiply each SD by `scale`, and move each limit as far as a normal one would move."""

    @abstractmethod
    def to_reported(self, values: Floats) -> Floats:
        """Convert `values` to the reported metric."""

    def compute_references(self, filled: Answers) -> Floats:
        """Compute the full form's value of each row, or NaN if the row is incomplete."""
        is_complete = self._scoring.get_complete_mask(filled)
        return np.where(is_complete, self._score_full_forms(filled), np.nan)

    def build_estimates(self, posterior: Posterior, scale: float) -> list[Estimate | None]:
        """Build the estimate of each row, or None where it is withheld."""
        columns = (field.tolist() for field in self.widen_intervals(posterior, scale))
        rows = zip(*columns, strict=True)
        return [None if isnan(row[0]) else self._build_estimate(*row) for row in rows]

    @abstractmethod
    def _score_full_forms(self, filled: Answers) -> Floats | Ints:
        """Compute the value that the full form gives for each complete row."""

    @abstractmethod
    def _build_estimate(self, mean: float, deviation: float, low: float, high: float) -> Estimate:
        """Convert one row of `Estimates` to the reported metric."""


class SumTargetEstimator(TargetEstimator):
    engine_metric = "sum"
    reported_metric = "sum"
    has_exact_value = True

    @property
    def default_scale(self) -> float:
        # Correlations that a model misses add up with length. See docs/methods/estimates.md.
        return round(float(max(self.is_scored.sum() / _MAX_UNSCALED_ITEMS, 1) ** (1 / 3)), 3)

    @cached_property
    def stopping_unit(self) -> float:
        return abs(float(self._projection.slope))

    @property
    def default_variance_fraction(self) -> float:
        # A fixed fraction would ask nearly all of a short form, and too little of a long one.
        return _MIN_ITEM_VARIANCE_FRACTION / int(self.is_scored.sum())

    def widen_intervals(self, posterior: Posterior, scale: Floats | float) -> Estimates:
        """Return intervals of whole points that contain the mean, within the bounds of the sum."""
        means, deviations, lows, highs, min_points, max_points = posterior
        means = np.minimum(np.maximum(means, min_points), max_points)
        margins = (scale - 1) * Z_95 * deviations
        return Estimates(
            means,
            np.minimum(scale * deviations, (max_points - min_points) / 2),
            np.maximum(np.minimum(np.rint(lows - margins), np.floor(means)), min_points),
            np.minimum(np.maximum(np.rint(highs + margins), np.ceil(means)), max_points),
        )

    def to_reported(self, values: Floats) -> Floats:
        return self._projection.to_scores(values)

    def _score_full_forms(self, filled: Answers) -> Ints:
        return self._scoring.compute_totals(filled)

    def _build_estimate(self, mean: float, deviation: float, low: float, high: float) -> Estimate:
        return Estimate(
            metric="sum",
            value=self._projection.to_score(mean),
            standard_error=self.stopping_unit * deviation,
            interval=self._projection.to_score_range(int(low), int(high)),
        )


class ThetaTargetEstimator(TargetEstimator):
    engine_metric = "theta"
    reported_metric = "t_score"
    has_exact_value = False

    @property
    def default_scale(self) -> float:
        # A published bank's standard error must be the one that other software gives.
        return 1

    @property
    def stopping_unit(self) -> float:
        return 1

    @property
    def default_variance_fraction(self) -> float:
        return _MIN_THETA_VARIANCE_REDUCTION

    def widen_intervals(self, posterior: Posterior, scale: Floats | float) -> Estimates:
        deviations = posterior.standard_deviations
        margins = (scale - 1) * Z_95 * deviations
        return Estimates(
            posterior.means, scale * deviations, posterior.lows - margins, posterior.highs + margins
        )

    def to_reported(self, values: Floats) -> Floats:
        return T_SCORE_MEAN + T_SCORE_SD * values

    def _score_full_forms(self, filled: Answers) -> Floats:
        return self.estimator.estimate(filled).means

    def _build_estimate(self, mean: float, deviation: float, low: float, high: float) -> Estimate:
        return Estimate(
            metric="t_score",
            value=T_SCORE_MEAN + T_SCORE_SD * mean,
            standard_error=T_SCORE_SD * deviation,
            interval=(T_SCORE_MEAN + T_SCORE_SD * low, T_SCORE_MEAN + T_SCORE_SD * high),
            theta=mean,
        )


_ESTIMATOR_CLASSES: dict[EstimateMetric, type[TargetEstimator]] = {
    "sum": SumTargetEstimator,
    "theta": ThetaTargetEstimator,
}


def create_target_estimator(model: Model, target: ProjectedTarget) -> TargetEstimator:
    """Create the estimator of the metric that `target` names, or else of its sum."""
    return _ESTIMATOR_CLASSES[target.view.target.estimate or "sum"](model, target)


def can_estimate(metrics: tuple[EstimateMetric, ...], target: ProjectedTarget) -> bool:
    """Return whether an engine with these `metrics` estimates the score of `target`."""
    if target.view.target.estimate is not None:
        return target.view.target.estimate in metrics
    # The model of an outcome sums every scored item, which need not be the target's score.
    points = [item.scores for item in target.view.instrument.items]
    is_scored = any(max(each) > min(each) for each in points)
    return "sum" in metrics and is_scored and points == target.projection.points
