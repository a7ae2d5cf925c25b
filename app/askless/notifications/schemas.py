from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, HttpUrl, StrictBool

from askless.core.clock import EXAMPLE_ID
from askless.core.fields import MailAddress
from askless.database.paging import Paging
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen


class WebhookRequest(Frozen):
    url: HttpUrl = Field(examples=["https://clinic.example/askless"])
    """A password of `***` keeps the stored one, for the same scheme, username, host and port."""
    new_secret: StrictBool = False
    """Rotate the signing secret. The old one also signs for a day."""


class WebhookView(BaseModel):
    site: str = Field(examples=["default"])
    url: str = Field(
        description="A password is shown as `***`.", examples=["https://clinic.example/askless"]
    )
    secret: str | None = Field(None, description="Verifies signatures. Returned only when new.")
    waiting: int = Field(description="Events not yet delivered.")
    failing: int = Field(description="Waiting events with a failed attempt.")
    overdue: int = Field(description="Waiting events that have been due for over a minute.")
    last_error: str | None
    last_success_at: datetime | None = Field(description="The latest delivery to this URL.")
    paused_until: datetime | None = Field(description="The end of a `Retry-After` delay.")


class OnCallRequest(Frozen):
    addresses: tuple[MailAddress, ...] = Field(max_length=20, examples=[["nurse@clinic.example"]])
    """Each is sent an e-mail for every alert at the site."""


class OnCallView(BaseModel):
    site: str = Field(examples=["default"])
    addresses: list[str] = Field(examples=[["nurse@clinic.example"]])


class NotificationFilter(Paging):
    channel: Name = "webhook"
    """`on_call` lists the e-mails to on-call addresses, and `patient_mail` those of schedules."""
    site: Name | None = None
    failing: bool = False
    """Only waiting events with a failed attempt."""


class NotificationView(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    site: str = Field(examples=["default"])
    event: dict[str, Any] = Field(
        examples=[{"type": "session.completed", "data": {"needs_review": True}}]
    )
    attempts: int
    due_at: datetime | None
    delivered_at: datetime | None
    last_error: str | None
