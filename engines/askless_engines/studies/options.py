"""Field types that several studies' options share."""

from typing import Annotated

from pydantic import Field

from askless_engines.data.instrument import Phrase

MAX_OUTCOMES = 10

OutcomeColumns = Phrase | Annotated[tuple[Phrase, ...], Field(max_length=MAX_OUTCOMES)]
OutcomeValue = int | float | Phrase


def list_outcome_columns(columns: OutcomeColumns) -> list[str]:
    """Return one or several column names as a list without duplicates."""
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
