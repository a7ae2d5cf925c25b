"""The requests and replies of the schedule routes."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, StrictBool

from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Line, MailAddress
from askless.database.paging import Paging
from askless.sessions.schemas import ScreenerNames, SubjectSystem
from askless_engines.data.instrument import Language, Name
from askless_engines.frozen import Frozen

ScheduleStatus = Literal["active", "paused", "finished", "ended"]
AssessmentStatus = Literal["open", "completed", "missed", "cancelled"]
MissedReason = Literal["unanswered", "not_started", "screener_retired"]
MailStatus = Literal["queued", "sent", "failed"]
Task = Literal["missed", "send_link"]

DEFAULT_WINDOW_DAYS = 7


def _validate_start(starts_at: datetime) -> datetime:
    if not 2000 <= starts_at.year <= 2200:
        raise ValueError(f"Give a year from 2000 to 2200, not {starts_at.year}")
    return starts_at


class ScheduleRequest(Frozen):
    subject: Line = Field(examples=["chart-1042"])
    subject_system: SubjectSystem = None
    site: Name | None = None
    """Default the caller's. Only an administrator can name another."""
    screeners: ScreenerNames = Field(examples=[["phq9"]])
    """One link asks them in this order."""
    starts_at: Annotated[datetime, AfterValidator(_validate_start)] | None = None
    """When the first is due, by default now. Without an offset it is in the site's time zone."""
    every_days: int = Field(ge=1, le=730, examples=[14])
    """Each assessment is due at the first one's time of day, in the site's time zone."""
    count: int = Field(ge=1, le=366, examples=[6])
    window_days: int | None = Field(None, ge=1, le=365)
    """How long each stays open. Default 7, or `every_days` if that is less."""
    language: Language = "en"
    email: MailAddress | None = None
    """Where to send each link and one reminder."""
    full_form: StrictBool = True
    """Ask every item, because only exact scores settle most changes."""


class ScheduleFilter(Paging):
    subject: Line | None = None
    site: Name | None = None
    status: ScheduleStatus | None = None


class Assessment(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    number: int = Field(description="The first is 1.", examples=[1])
    due_at: datetime
    closes_at: datetime
    status: AssessmentStatus
    missed_reason: MissedReason | None = Field(
        description="`not_started`: its window closed before a worker could start it."
    )
    sessions: list[str] = Field(
        description="One for each screener. Follow `replaced_by` to an amendment.",
        examples=[[EXAMPLE_ID]],
    )
    email_status: MailStatus | None = Field(description="Of its latest e-mail.")


class Schedule(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    status: ScheduleStatus
    site: str = Field(examples=["default"])
    subject: str = Field(examples=["chart-1042"])
    subject_system: str | None
    screeners: list[str] = Field(examples=[["phq9"]])
    starts_at: datetime
    every_days: int = Field(examples=[14])
    count: int = Field(examples=[6])
    window_days: int = Field(examples=[7])
    time_zone: str = Field(examples=["America/Chicago"])
    language: str = Field(examples=["en"])
    full_form: bool
    email: str | None = Field(description="Null once the patient has stopped the e-mails.")
    email_stopped_at: datetime | None
    next_due_at: datetime | None = Field(description="Null unless an active schedule has more.")
    assessments: list[Assessment] = Field(description="Those that have come due, oldest first.")
    created_at: datetime
    ended_at: datetime | None


class AssessmentTask(BaseModel):
    """A row of the worklist."""

    id: str
    schedule_id: str
    site: str
    subject: str
    subject_system: str | None
    screeners: list[str]
    due_at: datetime
    missed_reason: MissedReason | None
    email_status: MailStatus | None
    email_stopped_at: datetime | None
