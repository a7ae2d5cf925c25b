"""A tuned stopping rule: the thresholds and limits that the step function applies."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, model_validator

from askless_engines.config.request import MAX_CUTOFFS, MAX_TARGETS
from askless_engines.data.instrument import MAX_ITEMS
from askless_engines.frozen import Frozen, Omittable

MAX_ESTIMATE_SCALE = 16

EstimateScale = Annotated[float, Field(ge=1, le=MAX_ESTIMATE_SCALE)]


class Thresholds(Frozen):
    """Probabilities that stop a session. At the defaults, only the score bounds can stop it."""

    negative_below: float = Field(0, ge=0, le=1)
    positive_above: float = Field(1, ge=0, le=1)

    @classmethod
    def from_certainty(cls, certainty: float) -> Self:
        return cls(negative_below=1 - certainty, positive_above=certainty)

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.negative_below > self.positive_above:
            raise ValueError(
                f"`negative_below` ({self.negative_below}) must not exceed "
                f"`positive_above` ({self.positive_above})"
            )
        return self


class Rule(Frozen):
    thresholds: tuple[Thresholds, ...] = Field(max_length=MAX_TARGETS * MAX_CUTOFFS)
    """One pair for each cutoff of each target, one for an outcome, and none for an estimate."""
    max_items: int | None = Field(None, ge=1, le=MAX_ITEMS)
    """The request's limit, or a lower one that tuning chose for an outcome."""
    cut: float | None = Field(None, ge=0, le=1)
    """An outcome is positive at this probability or above."""
    min_variance_reductions: Omittable[tuple[NonNegativeFloat, ...]] = Field(
        None, max_length=MAX_TARGETS
    )
    """For each estimate target: the request's `min_variance_reduction`, or its default."""
    estimate_scales: Omittable[tuple[EstimateScale, ...]] = Field(None, max_length=MAX_TARGETS)
    """For each target: the factor that widens its estimate's standard error and interval."""
