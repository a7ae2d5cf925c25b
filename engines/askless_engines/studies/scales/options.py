"""Options of the `scales` study."""

from typing import Literal

from pydantic import Field

from askless_engines.config.request import Seed
from askless_engines.frozen import Frozen


class ScalesOptions(Frozen):
    """Check that the instrument, and each of its scales, measures one thing reliably."""

    kind: Literal["scales"] = "scales"
    shuffles: int = Field(100, ge=20, le=1_000)
    """How often the answers are shuffled, to see what patterns chance alone would give."""
    seed: Seed = 0
    """The same seed gives the same result."""
