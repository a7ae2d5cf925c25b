"""Models of a screener's measured performance, as calibrations and simulations store it.

Intervals are two-sided at 95%. A rate is None if its denominator is 0.
"""

from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from askless_engines.data.instrument import Number
from askless_engines.frozen import Frozen, Omittable
from askless_engines.runtime.estimates import ReportedMetric
from askless_engines.stats.metrics import Interval, SessionMatrix

Proportion = Annotated[float, Field(ge=0, le=1)]


class PerformanceModel(Frozen):
    """A model that serializes exactly the keys that it was given.

    An imported calibration may lack keys or have unknown ones, and must export unchanged.
    """

    model_config = ConfigDict(extra="allow")

    @classmethod
    def from_base(cls, base: "PerformanceModel", **fields: Any) -> Self:
        """Build a model from the fields that are set on `base`, overridden by `fields`."""
        return cls(**{name: getattr(base, name) for name in base.model_fields_set} | fields)

    @model_serializer(mode="wrap")
    def _omit_unset_fields(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = serialize(self)
        return {name: value for name, value in fields.items() if name in self.model_fields_set}


class StoredPerformance(PerformanceModel):
    """A calibration's `performance`. Subscripts read its JSON, as in `performance["items"]`."""

    def __getitem__(self, key: str) -> Any:
        return self.model_dump(mode="json", include={key})[key]

    def __contains__(self, key: str) -> bool:
        return key in self.model_dump(include={key})


class LengthSummary(PerformanceModel):
    """The distribution of the number of items per session."""

    mean: float
    sd: float | None = None
    min: int
    max: int


class UndeterminedCounts(PerformanceModel):
    """The number of undetermined sessions, by true label."""

    positives: int
    negatives: int

    @property
    def total(self) -> int:
        return self.positives + self.negatives


class Intervals(PerformanceModel):
    """The confidence interval of each statistic. The defaults are its whole range."""

    accuracy: Interval = (0, 1)
    sensitivity: Interval = (0, 1)
    specificity: Interval = (0, 1)
    miss_rate: Interval = (0, 1)
    false_alarm_rate: Interval = (0, 1)
    positive_predictive_value: Interval = (0, 1)
    negative_predictive_value: Interval = (0, 1)
    undetermined_rate: Interval = (0, 1)
    kappa: Interval = (-1, 1)
    items: Omittable[Interval] = None
    band_accuracy: Interval = (0, 1)
    auc: Interval = (0, 1)


class ErrorRates(PerformanceModel):
    """A confusion matrix and its rates.

    `false_negatives` and `true_negatives` count the sessions that are not positive, which includes
    the undetermined ones. No rate counts an undetermined session as correct.
    """

    accuracy: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    miss_rate: float | None
    false_alarm_rate: float | None
    positive_predictive_value: float | None = None
    negative_predictive_value: float | None = None
    undetermined_rate: float | None = None
    """None in what release 0.1.0 stored."""
    kappa: float | None = None
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    undetermined: UndeterminedCounts
    intervals: Intervals

    def build_matrix(self) -> SessionMatrix:
        return SessionMatrix(
            true_positives=self.true_positives,
            false_positives=self.false_positives,
            false_negatives=self.false_negatives,
            true_negatives=self.true_negatives,
            undetermined_cases=self.undetermined.positives,
            undetermined_non_cases=self.undetermined.negatives,
        )

    def recompute_rates(self) -> Self:
        """Return a copy whose rates and intervals are computed from the counts."""
        matrix = self.build_matrix()
        intervals = self.intervals.from_base(self.intervals, **matrix.compute_intervals())
        return self.model_copy(update=matrix.compute_rates() | {"intervals": intervals})

    def get_estimate(self, name: str) -> tuple[float, float, float] | None:
        """Return `(value, low, high)` of the statistic `name`, or None if it is undefined."""
        value = getattr(self, name)
        if value is None:
            return None
        low, high = getattr(self.intervals, name)
        return value, low, high


class CutoffErrorRates(ErrorRates):
    cutoff: Number


class ScoreGroup(PerformanceModel):
    """The respondents whose full score is from `score` to `through`, inclusive."""

    score: Number
    through: Number
    respondents: int | None = None
    items: float
    """The mean session length."""
    errors: int
    """The number of respondents who were misclassified or undetermined at any cutoff."""


class RiskGroup(PerformanceModel):
    """A decile of the final probability, with the observed proportion of cases in it."""

    respondents: int | None = None
    predicted: float
    observed: float
    interval: Interval


class CurvePoint(PerformanceModel):
    """The out-of-fold mean length and error rates of the rule with this `certainty`."""

    certainty: float | None = None
    items: float
    miss_rate: float | None
    false_alarm_rate: float | None


class SessionSummary(PerformanceModel):
    respondents: int
    items: LengthSummary


class EstimateIntervals(PerformanceModel):
    rmse: Interval
    coverage: tuple[Proportion, Proportion]


class EstimateErrors(PerformanceModel):
    """The estimates against the full form's values, on the reported metric."""

    respondents: int = Field(ge=1)
    bias: float
    """The mean of the estimate minus the full form's value."""
    mae: float = Field(ge=0)
    rmse: float = Field(ge=0)
    correlation: float | None
    coverage: Proportion
    """The proportion of 95% intervals that contain the full form's value."""
    mean_width: float = Field(ge=0)
    intervals: EstimateIntervals


class EstimateGroup(PerformanceModel):
    """The respondents whose full form gives a value from `score` to `through`, inclusive."""

    score: float
    through: float
    respondents: int
    items: float
    bias: float
    rmse: float


class EstimateAccuracy(EstimateErrors, SessionSummary):
    """The errors of one target's estimates, over every session that has one."""

    metric: ReportedMetric
    shortened: Omittable[EstimateErrors] = None
    """The same, over the sessions that did not ask every item of the score."""
    score_id: Omittable[str] = None
    """In the `targets` of an `EstimatePerformance`."""
    by_score: Omittable[tuple[EstimateGroup, ...]] = None
    """For an estimate target."""

    def describe_unit(self) -> str:
        return "T-score points" if self.metric == "t_score" else "points"


class EstimatePerformance(EstimateAccuracy, StoredPerformance):
    """The performance of a request that only estimates. Its own errors are the first target's."""

    exposure: dict[str, Proportion]
    targets: Omittable[tuple[EstimateAccuracy, ...]] = Field(None, min_length=1)

    def list_targets(self) -> tuple[EstimateAccuracy, ...]:
        return self.targets or (self,)


class Performance(ErrorRates, SessionSummary):
    """Session lengths, and the error rates at the first cutoff or for the outcome.

    With several targets, a session is positive if any of them is, as its decision is.
    """

    band_accuracy: Omittable[float] = None
    """With several cutoffs: the proportion classified correctly at all of them."""
    cutoffs: Omittable[tuple[CutoffErrorRates, ...]] = None
    """With several cutoffs: the error rates at each."""
    auc: float | None = None
    """For an outcome: the AUC of the final probability."""
    calibration_curve: Omittable[tuple[RiskGroup, ...]] = None
    """For an outcome: predicted against observed risk."""
    estimate: Omittable[EstimateAccuracy] = None
    """If the engine gives estimates: their errors, for the first target."""
    targets: Omittable[tuple["TargetPerformance", ...]] = None
    """If the request has `targets`: the performance of each, in the same order."""

    def list_error_rates(self) -> list["LabelledRates"]:
        """Return the error rates at each cutoff of each target: those that bounds apply to."""
        if self.targets is not None:
            return [
                each._replace(score_id=target.score_id)
                for target in self.targets
                for each in target.list_error_rates()
            ]
        by_cutoff = [LabelledRates(rates, rates.cutoff) for rates in self.cutoffs or ()]
        return by_cutoff or [LabelledRates(self)]

    def compute_undetermined_rate(self) -> float:
        """Compute it from the counts, since release 0.1.0 stored no `undetermined_rate`."""
        return self.undetermined.total / self.respondents


PerformanceT = TypeVar("PerformanceT", bound=Performance)


class TargetPerformance(Performance):
    score_id: str
    by_score: Omittable[tuple[ScoreGroup, ...]] = None


# Resolves the forward reference before a subclass in another module needs it.
Performance.model_rebuild()


class LabelledRates(NamedTuple):
    rates: ErrorRates
    cutoff: float | None = None
    """None unless the target has several cutoffs."""
    score_id: str | None = None
    """None unless the request has `targets`."""


class SimulationPerformance(Performance):
    exposure: dict[str, float]
    """By item id: the proportion of sessions that asked the item."""
    by_score: Omittable[tuple[ScoreGroup, ...]] = None
    """For cutoffs: length and errors by full score."""


class CalibrationPerformance(SimulationPerformance, StoredPerformance):
    """Cross-validated performance."""

    curve: Omittable[tuple[CurvePoint, ...]] = None
    """For cutoffs: the performance of other stopping rules."""
