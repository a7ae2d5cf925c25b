"""Functions shared by the importers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from askless.instruments.importing.alerts import mark_self_harm_items
from askless.instruments.schemas import ImportedInstrument
from askless.tabular.errors import FileImportError
from askless.tabular.rows import load_body
from askless.tabular.table import Cells, RowOptions, Table
from askless_engines.data.instrument import Instrument, Item

_MAX_ID_LENGTH = 64


def load_columns(table: Table, column_indices: Sequence[int]) -> list[Cells]:
    body = load_body(table, column_indices, RowOptions())
    return [body.columns[index] for index in column_indices]


def build_options(choices: Iterable[tuple[int, str]]) -> list[dict[str, object]]:
    return [{"value": value, "label": label} for value, label in choices]


def sanitize_id(name: str) -> str:
    """Return `name` reduced to the characters and the length that an id allows."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", ascii_name).strip("_.-")[:_MAX_ID_LENGTH]


def build_items(fields: Sequence[Mapping[str, object]]) -> list[Item]:
    """Validate items, which must be distinct and within the limits of an instrument."""
    unscored = [{**each, "scored": False} for each in fields]
    instrument = _validate_instrument({"id": "items", "title": "Items", "items": unscored})
    return [item.model_copy(update={"scored": True}) for item in instrument.items]


def build_instrument(warnings: Sequence[str], **fields: Any) -> ImportedInstrument:
    """Validate an instrument and mark its self-harm items, whose warnings precede `warnings`."""
    marked = mark_self_harm_items(_validate_instrument(fields))
    return ImportedInstrument(marked.instrument, [*marked.warnings, *warnings])


def _validate_instrument(fields: Mapping[str, object]) -> Instrument:
    try:
        return Instrument.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        location = ".".join(map(str, first_error["loc"])) or "instrument"
        detail = f"The file does not define a valid instrument. {location}: {first_error['msg']}."
        raise FileImportError("invalid_instrument", detail) from None
