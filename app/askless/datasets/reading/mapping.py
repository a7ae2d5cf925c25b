"""The mapping: what an administrator states about a file that the file does not state."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator

from askless.tabular.errors import FileProblem
from askless.tabular.limits import MAX_COLUMNS
from askless.tabular.table import RowOptions
from askless_engines.data.instrument import MAX_ITEMS, MAX_OPTIONS
from askless_engines.frozen import Frozen

MAX_CODES = 1_000
MAX_SKIPPED_ROWS = 10_000
MAX_KEPT_COLUMNS = 1_000
MAX_KEPT_TEXT = 500
EVERY_ITEM = "*"

ColumnName = Annotated[str, StringConstraints(min_length=1, max_length=5_000)]
ColumnNames = Annotated[tuple[ColumnName, ...], Field(min_length=1, max_length=MAX_OPTIONS)]
Number = Annotated[int, Field(ge=-(10**15), le=10**15)] | float
Code = Number | Annotated[str, StringConstraints(max_length=MAX_KEPT_TEXT)]
Codes = Annotated[tuple[Code, ...], Field(max_length=MAX_CODES)]
Recoding = Annotated[dict[ColumnName, Code | None], Field(max_length=MAX_CODES)]


class Mapping(Frozen):
    columns: dict[ColumnName, ColumnName | ColumnNames | None] = Field({}, max_length=MAX_ITEMS)
    """Each item's column, or columns of which each row fills one; null if the file lacks it."""
    values: dict[ColumnName, Code | Recoding | None] = Field({}, max_length=MAX_COLUMNS)
    """What the file's codes stand for: `{"1": 0}` in every item, `{"dx": {"2": 0}}` in a column."""
    missing: Codes | Annotated[dict[ColumnName, Codes], Field(max_length=MAX_COLUMNS)] = ()
    """Codes for no answer: `[7, 9]` in every item, or by column, where `*` is every item."""
    keep: tuple[ColumnName, ...] = Field((), max_length=MAX_KEPT_COLUMNS)
    """Other columns to store, such as a diagnosis."""
    respondent: ColumnName | None = None
    """The column that identifies the person in each row."""
    independent_rows: bool = False
    """True states that no person has two rows."""
    sheet: ColumnName | None = None
    """The sheet to read, where a workbook has several that fit."""
    encoding: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_ -]{1,40}$")] | None = None
    """The text encoding, such as `utf-8` or `windows-1252`. By default it is detected."""
    skip_rows: tuple[Annotated[int, Field(ge=1)], ...] = Field((), max_length=MAX_SKIPPED_ROWS)
    """Rows to leave out, numbered as a spreadsheet shows them."""
    pad_short_rows: bool = False
    """Whether a row with fewer cells than the header ends in blanks."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in kept columns, where 1,234 could be read either way."""

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "ascii")
        except LookupError:
            raise ValueError(f"{encoding!r} is not the name of a text encoding") from None
        return encoding

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def list_columns(self, item_id: str) -> list[str]:
        entry = self.columns.get(item_id)
        return [entry] if isinstance(entry, str) else list(entry or ())

    def replace_fields(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    @property
    def row_options(self) -> RowOptions:
        return RowOptions(self.skip_rows, self.pad_short_rows)

    @property
    def values_by_scope(self) -> dict[str, Recoding]:
        """`values` by column name, item id or `EVERY_ITEM`."""
        shared = {code: to for code, to in self.values.items() if not isinstance(to, dict)}
        scoped = {name: to for name, to in self.values.items() if isinstance(to, dict)}
        return scoped | {EVERY_ITEM: shared}

    @property
    def missing_by_scope(self) -> dict[str, Codes]:
        """`missing` by column name, item id or `EVERY_ITEM`."""
        return self.missing if isinstance(self.missing, dict) else {EVERY_ITEM: self.missing}

    def add_missing(self, scope: str, texts: Sequence[str]) -> Self:
        """Return a copy with more missing codes for one column, or for `EVERY_ITEM`."""
        codes = (int(t) if re.fullmatch(r"-?\d{1,15}", t) else t for t in sorted(texts))
        added = (*self.missing_by_scope.get(scope, ()), *codes)
        missing = {name: c for name, c in (self.missing_by_scope | {scope: added}).items() if c}
        is_shared = missing.keys() <= {EVERY_ITEM}
        return self.replace_fields(missing=missing.get(EVERY_ITEM, ()) if is_shared else missing)


@dataclass
class MappingError(Exception):
    """Problems that a mapping might fix. The reader converts this to a `FileImportError`."""

    problems: Sequence[FileProblem]
    suggestion: Mapping
    confirmation: Mapping | None = None  # states that the file is correct as it is
