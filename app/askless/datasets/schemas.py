from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, StrictFloat

from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Period
from askless.datasets.reading.mapping import Mapping
from askless.datasets.reading.summary import Account
from askless.tabular.saved_file import SavedFile
from askless_engines.config.request import Seed, Target
from askless_engines.frozen import Frozen

Part = Literal["calibration", "validation"]


class Upload(NamedTuple):
    file: SavedFile
    instrument: str | None
    mapping: Mapping


class Origin(Period):
    kind: Literal["upload", "split", "sessions"]
    parents: tuple[str, ...] = ()
    """The datasets whose rows were copied into this one."""
    screener: str | None = None
    part: Part | None = None
    fingerprint: str | None = None
    """The same for uploads of the same answers, and for the two parts of one split."""


class DatasetView(Account):
    id: str = Field(examples=[EXAMPLE_ID])
    name: str = Field(examples=["upload.csv"])
    instrument: str | None = Field(examples=["phq9"])
    origin: Origin
    created_at: datetime


class SplitRequest(Frozen):
    validation_share: StrictFloat = Field(0.5, ge=0.05, le=0.95, examples=[0.5])
    target: Target | None = None
    """Keep this target's bands or cases in proportion. By default every sum score is."""
    seed: Seed = 0


class SplitView(BaseModel):
    calibration: DatasetView
    validation: DatasetView
