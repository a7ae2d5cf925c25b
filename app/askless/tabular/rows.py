"""Reading of the rows below a header, without footers, test responses and other non-data rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from operator import itemgetter

import numpy as np

from askless.tabular.errors import FileImportError, FileProblem
from askless.tabular.formatting import format_count
from askless.tabular.header import Header, Row, TextRows
from askless.tabular.limits import MAX_ROWS, check_limit, check_shape
from askless.tabular.table import CellsBuilder, RowOptions, Table, TableBody
from askless.tabular.text import cell_to_text, fold_text, has_letters, normalize_key, parse_number

_CELLS_PER_CHUNK = 20_000
_MAX_FOOTER_ROWS = 50
_MAX_LISTED_ROWS = 100
# Doubled Windows line ends put an empty row after each data row.
_MAX_LINES = 3 * MAX_ROWS
_QUALTRICS_ONLY = frozenset({"responseid", "responsetype", "recordeddate", "distributionchannel"})
_QUALTRICS_NAMES = _QUALTRICS_ONLY | {"startdate", "enddate"}
_STATUS_NAMES = frozenset({"status", "responsetype", "distributionchannel"})
# Qualtrics writes a response's type as a code or as text.
_STATUSES = {
    "preview": re.compile("1|2|17|(survey)?(preview|test)|offlinesurveypreview"),
    "spam": re.compile("8|9|12|(imported|surveypreview)?spam"),
}
_SUMMARY_LABEL = re.compile(
    r"((grand|column|item|sub) ?)?"
    r"(totals?|sums?|means?|averages?|avg|median|count|overall|n ?= ?\d+"
    r"|gesamt|summe|mittelwert|somme|moyenne|promedio|totale|totaal|gemiddelde"
    r"|suma|soma|m[eé]dia)"
    r"( [^\W\d]+){0,3}( ?\(.{1,20}\))?:?"
)
# These are also names and answers, so they start a footer only below numbers or blanks.
_WEAK_LABEL = re.compile(r"(n|sd|se|std\.? ?dev\w*|variance|min(imum)?|max(imum)?|mode|all|%):?")
_CAPTION = re.compile(r"\D+:( |$)")


def load_body(table: Table, indices: Sequence[int], options: RowOptions) -> TableBody:
    """Load columns of any format, without skipped rows and Qualtrics' previews and spam."""
    status_indices = _find_qualtrics_statuses(table)
    body = table.load(sorted({*indices, *status_indices}), options)
    body = body.exclude_rows(np.isin(body.row_numbers, options.skip_rows), "skipped")
    for (reason, pattern), index in product(_STATUSES.items(), status_indices):
        matched = {t for t in body.columns[index].texts if pattern.fullmatch(normalize_key(t))}
        body = body.exclude_rows(body.columns[index].map_texts(matched.__contains__), reason)
    return body


def _find_qualtrics_statuses(table: Table) -> list[int]:
    """Find status columns only among Qualtrics' own, which precede the survey's questions."""
    keys = [set(map(normalize_key, header.titles)) for header in table.headers]
    indices = [index for index, each in enumerate(keys) if each & _QUALTRICS_NAMES]
    if len(indices) < 2 or not any(each & _QUALTRICS_ONLY for each in keys):
        return []
    return [index for index in range(indices[-1] + 1) if keys[index] & _STATUS_NAMES]


def read_rows(
    rows: Iterable[Row], header: Header, indices: Sequence[int], options: RowOptions, is_text: bool
) -> TableBody:
    """Read the columns with these `indices` from `rows`, which start at the top of the file."""
    row_filter = _RowFilter(header, options)
    builders = {index: CellsBuilder(index in options.sampled_indices) for index in indices}
    row_numbers: list[int] = []
    for numbers, chunk in row_filter.iterate_chunks(rows):
        row_numbers += numbers
        check_shape(len(row_numbers), len(header.columns))
        for index, builder in builders.items():
            builder.add_cells(map(itemgetter(index), chunk), is_text)
    if problems := [row_filter.describe_ragged_rows(kind) for kind in sorted(row_filter.ragged)]:
        raise FileImportError.from_problems(problems, "Correct the file or export it again.")
    columns = {index: builder.build() for index, builder in builders.items()}
    return TableBody(np.array(row_numbers, np.int64), columns, dict(row_filter.excluded))


