from datetime import datetime

from pydantic import BaseModel, Field

from askless.core.caller import DEFAULT_SITE, StaffRole
from askless.core.clock import EXAMPLE_ID
from askless.core.fields import Line
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen


class KeyRequest(Frozen):
    role: StaffRole = Field(examples=["clinic"])
    site: Name = DEFAULT_SITE
    """Created if it is new."""
    name: Line | None = Field(None, examples=["Front desk"])
    """What the key is for. Reviews made with it are recorded under this name."""
    expires_in_days: float | None = Field(None, gt=0, le=3650)


class KeyView(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    name: str = Field(examples=["Front desk"])
    prefix: str | None = Field(
        description="The key's first characters. Null for an older key, until its next use.",
        examples=["ask_key_EXAM"],
    )
    role: StaffRole = Field(examples=["clinic"])
    site: str = Field(examples=["default"])
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    last_used_at: datetime | None = Field(description="To within a minute.")


class NewKey(KeyView):
    key: str = Field(
        description="Shown once. Only its hash and its prefix are stored.",
        examples=["ask_key_EXAMPLE"],
    )
