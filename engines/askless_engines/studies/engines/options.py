"""Options of the `engines` study."""

from typing import Any, Literal

from pydantic import Field, field_validator

from askless_engines.config.request import Seed, Target
from askless_engines.data.instrument import MAX_ITEMS, Name
from askless_engines.frozen import Frozen


class EnginesOptions(Frozen):
    """Compare the engines at equal length, and recommend one."""

    kind: Literal["engines"] = "engines"
    target: Target
    """What the screener should tell: cutoffs on the sum score, or an outcome column."""
    engines: tuple[Name, ...] | None = Field(None, min_length=1, max_length=10)
    """The engines to compare; by default all that suit the target."""
    mean_items: float | None = Field(None, ge=1, le=MAX_ITEMS)
    """The mean length at which to compare them; by default the recommended screener's, but at most
    half the instrument."""
    always_ask: tuple[Name, ...] | None = Field(None, max_length=MAX_ITEMS)
    """Items that everyone is asked; by default the instrument's. The recommendation keeps
    alerting items whatever is given here."""
    options: dict[Name, dict[str, Any]] = Field({}, max_length=10)
    """An engine's own options, under its name."""
    seed: Seed = 0
    """The same seed gives the same result."""

    @field_validator("target")
    @classmethod
    def _reject_estimate(cls, target: Target) -> Target:
        if target.estimate is not None:
            raise ValueError(
                "This study compares error rates, so `target` needs `cutoffs` or an `outcome`. "
                "For an `estimate`, calibrate each engine and compare their `performance`"
            )
        return target
