"""Options of the `simulation` study."""

from typing import Literal

from pydantic import Field

from askless_engines.config.request import Seed
from askless_engines.data.instrument import Phrase
from askless_engines.frozen import Frozen


class SimulationOptions(Frozen):
    """Replay past respondents through a calibration, and count its questions and errors."""

    kind: Literal["simulation"] = "simulation"
    by: Phrase | None = None
    """A kept column, such as sex or age band, to split the results by."""
    prevalence: float | None = Field(None, gt=0, lt=1)
    """The share of cases among your patients, from 0 to 1, for predictive values."""
    seed: Seed = 0
    """Picks the row that counts when a person has several."""
