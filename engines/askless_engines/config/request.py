"""A calibration request: its engine, target and stopping criteria."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from askless_engines.core.estimation import EstimateMetric
from askless_engines.data.instrument import MAX_ITEMS, Instrument, Name, Number, Phrase, Text
from askless_engines.frozen import Frozen, Omittable

AUTO_ENGINE = "auto"
DEFAULT_MISS_RATE = 0.02
DEFAULT_FALSE_ALARM_RATE = 0.005
DEFAULT_SENSITIVITY = 0.8
MAX_TARGETS = 30
MAX_CUTOFFS = 10

Seed = Annotated[int, Field(ge=0, lt=2**31)]
BoundMethod = Literal["exact", "extrapolated"]
TargetKind = Literal["cutoffs", "outcome", "estimate"]


class Target(Frozen):
    """One of `cutoffs` on a score, an `outcome` column, and an `estimate` of a score."""

    score: Omittable[Name] = None
    """The id of one of the instrument's scores; default the first."""
    cutoffs: tuple[Number, ...] = Field((), max_length=MAX_CUTOFFS, examples=[[10]])
    """Scores, in ascending order. A respondent reaches a cutoff with that score or more, or with
    that score or less if the score's direction is low."""
    direction: Omittable[Literal["low"]] = None
    """Filled in from the score. The cutoffs are then stored as they are reached, descending."""
    labels: tuple[Text, ...] = Field((), max_length=MAX_CUTOFFS + 1)
    """A name for each band, starting with the one that reaches no cutoff."""
    outcome: Phrase | None = None
    """A kept column to predict, such as a diagnosis."""
    positive: int | float | Phrase | None = None
    """The value of the outcome column that marks a case. In a column of 0 and 1, it is 1."""
    estimate: Omittable[EstimateMetric] = None
    """Only estimate the score: its `sum`, or `theta` with a T-score. There is then no result."""

    @property
    def kind(self) -> TargetKind:
        """The key by which each layer selects its strategy for this target."""
        if self.estimate is not None:
            return "estimate"
        return "cutoffs" if self.outcome is None else "outcome"

    @property
    def threshold_count(self) -> int:
        """The number of binary decisions: one per cutoff, one for an outcome, or none."""
        return len(self.cutoffs) + (self.outcome is not None)

    @property
    def integer_cutoffs(self) -> tuple[int, ...]:
        """`cutoffs`, for an engine: those that it is given are always whole."""
        return tuple(map(int, self.cutoffs))

    def describe_cutoff(self, cutoff: float) -> str:
        """Return the scores that reach `cutoff`, as in "10 or more"."""
        return f"{cutoff:.10g} or {'less' if self.direction else 'more'}"

    def describe_score(self, cutoff: float) -> str:
        """Return `describe_cutoff` with the id of a named score, as in "19 or more on stress"."""
        return self.describe_cutoff(cutoff) + (f" on {self.score}" if self.score else "")

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if bool(self.cutoffs) + (self.outcome is not None) + (self.estimate is not None) != 1:
            raise ValueError("Give either `cutoffs` or `outcome`, or else `estimate`")
        if self.estimate is not None and (self.labels or self.positive is not None):
            raise ValueError("An `estimate` has no result, so it takes no `labels` or `positive`")
        # Whether descending order is valid depends on the instrument.
        if sorted(set(self.cutoffs)) not in (list(self.cutoffs), list(self.cutoffs[::-1])):
            raise ValueError(f"`cutoffs` must be strictly increasing, got {list(self.cutoffs)}")
        if self.labels and len(self.labels) != (band_count := self.threshold_count + 1):
            raise ValueError(f"Give {band_count} labels, one for each band, not {len(self.labels)}")
        return self


