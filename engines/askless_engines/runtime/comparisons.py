"""The alternatives that a calibration was compared with: other engines, and the other bound."""

from pydantic import Field

from askless_engines.config.request import BoundMethod
from askless_engines.data.instrument import MAX_ITEMS, Name, Phrase
from askless_engines.frozen import Frozen


class EngineCandidate(Frozen):
    """An engine that `auto` considered."""

    engine: Name = Field(examples=["lscat"])
    items: float | None = Field(None, ge=0, le=MAX_ITEMS)
    """The cross-validated mean length, or null if it was not measured."""
    is_eligible: bool = False
    """Whether it met the request as well as any candidate. The shortest of these is chosen."""
    skip_reason: Phrase | None = None


class BoundComparison(Frozen):
    """Both bound methods, on a sample that is too small for the exact one."""

    exact_items: float = Field(ge=0, le=MAX_ITEMS)
    """The mean length under the exact bound."""
    extrapolated_items: float = Field(ge=0, le=MAX_ITEMS)
    missing_full_forms: int | None = Field(ge=0, le=2**53)
    """How many more full forms, like the present ones, the exact bound needs. Null if the sample
    has no case, or no non-case."""
    other_method: BoundMethod
    """The method that this calibration does not use."""
    other_engine: Name = Field(examples=["factor_mixture"])
    """The engine that gives `other_method` its length."""

    def describe_lengths(self) -> str:
        """Return sentences with both lengths, and the rows that the exact bound needs."""
        count = self.missing_full_forms
        needed = "people on both sides of each cutoff"
        if count is not None:
            needed = f"about {count:,} more full form{'s' * (count != 1)}"
        return (
            f"This sample is too small to show the limits exactly: that takes {needed}. It asks "
            f"{self.exact_items:.1f} items on average under exact limits, and "
            f"{self.extrapolated_items:.1f} under extrapolated ones."
        )
