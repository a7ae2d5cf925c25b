"""CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TextIO

from askless.tabular.errors import FileImportError
from askless.tabular.header import Header, find_header
from askless.tabular.limits import MAX_CELLS, check_limit
from askless.tabular.rows import read_rows
from askless.tabular.table import MatchCounter, RowOptions, Table, TableBody

# The earliest wins a tie. The comma is late because it also occurs in numbers and text.
_SEPARATORS = "\t;|, "
_BLOCK_LENGTH = 4 * 2**20
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[,;\t|\r\n]|$)')
_QUOTE_MESSAGE = (
    "Row {} has a quotation mark that is not closed where its cell ends, or a cell of over "
    f"{csv.field_size_limit():,} characters. Correct it or export it again."
)


def open_delimited(stream: TextIO, count_matches: MatchCounter) -> list[Table]:
    headers = _find_headers(head := stream.read(_BLOCK_LENGTH), count_matches)
    if not headers:
        if head.strip(_SEPARATORS + '"\r\n'):  # the first row is not CSV
            raise FileImportError("unreadable_file", _QUOTE_MESSAGE.format(1))
        return []
    separator = max(headers, key=lambda separator: headers[separator].score)
    header, separator_count, has_quotes = headers[separator], 0, False
    stream.seek(0)
    while block := stream.read(_BLOCK_LENGTH):
        separator_count += block.count(separator)
        has_quotes |= '"' in block
    check_limit(separator_count, MAX_CELLS, "cells")

    def load_columns(indices: Sequence[int], options: RowOptions) -> TableBody:
        # Lenient parsing would let an unclosed quote consume the rows below it.
        try:
            rows = _parse_rows(stream, separator, has_quotes, strict=True)
            return read_rows(rows, header, indices, options, is_text=True)
        except csv.Error:
            number = 1 + sum(1 for _ in _parse_until_error(stream, separator, strict=True))
            raise FileImportError("unreadable_file", _QUOTE_MESSAGE.format(number)) from None

    name = "tsv" if separator == "\t" else "csv"
    return [Table(name, header.columns, load_columns, header.row_number, None, separator != ";")]


def _find_headers(head: str, count_matches: MatchCounter) -> dict[str, Header]:
    """Return the header that each plausible separator gives."""
    headers: dict[str, Header] = {}
    for separator in _SEPARATORS:
        is_aligned = any(header.score[1] > 0 for header in headers.values())
        if (separator != "," and separator not in head) or (separator == " " and is_aligned):
            continue
        rows = _parse_until_error(io.StringIO(head, newline=""), separator, strict=False)
        if header := find_header(rows, count_matches):
            headers[separator] = header
    return headers


def _parse_rows(stream: TextIO, separator: str, trim: bool, strict: bool) -> Iterator[list[str]]:
    stream.seek(0)
    trimmed = (_SPACE_AFTER_QUOTE.sub('"', line) if '" ' in line else line for line in stream)
    lines = trimmed if trim else stream
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _parse_until_error(stream: TextIO, separator: str, strict: bool) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from _parse_rows(stream, separator, trim=True, strict=strict)
