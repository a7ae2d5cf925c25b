"""Options of the `item_analysis` study."""

from typing import Literal

from pydantic import Field

from askless_engines.config.request import Seed
from askless_engines.data.instrument import Name, Phrase
from askless_engines.frozen import Frozen
from askless_engines.latent.item_response import ModelName


class ItemAnalysisOptions(Frozen):
    """Check that each item fits an item response model, and works alike in different groups."""

    kind: Literal["item_analysis"] = "item_analysis"
    group: Phrase | None = Field(None, examples=["sex"])
    """A kept column of 2 to 10 groups, to test for differential item functioning (DIF)."""
    model: ModelName = "graded"
    """The graded response model, or the generalised partial credit model."""
    score: Name | None = None
    """The id of the score whose items are analysed. Default the instrument's first."""
    seed: Seed = 0
    """The same seed gives the same result."""
