"""Excel workbooks, with a table per visible sheet that is not empty."""

import io
import re
import zipfile
from collections.abc import Sequence
from functools import partial
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from askless.tabular.errors import FileImportError
from askless.tabular.header import find_header
from askless.tabular.limits import MAX_CELLS, MAX_SHEETS, MAX_UNPACKED_BYTES, check_limit
from askless.tabular.rows import read_rows
from askless.tabular.table import MatchCounter, RowOptions, Table, TableBody

_BLOCK_BYTES = 2**22
_LETTER_COUNT = 26
_NONEMPTY_TAG = rb"[\"'][^<>]*(?<!/)>"
_MULTI_LETTER_COLUMN = re.compile(rb" r=[\"']([A-Z]{2,7})\d+" + _NONEMPTY_TAG)
_ROW = re.compile(rb" r=[\"'][A-Z]*(\d{1,12})" + _NONEMPTY_TAG + rb"\s*<(?:\w+:)?(?:v|f|is)\b")


def open_workbook(data: bytes, count_matches: MatchCounter) -> list[Table]:
    name = "xlsx" if data.startswith(b"PK") else "xls"
    if name == "xlsx":
        _check_size(zipfile.ZipFile(io.BytesIO(data)))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        check_limit(len(book.sheet_names), MAX_SHEETS, "sheets")
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in visible]
    except CalamineError:
        message = "The workbook is damaged or has a password. Save it again as .xlsx without one."
        raise FileImportError("unreadable_file", message) from None
    return [table for sheet in sheets if (table := _open_sheet(sheet, name, count_matches))]


def _open_sheet(sheet: CalamineSheet, name: str, count_matches: MatchCounter) -> Table | None:
    iterate_rows = partial(sheet.iter_rows, preserve_errors=True)
    if not (sheet.start and (header := find_header(iterate_rows(), count_matches))):
        return None

    def load_columns(indices: Sequence[int], options: RowOptions) -> TableBody:
        return read_rows(iterate_rows(), header, indices, options, is_text=False)

    return Table(name, header.columns, load_columns, header.row_number, sheet.name)


def _check_size(archive: zipfile.ZipFile) -> None:
    """Limit each sheet's bounding box, because calamine allocates every cell in it."""
    entries, cell_count = archive.infolist(), 0
    check_limit(sum(e.file_size for e in entries), MAX_UNPACKED_BYTES, "bytes when unpacked")
    for entry in entries:
        with archive.open(entry) as xml:
            cell_count += _count_spanned_cells(xml)
        check_limit(cell_count, MAX_CELLS, "cells, counting the empty ones between those in use")


def _count_spanned_cells(xml: IO[bytes]) -> int:
    row_count, column_count = 0, _LETTER_COUNT
    while block := xml.read(_BLOCK_BYTES):
        suffix = b""  # the rest of the last cell, so that no cell is split between blocks
        while len(suffix) < 1_000 and not suffix.endswith(b"c>") and (byte := xml.read(1)):
            suffix += byte
        block += suffix
        for letters in set(_MULTI_LETTER_COLUMN.findall(block)):  # base 26, with A as 1
            digits = enumerate(letter - ord("A") + 1 for letter in reversed(letters))
            column_count = max(column_count, sum(d * _LETTER_COUNT**i for i, d in digits))
        # Rows are stored in order, so the end of a block usually has the highest number.
        row_count = max([row_count, *map(int, _ROW.findall(block[-2_000:]) or _ROW.findall(block))])
    return row_count * column_count
