from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from askless.calibrations.loaded import LoadedCalibration
from askless.sessions.models import Session
from askless_engines.data.instrument import Name
from askless_engines.data.responses import Responses
from askless_engines.frozen import Frozen
from askless_engines.runtime.bounds import ErrorName

Exclusion = Literal[
    "before_period", "voided", "in_progress", "expired", "over_limit", "declined", "repeat_subject"
]


class MonitoringWindow(Frozen):
    days: int = Field(90, ge=1, le=3650)
    """The number of past days whose sessions are included."""
    calibration: Name | None = None
    """Any calibration that the screener has published. By default the current one."""


class PublishedCalibration(BaseModel):
    id: str
    published_at: datetime
    """Its latest publication."""
    is_current: bool
    full_forms: int


class ExceededBound(BaseModel):
    """An error rate over its bound, with the run of patients that is the strongest evidence."""

    rate: ErrorName
    cutoff: int | float
    score_id: str | None = None
    """The score of the cutoff, if the target names one."""
    direction: Literal["high", "low"] = "high"
    bound: float
    errors: int
    respondents: int


class Flag(BaseModel):
    """The finding that a screener's calibration exceeds its error bounds on live patients."""

    screener: str
    calibration: str
    flagged_at: datetime
    exceeded: list[ExceededBound]


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """Everything that a report reads from the database. Sessions are newest first."""

    calibration: LoadedCalibration
    days: int
    sessions: list[Session]
    """Those of the last `days` days that are not voided."""
    is_truncated: bool
    """Whether `sessions` omits older ones of that period."""
    full_forms: Responses
    """The completed full-form sessions of that period, under a limit of their own."""
    unread_full_forms: dict[Exclusion, int]
    """The number of the calibration's other full-form sessions, by reason."""
    calibrations: list[PublishedCalibration]
    flag: Flag | None
