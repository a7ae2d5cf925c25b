"""The result of the `engines` study. Performance is on the test sample unless stated otherwise."""

from pydantic import Field

from askless_engines.frozen import Frozen, Omittable
from askless_engines.runtime.performance import (
    Intervals,
    Performance,
    ScoreGroup,
    UndeterminedCounts,
)
from askless_engines.stats.metrics import Interval
from askless_engines.studies.results import Recommendation


class ErrorIntervals(Intervals):
    error: Interval


class ScreenerPerformance(Performance):
    error: float
    """The single error rate by which screeners are compared. It depends on the target."""
    intervals: ErrorIntervals


class TradeoffPoint(Frozen):
    """The mean length and error rates of one stopping rule or fixed form."""

    items: float
    error: float
    miss_rate: float | None
    false_alarm_rate: float | None


class TradeoffPerformance(ScreenerPerformance):
    """The performance nearest to the common length, and the curve of error against length."""

    curve: list[TradeoffPoint]
    """In ascending order of length."""
    items_for_error: dict[str, float | None]
    """By error level: the interpolated mean length that reaches it, or None."""
    error_at_length: float | None
    """The interpolated error at the common length, or None if every point is longer."""


class CrossValidatedSummary(Frozen):
    items: float
    error: float


class DefaultRulePerformance(ScreenerPerformance):
    """An engine's performance under the default stopping rule, with alerting items asked."""

    cross_validated: CrossValidatedSummary
    """Within the calibration rows."""
    holds: bool
    """Whether the engine meets the target's requirement on the test sample."""
    notes: list[str]


class EnginePerformance(TradeoffPerformance):
    by_score: Omittable[tuple[ScoreGroup, ...]] = None
    default_stopping: DefaultRulePerformance


class FixedFormPerformance(TradeoffPerformance):
    form: list[str]
    """The item ids of the form nearest to the common length."""


class BaseRatePerformance(ScreenerPerformance):
    """The expected performance of drawing each result at its base rate, without any item."""

    undetermined: UndeterminedCounts = Field(
        UndeterminedCounts(positives=0, negatives=0), exclude=True
    )
    error_at_length: float


class Benchmarks(Frozen):
    short_form: FixedFormPerformance
    base_rate: BaseRatePerformance


class RespondentCounts(Frozen):
    calibration: int
    validation: int


class EnginesResult(Frozen):
    respondents: RespondentCounts
    split: bool
    """Whether the test sample was held out of the dataset, rather than given separately."""
    mean_items: float
    """The common length."""
    engines: dict[str, EnginePerformance]
    benchmarks: Benchmarks
    recommendation: Omittable[Recommendation] = None