class Stopping(Frozen):
    """Error bounds (the default), or `certainty`, or `mean_items`. An estimate has its own."""

    max_miss_rate: float | None = Field(None, ge=0, lt=1)
    """The fraction of the full form's positives that may be missed, from 0 to 1; default 0.02."""
    max_false_alarm_rate: float | None = Field(None, ge=0, lt=1)
    """The fraction of the full form's negatives that may be flagged, from 0 to 1; default 0.005."""
    bound_method: Omittable[BoundMethod] = None
    """Where the sample is too small to show a bound, `exact` (default) stops only when certain.
    `extrapolated` is shorter, but assumes that the worst cases follow an exponential tail."""
    certainty: float | None = Field(None, ge=0.5, le=1)
    """Stop once the likelier result exceeds this probability. It does not bound missed cases."""
    mean_items: float | None = Field(None, ge=1, le=MAX_ITEMS)
    """Stop as cautiously as this mean length allows. It does not bound missed cases."""
    max_items: int | None = Field(None, ge=1, le=MAX_ITEMS)
    """The maximum number of items. A cutoff that is unsettled by then is undetermined."""
    finish_positives: bool = False
    """Give the full form after a positive result or an alert."""
    min_sensitivity: float | None = Field(None, gt=0, le=1)
    """For an outcome: decide at this sensitivity. The default cut keeps it at 0.8 or more."""
    min_items: Omittable[int] = Field(None, ge=1, le=MAX_ITEMS)
    """The minimum number of items, unless the score has fewer."""
    max_standard_error: Omittable[float] = Field(None, gt=0, le=1e8)
    """For an estimate: stop at this standard error, in points of the score or in theta."""
    min_variance_reduction: Omittable[float] = Field(None, ge=0, le=1e16)
    """For an estimate: stop when no item would lower its variance by this much. The default,
    without `max_standard_error`, is 0.008 for theta, and a quarter of a sum's variance per item."""
    min_items_per_scale: Omittable[int] = Field(None, ge=1, le=MAX_ITEMS)
    """For an estimate: the minimum number of items from each `scale` of the score's items."""

    @property
    def is_extrapolated(self) -> bool:
        return self.bound_method == "extrapolated"

    @model_validator(mode="after")
    def _validate_single_criterion(self) -> Self:
        has_bounds = self.max_miss_rate is not None or self.max_false_alarm_rate is not None
        if sum([has_bounds, self.certainty is not None, self.mean_items is not None]) > 1:
            raise ValueError("Give only one of error bounds, `certainty` and `mean_items`")
        if self.min_items and self.max_items and self.min_items > self.max_items:
            raise ValueError(
                f"`min_items` ({self.min_items}) must not exceed `max_items` ({self.max_items})"
            )
        return self


def get_threshold_columns(targets: Sequence[Target]) -> list[slice]:
    """Return each target's columns in an array that has a column per threshold of all `targets`."""
    ends = accumulate((target.threshold_count for target in targets), initial=0)
    return [slice(start, end) for start, end in pairwise(ends)]


class CalibrationRequest(Frozen):
    engine: Name = "lscat"
    """The model that selects the items and predicts the result, or `auto` for the shortest."""
    target: Target
    targets: tuple[Target, ...] = Field(
        (), max_length=MAX_TARGETS, exclude_if=lambda each: not each
    )
    """In place of `target`: one for each score. `target` then repeats the first."""
    stopping: Stopping = Stopping()
    always_ask: tuple[Name, ...] | None = Field(None, max_length=MAX_ITEMS)
    """Item ids; default the instrument's. They are reserved within `max_items`."""
    seed: Seed = 0
    """The same seed gives the same calibration."""
    options: dict[str, Any] = {}
    """The engine's own options."""

    @property
    def all_targets(self) -> tuple[Target, ...]:
        return self.targets or (self.target,)

    def get_always_ask(self, instrument: Instrument) -> tuple[str, ...]:
        return instrument.always_ask if self.always_ask is None else self.always_ask

    @property
    def threshold_count(self) -> int:
        """The number of binary decisions of all targets."""
        return sum(target.threshold_count for target in self.all_targets)

    def replace_targets(self, targets: Sequence[Target]) -> Self:
        """Return a copy with other versions of `all_targets`."""
        listed = tuple(targets) if self.targets else ()
        return self.model_copy(update={"target": targets[0], "targets": listed})

    @model_validator(mode="before")
    @classmethod
    def _repeat_first_target(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("target") is None:
            targets = data.get("targets")
            if targets and isinstance(targets, list | tuple):
                return data | {"target": targets[0]}
        return data

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if self.target != self.all_targets[0]:
            raise ValueError("Give either `target` or `targets`")
        if len({target.kind for target in self.targets}) > 1:
            raise ValueError("All `targets` must be of one kind")
        if len(self.targets) > 1 and any(target.estimate == "theta" for target in self.targets):
            raise ValueError("`estimate` `theta` allows one target. Calibrate each score alone")
        if len(self.targets) > 1 and self.target.outcome is not None:
            raise ValueError("`outcome` allows one target. Several `targets` need a score each")
        return self


class AutoCalibrationRequest(CalibrationRequest):
    """A request whose engine is `auto` by default, as in the service and on the command line."""

    engine: Name = AUTO_ENGINE
    """The model that selects the items and predicts the result. `auto` chooses the one with the
    shortest test. With `options`, the default is `lscat`."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_lscat_with_options(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("options"):
            return {"engine": "lscat"} | data
        return data
