from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, StrictBool, StrictFloat

from askless.core.clock import EXAMPLE_ID
from askless.database.paging import Paging
from askless_engines.config.request import Target
from askless_engines.data.instrument import Name, Text
from askless_engines.frozen import Frozen

PendingStatus = Literal["waiting", "published", "cancelled", "superseded", "rejected", "failed"]


class PublicationOptions(Frozen):
    allow_skipped_alerts: StrictBool = False
    """Accept an alerting item that can be skipped, or a self-harm item that has no alert."""
    accept_unmet_bounds: StrictBool = False
    """Accept a calibration that breaks its own error bounds, or can decide nobody."""
    full_form_share: StrictFloat | None = Field(None, ge=0, le=1)
    """The share of sessions drawn for the full form. By default unchanged, and initially 0."""


class Publication(PublicationOptions):
    calibration: Name = Field(examples=[EXAMPLE_ID])


class ScreenerFilter(Paging):
    include_retired: bool = False


class ScreenerView(BaseModel):
    name: str = Field(examples=["phq9"])
    title: Text = Field(examples=["PHQ-9"])
    calibration: str = Field(examples=[EXAMPLE_ID])
    instrument: str = Field(examples=["phq9"])
    languages: list[str] = Field(
        description="Those in which the whole instrument exists.", examples=[["en"]]
    )
    engine: str = Field(examples=["lscat"])
    target: Target
    targets: list[Target] = Field(description="Every target. `target` repeats the first.")
    full_form_share: float
    published_at: datetime
    retired_at: datetime | None


class PublicationView(BaseModel):
    calibration: str = Field(examples=[EXAMPLE_ID])
    published_by: str = Field(examples=["Askless"])
    published_at: datetime


class PendingPublicationView(BaseModel):
    """A request to publish a calibration as soon as it is ready."""

    calibration: str = Field(examples=[EXAMPLE_ID])
    screener: str = Field(examples=["mood"])
    requested_by: str = Field(examples=["Command line"])
    requested_at: datetime
    status: PendingStatus = Field(
        description="`superseded`: the screener was published or retired after this request. "
        "`rejected`: the calibration is ready, but did not pass a check. `failed`: its job failed."
    )
    detail: str | None = Field(description="The cause of `rejected` or `failed`.")


class ComparisonRow(BaseModel):
    label: str = Field(examples=["Cutoffs"])
    current: str = Field(examples=["10"])
    proposed: str = Field(examples=["5, 10, 15"])
    is_changed: bool


class ScreenerComparison(BaseModel):
    screener: str = Field(examples=["phq9"])
    current_calibration: str = Field(examples=[EXAMPLE_ID])
    rows: dict[str, ComparisonRow] = Field(
        description="Display text, by property. `positive` is what a positive result means."
    )
