"""The results of the step function."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from askless_engines.data.instrument import Number
from askless_engines.frozen import Frozen
from askless_engines.runtime.estimates import Estimate

Result = Literal["eligible", "not_eligible", "undetermined"]
Reason = Literal["certain", "confident", "max_items", "declined"]

_BY_URGENCY: tuple[Result, ...] = ("eligible", "undetermined")


class Classification(NamedTuple):
    """The fields of `TargetResult` that a stopping policy determines."""

    result: Result | None
    band: int | None
    probability: float | None
    reason: Reason


class TargetResult(Frozen):
    """The result of one target."""

    score_id: str
    result: Result | None
    """The result at the first cutoff; null if the target only estimates."""
    band: int | None
    """The number of cutoffs reached; null if any is unsettled."""
    probability: float | None
    """The probability of `eligible`."""
    reason: Reason
    score_range: tuple[Number, Number]
    """The lowest and highest full score still possible."""
    estimate: Estimate | None = None
    """Null if the engine gives none, and after a declined item."""


class Decision(Frozen):
    """The end of a session. Its own fields repeat the most urgent entry of `results`."""

    result: Result | None
    band: int | None
    probability: float | None
    reason: Reason
    score_range: tuple[Number, Number]
    estimate: Estimate | None = None
    results: tuple[TargetResult, ...] = ()
    """One for each target. Empty in what release 0.1.0 stored."""

    @classmethod
    def from_results(cls, results: Sequence[TargetResult]) -> Self:
        leading = results[find_leading_index([each.result for each in results])]
        fields = {name: value for name, value in leading if name != "score_id"}
        return cls(**fields, results=results)


class Step(NamedTuple):
    """Either `item`, the index of the item to ask, or `decision`."""

    item: int | None
    probability: float | None
    """The highest probability of `eligible` among the targets."""
    score_range: tuple[float, float]
    """That of the first target."""
    decision: Decision | None
    estimates: tuple[Estimate | None, ...] = ()
    """One for each target, or empty if the engine gives none."""

    @property
    def estimate(self) -> Estimate | None:
        """That of the first target."""
        return self.estimates[0] if self.estimates else None


def find_leading_index(results: Sequence[Result | None]) -> int:
    """Return the index of the first `eligible` result, else of the first `undetermined`, else 0."""
    return next((results.index(each) for each in _BY_URGENCY if each in results), 0)
