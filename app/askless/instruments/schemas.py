from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from askless.database.paging import Paging
from askless_engines.data.instrument import Instrument


class InstrumentFilter(Paging):
    archived: bool = False
    """List the archived instruments in place of the others."""


@dataclass(frozen=True, slots=True)
class ImportedInstrument:
    """An instrument read from a file, and what a person must check before using it."""

    instrument: Instrument
    warnings: list[str]


class InstrumentLanguage(BaseModel):
    """A language in which every question, option and instruction of an instrument exists."""

    language: str = Field(examples=["fr"])
    name: str = Field(examples=["French · Français"])
    uploaded_at: datetime | None = Field(description="Null if the instrument itself has the text.")
    missing_phrase_count: int = Field(
        description="The phrases of the patient's pages that have no translation.", examples=[0]
    )
