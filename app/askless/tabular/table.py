"""The representation of every file format: headers first, then only the requested columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from askless.tabular.formatting import truncate_text
from askless.tabular.text import cell_to_text
from askless_engines.core.arrays import Ints, Mask

MAX_TITLE_LENGTH = 4_000
MAX_SAMPLED_TEXTS = 20_000
_SCALAR_TYPES = frozenset({str, int, float, type(None)})

# Counts the expected columns that some texts name. It distinguishes a header from a title row.
MatchCounter = Callable[[Iterable[str]], int]


@dataclass(frozen=True)
class ColumnHeader:
    name: str  # unique in its table
    titles: tuple[str, ...]
    """The name as written in the file, then the question text if the file has it."""
    sample: tuple[str, ...]  # the cells of the first rows
    value_labels: dict[str, str] = field(default_factory=dict)


def build_headers(
    titles: Sequence[Sequence[object]], samples: Iterable[Iterable[object]]
) -> list[ColumnHeader]:
    """Build a header per column. A blank or repeated name gets its column number."""
    texts = [[truncate_text(cell_to_text(t), MAX_TITLE_LENGTH) for t in each] for each in titles]
    counts, headers = Counter(each[0] for each in texts), []
    for number, (each, sample) in enumerate(zip(texts, samples, strict=True), 1):
        name = each[0] if each[0] and counts[each[0]] == 1 else f"{each[0]} (column {number})"
        cells = tuple(map(cell_to_text, sample))
        headers.append(ColumnHeader(name.lstrip(), tuple(filter(None, each)), cells))
    return headers


@dataclass(frozen=True, eq=False)
class Cells:
    """A dictionary-encoded column, so that later work is done once per distinct text."""

    texts: Sequence[str]
    codes: NDArray[np.int32]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def first_indices(self) -> Ints:
        """The index of the first row with each text."""
        indices = np.full(len(self.texts), len(self.codes))
        np.minimum.at(indices, self.codes, np.arange(len(self.codes)))
        return indices

    def map_texts(self, function: Callable[[str], object], dtype: type = bool) -> NDArray[Any]:
        """Apply `function` once per text, and return its result for each row."""
        return np.fromiter(map(function, self.texts), dtype, len(self.texts))[self.codes]

    def take(self, rows: NDArray[Any]) -> "Cells":
        used_codes, codes = np.unique(self.codes[rows], return_inverse=True)
        return Cells([self.texts[code] for code in used_codes], codes.astype(np.int32))


class CellsBuilder:
    """If `is_sampled`, a text that first occurs after `MAX_SAMPLED_TEXTS` others becomes blank."""

    def __init__(self, is_sampled: bool = False) -> None:
        self._is_sampled = is_sampled
        self._codes: defaultdict[object, int] = defaultdict(count().__next__)
        self._chunks = [np.empty(0, np.int32)]

    def add_cells(self, cells: Iterable[object], is_text: bool = False) -> None:
        # As dictionary keys, True would equal 1 and a list is unhashable.
        if not (is_text or _SCALAR_TYPES.issuperset(map(type, cells := list(cells)))):
            cells = map(cell_to_text, cells)
        codes = map(self._codes.__getitem__, cells)
        if self._is_sampled and len(self._codes) >= MAX_SAMPLED_TEXTS:
            codes = map(self._codes.get, cells, repeat(self._codes[""]))
        self._chunks.append(np.fromiter(codes, np.int32))

    def build(self) -> Cells:
        texts, codes = list(map(cell_to_text, self._codes)), np.concatenate(self._chunks)
        if texts == list(self._codes):
            return Cells(texts, codes)
        merged = encode_cells(texts)  # several cells, such as 1 and " 1", may have one text
        return Cells(merged.texts, merged.codes[codes])


def encode_cells(values: Sequence[object], is_sampled: bool = False) -> Cells:
    builder = CellsBuilder(is_sampled)
    for start in range(0, len(values), MAX_SAMPLED_TEXTS):
        builder.add_cells(values[start : start + MAX_SAMPLED_TEXTS])
    return builder.build()


@dataclass(frozen=True, eq=False)
class TableBody:
    row_numbers: Ints
    columns: dict[int, Cells]
    excluded: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the excluded rows, by reason."""

    def exclude_rows(self, rows: Mask, reason: str) -> "TableBody":
        if not rows.any():
            return self
        numbers = [*self.excluded.get(reason, []), *self.row_numbers[rows].tolist()]
        columns = {index: cells.take(~rows) for index, cells in self.columns.items()}
        return TableBody(self.row_numbers[~rows], columns, self.excluded | {reason: numbers})


class RowOptions(NamedTuple):
    skip_rows: tuple[int, ...] = ()
    pad_short_rows: bool = False
    sampled_indices: frozenset[int] = frozenset()  # the columns that need not be loaded in full


@dataclass(frozen=True, eq=False)
class Table:
    format: str
    headers: Sequence[ColumnHeader]
    load: Callable[[Sequence[int], RowOptions], TableBody]  # reads the columns with these indices
    header_row: int | None = None
    sheet: str | None = None
    has_decimal_point: bool = True
    """Whether 1.234 is certainly a fraction, and not a number of thousands."""
    encodings: tuple[str, ...] = ()
    """The text encoding that was used, then the others that are plausible."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(header.name for header in self.headers)