class _RowFilter:
    def __init__(self, header: Header, options: RowOptions) -> None:
        self.header, self.width = header, len(header.columns)
        self.skipped, self.is_padded = set(options.skip_rows), options.pad_short_rows
        self.excluded: defaultdict[str, list[int]] = defaultdict(list)
        self.ragged: defaultdict[str, list[int]] = defaultdict(list)

    def iterate_chunks(self, rows: Iterable[Row]) -> Iterator[tuple[list[int], list[Row]]]:
        """Yield row numbers and padded rows. The last rows are buffered for footer detection."""
        start, tail = self.header.first_data_row, _MAX_FOOTER_ROWS
        remaining = islice(rows, start - 1, None)
        numbers: list[int] = []
        buffer: list[Row] = []
        while chunk := list(islice(remaining, max(tail, _CELLS_PER_CHUNK // self.width))):
            new_numbers, new_rows = self._filter_rows(range(start, start + len(chunk)), chunk)
            numbers += new_numbers
            buffer += new_rows
            yield self._pad_rows(numbers[:-tail], buffer[:-tail])
            numbers, buffer = numbers[-tail:], buffer[-tail:]
            start += len(chunk)
            check_limit(start, _MAX_LINES, "lines")
        end = _find_footer(numbers, buffer, self.width, self.is_padded)
        self.excluded["footer"] += numbers[end:]
        yield self._pad_rows(numbers[:end], buffer[:end])

    def describe_ragged_rows(self, kind: str) -> FileProblem:
        numbers, first = self.ragged[kind], self.ragged[kind][0]
        message = (
            f"The file has {format_count(len(numbers), 'row')} (first: row {first}) with {kind} "
            f"cells than the header's {self.width}, so answers may be in the wrong columns."
        )
        rows = numbers if len(numbers) <= _MAX_LISTED_ROWS else ()
        return FileProblem("ragged_rows", message, None, None, kind, len(numbers), first, rows)

    def _filter_rows(self, numbers: range, rows: list[Row]) -> tuple[Iterable[int], list[Row]]:
        non_data = [[""] * self.width, *self.header.rows]
        is_plain = set(map(len, rows)) == {self.width} and not self.skipped
        if is_plain and not any(row in rows for row in non_data):
            return numbers, rows
        included = {}
        for number, row in zip(numbers, rows, strict=True):
            if reason := self._get_exclusion_reason(number, row):
                self.excluded[reason].append(number)
            else:
                included[number] = row
        return included.keys(), list(included.values())

    def _get_exclusion_reason(self, number: int, row: Row) -> str | None:
        if number in self.skipped:
            return "skipped"
        if not any(map(cell_to_text, row)):
            return "empty"
        if len(row) < self.width and cell_to_text(row[0]).startswith("# "):
            return "footer"
        return "header" if row in self.header.rows else None

    def _pad_rows(self, numbers: list[int], rows: list[Row]) -> tuple[list[int], list[Row]]:
        if set(map(len, rows)) <= {self.width}:
            return numbers, rows
        for number, row in zip(numbers, rows, strict=True):
            has_extra = any(map(cell_to_text, row[self.width :]))
            if len(row) < self.width and not self.is_padded:
                self.ragged["fewer"].append(number)
            elif has_extra or (len(row) > self.width and len(row) not in self.header.row_lengths):
                self.ragged["more"].append(number)
        return numbers, [[*row, *[""] * (self.width - len(row))] for row in rows]


def _find_footer(numbers: Sequence[int], rows: Sequence[Row], width: int, is_padded: bool) -> int:
    """Return the index of the first footer row among a file's last rows, or `len(rows)`."""
    texts = [list(map(cell_to_text, row)) for row in rows]
    start = _find_legend(numbers, texts, width)
    for index in reversed(range(start)):
        column, label = next(((i, cell) for i, cell in enumerate(texts[index]) if cell), (0, ""))
        above = [row[column] for row in texts[:index] if column < len(row) and row[column]]
        if label in above:  # an answer, such as "Average"
            break
        # A label that occurs in another column is an answer in an abandoned response.
        recurs = any(label in row for row in texts[:index])
        is_note = not recurs and _is_note(texts[index], label, width, is_padded)
        words = {c for c in texts[index] if c and c[0] != "#" and parse_number(c) is None}
        if is_note or (len(words) <= 3 and _SUMMARY_LABEL.fullmatch(fold_text(label))):
            start = index
        elif not _WEAK_LABEL.fullmatch(fold_text(label)):
            break
        elif index and not any(map(has_letters, above)):
            start = index
    return start


def _find_legend(numbers: Sequence[int], rows: TextRows, width: int) -> int:
    """Find sparse rows such as `0 | Not at all` that follow the last empty row."""
    gaps = [index for index in range(1, len(rows)) if numbers[index] > numbers[index - 1] + 1]
    block = [list(filter(None, row)) for row in rows[gaps[-1] :]] if gaps else []
    is_sparse = all(len(row) <= 2 < width / 2 and has_letters(row[-1]) for row in block)
    return gaps[-1] if len(block) > 1 and is_sparse else len(rows)


def _is_note(row: Sequence[str], label: str, width: int, is_padded: bool) -> bool:
    """Return whether a mostly empty row holds prose. A timestamp beside a few answers does not."""
    filled_count = sum(map(bool, row))
    if filled_count * 2 >= width or not has_letters(label):
        return False
    is_short = len(row) < width and not is_padded
    if filled_count == 1:
        return is_short or " " in label or label.endswith(":")
    return bool(_CAPTION.match(label)) or (is_short and " " in label)
