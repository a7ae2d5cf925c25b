from typing import Literal

from pydantic import BaseModel, Field, StrictBool

from askless.core.fields import Line
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen


class SubjectErasure(Frozen):
    subject: Line = Field(examples=["chart-1042"])
    site: Name | None = None
    """Needed where several sites use this reference, since they may mean different people."""
    subject_system: Line | None = None
    """Needed where several identifier systems use this reference. `none` selects no system."""
    as_respondent: StrictBool = False
    """Also erase the rows of uploaded datasets whose respondent column holds this reference."""
    erase_unacknowledged_alerts: StrictBool = False
    """Erase even if an alert is unacknowledged. Otherwise such a request is rejected."""


class RemainingRows(Frozen):
    dataset: str
    rows: int
    reason: Literal["respondent", "kept_column", "unlinked_export"]
    """Where the reference occurs, or `unlinked_export`: exported sessions without their ids."""
    column: str | None = None
    """The kept column that holds the reference."""


class Erased(BaseModel):
    sessions: int = Field(0, examples=[2])
    schedules: int = Field(0, examples=[1])
    awaiting_review: int = Field(0, description="Erased sessions that nobody had yet reviewed.")
    dataset_rows: int = Field(0, examples=[1])
    datasets: list[str] = Field([], description="Datasets erased entirely.")
    remaining_rows: list[RemainingRows] = Field(
        [], description="Uploaded rows that may be the subject's, and were not erased."
    )
