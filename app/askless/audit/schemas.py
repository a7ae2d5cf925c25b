from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Period
from askless.database.paging import Paging
from askless_engines.data.instrument import Name


class AuditFilter(Paging, Period):
    actor: Name | None = None
    action: Name | None = None
    """Such as `session.read`, or `session` for every action on sessions."""
    resource: Name | None = None
    """A session's id also finds the exports that held it."""


class AuditEntry(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    at: datetime
    actor: str = Field(
        description="A key's or an account's id, `system` or `command-line`.", examples=[EXAMPLE_ID]
    )
    action: str = Field(examples=["session.read"])
    resource: str | None = Field(examples=[EXAMPLE_ID])
    details: dict[str, Any] = Field(
        {}, description="What changed, or what an export covered. Never a subject or an answer."
    )
