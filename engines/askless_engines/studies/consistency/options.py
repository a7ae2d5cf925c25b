"""Options of the `consistency` study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from askless_engines.config.request import Seed
from askless_engines.data.instrument import MAX_ITEMS, Name, Phrase
from askless_engines.frozen import Frozen
from askless_engines.studies.options import OutcomeValue
from askless_engines.supervised.specification import CutRule, MethodName

DEFAULT_METHOD_ITERATIONS = 100
DEFAULT_CALIBRATION_ITERATIONS = 20
THETA_COUNT = 41
SUBJECT_ERROR_MESSAGE = "Give either `outcome` and `method`, or `calibration`"


class ConsistencyOptions(Frozen):
    """Check whether a method or a calibration would give the same person the same result twice."""

    kind: Literal["consistency"] = "consistency"
    outcome: Phrase | None = None
    """With a method: the column to predict. Rows where it is blank are left out."""
    positive: OutcomeValue | None = None
    """The value that marks a case. By default 1, in a column that has only two values."""
    method: MethodName | None = None
    """The method to check. Leave it and the outcome out to check a calibration."""
    items: tuple[Name, ...] | None = Field(None, min_length=3, max_length=MAX_ITEMS)
    """With a method: the items that it may use, such as one scale's; by default all."""
    cut: CutRule = "youden"
    """With a method: `youden` takes the cut that maximises sensitivity plus specificity in the
    training rows, and `own` lets the method decide in its usual way."""
    trees: int = Field(100, ge=10, le=1_000)
    """The number of trees in a forest."""
    iterations: int | None = Field(None, ge=10, le=5_000)
    """How many models to fit to bootstrap samples; every pair of them is compared. By default
    100 for a method and 20 for a calibration."""
    draws: int = Field(2_000, ge=100, le=20_000)
    """How many sets of answers to simulate at each of 41 levels of the trait."""
    theta_min: float = Field(-2, ge=-6, le=6)
    """The lowest level of the trait to check, in standard deviations from the mean."""
    theta_max: float = Field(2, ge=-6, le=6)
    """The highest level of the trait to check."""
    seed: Seed = 0
    """The same seed gives the same result."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if (self.outcome is None) != (self.method is None):
            raise ValueError(
                "Give both `outcome` and `method`, or neither for a calibration: "
                f"got {self.outcome!r} and {self.method!r}"
            )
        if self.items and self.method is None:
            raise ValueError("`items` needs a `method`, because a calibration has its own items")
        if self.theta_min >= self.theta_max:
            raise ValueError(
                f"`theta_min` must be below `theta_max`, got {self.theta_min:g} and "
                f"{self.theta_max:g}"
            )
        return self
