from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from askless.core.clock import EXAMPLE_ID

JobKind = Literal["calibration", "study"]
JobStatus = Literal["queued", "running", "ready", "failed", "cancelled"]


class JobError(BaseModel):
    code: str
    detail: str


class JobView(BaseModel):
    id: str = Field(examples=[EXAMPLE_ID])
    status: JobStatus
    progress: float = Field(description="The share done, from 0 to 1.")
    error: JobError | None
    created_at: datetime
    finished_at: datetime | None
