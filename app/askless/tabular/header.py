"""Detection of the header among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from askless.tabular.codes import is_blank
from askless.tabular.limits import MAX_COLUMNS, SAMPLE_ROW_COUNT, check_limit
from askless.tabular.table import ColumnHeader, MatchCounter, build_headers
from askless.tabular.text import cell_to_text, normalize_key, parse_number

_MAX_TITLE_ROWS = 50
_MAX_SEARCHED_ROWS = 1_000
_QUALTRICS_TEXTS = frozenset({"startdate", "enddate", "responseid", "responsetype", "ipaddress"})
_QUALTRICS_IMPORT_ID = '{"ImportId"'
_SURVEYMONKEY_PLACEHOLDERS = ("Response", "Open-Ended Response")
_ID_NAME = re.compile(r"(id|no|nr|number|name)$|^(record|subject|participant|patient|seqn|time)")

Row = Sequence[object]
TextRows = Sequence[Sequence[str]]


class Header(NamedTuple):
    rows: Sequence[Row]  # the header rows that cannot be mistaken for data if they recur
    row_number: int | None
    first_data_row: int
    columns: Sequence[ColumnHeader]
    row_lengths: frozenset[int]  # the cell counts that a data row may have
    score: tuple[int, int]
    """The counts of expected names and of rows as long as the header. It ranks separators."""


def find_header(rows: Iterable[Row], count_matches: MatchCounter) -> Header | None:
    """Return the header, or None if every row is empty."""
    head: dict[int, Row] = {}
    for number, row in enumerate(islice(rows, _MAX_SEARCHED_ROWS), 1):
        check_limit(len(row), MAX_COLUMNS, "columns")
        if any(map(cell_to_text, row)):
            head[number] = row
        if len(head) == SAMPLE_ROW_COUNT:
            break
    if not head:
        return None
    numbers, texts = list(head), [list(map(cell_to_text, row)) for row in head.values()]
    start, end = _find_header_span(texts, count_matches)
    names, data = texts[start:end], texts[end:]
    if len(names) == 2 and _is_subheader(*names):
        names = [_join_subheader(*names)]
    elif names and start and numbers[start - 1] == numbers[start] - 1:
        names[0] = _fill_blank_names(names[0], texts[start - 1])
    length = Counter(map(len, data or names)).most_common(1)[0][0]
    titles = _get_titles(names, data, length) if names else [[""]] * length
    samples = (["".join(row[index : index + 1]) for row in data] for index in range(len(titles)))
    aligned_count = sum(len(row) == len(texts[start]) for row in data) if length > 1 else -1
    return Header(
        rows=[head[numbers[index]] for index in range(start, end) if _is_textual(texts[index])],
        row_number=numbers[start] if names else None,
        first_data_row=numbers[end - 1] + 1 if names else numbers[start],
        columns=build_headers(titles, samples),
        row_lengths=frozenset(max(n, len(titles)) for n in (0, length, *map(len, names[:1]))),
        score=(max(map(count_matches, names), default=0), aligned_count),
    )


def _find_header_span(rows: list[list[str]], count_matches: MatchCounter) -> tuple[int, int]:
    """Return the start and end indices of the header rows, which are equal if there are none."""
    top = rows[:_MAX_TITLE_ROWS]
    for index, row in enumerate(top):
        if index and any(cell.startswith(_QUALTRICS_IMPORT_ID) for cell in row):
            return max(index - 2, 0), index + 1

    def is_names(index: int) -> bool:
        return _is_name_row(top[index], [row for row in rows[index:] if row != top[index]])

    # A data row may hold an expected name or two as values, such as the name of a form.
    counts = list(map(count_matches, top))
    values = [index for index, count in enumerate(counts) if index and 0 < count <= 2]
    for index in values:
        if len(values) > 2 or not is_names(index):
            counts[index] = 0
    # A title row may hold one too, as in "Questionnaire, PHQ-9", but it is narrow.
    max_width = max(map(_count_filled, top))
    wide = [i for i, row in enumerate(top) if _count_filled(row) * 2 > max_width or counts[i] > 1]
    index = max(wide, key=counts.__getitem__)
    if not counts[index]:
        fullest = next((i for i in wide[:3] if _count_filled(top[i]) + 1 >= max_width), wide[0])
        if not (candidates := list(filter(is_names, (fullest, wide[0])))):
            return wide[0], wide[0]
        index = candidates[0]
    if index + 1 < len(top):
        below = top[index + 1]
        qualtrics_count = len(_QUALTRICS_TEXTS.intersection(map(normalize_key, below)))
        has_questions = max(counts[index + 1], qualtrics_count) > 1
        if (has_questions and _is_textual(below)) or _is_subheader(top[index], below):
            return index, index + 2
    is_below_names = index and _count_filled(top[index - 1]) >= _count_filled(top[index]) > 2
    if counts[index] and is_below_names and _is_name_row(top[index - 1]):
        return index - 1, index + 1
    return index, index + 1


def _is_name_row(row: Sequence[str], below: TextRows = ()) -> bool:
    """Return whether the cells count from 1, or are distinct words that do not recur below."""
    cells = {index: cell for index, cell in enumerate(row) if not is_blank(cell)}
    numbers = [number for cell in cells.values() if (number := parse_number(cell)) is not None]
    if len(numbers) > 4 and numbers == list(range(1, len(numbers) + 1)):
        return True
    recurring = sum(any(cell in r[i : i + 1] for r in below[:20]) for i, cell in cells.items())
    is_distinct = len(set(cells.values())) * 3 > len(cells) * 2
    return is_distinct and max(len(numbers), recurring) * 2 < len(cells)


def _is_subheader(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Return whether `lower` names the parts of columns that `upper` spans, as in SurveyMonkey."""
    spanned = [cell for name, cell in zip(upper, lower, strict=False) if not name]
    part_count = _count_filled(spanned) + sum(cell in _SURVEYMONKEY_PLACEHOLDERS for cell in lower)
    is_spanning = part_count * 2 >= max(_count_filled(lower), len(spanned) * 1.5, 3)
    return len(upper) == len(lower) and bool(upper[0]) and is_spanning and _is_textual(lower)


def _join_subheader(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    spanning: Iterable[str] = accumulate(upper, lambda previous, name: name or previous)
    cells, unnamed = zip(upper, spanning, lower, strict=True), ("", *_SURVEYMONKEY_PLACEHOLDERS)
    return [f"{span} - {part}" if part not in unnamed else name for name, span, part in cells]


def _fill_blank_names(names: list[str], above: list[str]) -> list[str]:
    """Take missing names from the row above, as beside a heading that spans the items."""
    if _count_filled(above) < 2 or len(above) != len(names):
        return names
    return [name or upper for name, upper in zip(names, above, strict=True)]


def _count_filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_textual(row: Sequence[str]) -> bool:
    return sum(parse_number(cell) is not None for cell in row) * 4 < _count_filled(row)


def _get_titles(names: TextRows, data: TextRows, length: int) -> list[list[str]]:
    rows = [row for row in names[:2] if not any(c.startswith(_QUALTRICS_IMPORT_ID) for c in row)]
    width = max(number for row in rows for number, cell in enumerate(row, 1) if cell)
    titles = [["".join(row[index : index + 1]) for row in rows] for index in range(width)]
    if length == len(names[0]) + 1 and _has_row_names(names[0][0], data, length):
        return [[""], *titles]
    # Unnamed columns on the right of a sheet do not make a row too long.
    return titles + [[""]] * (min(length, len(names[0])) - width)


def _has_row_names(first_name: str, data: TextRows, length: int) -> bool:
    """Return whether the first column is R's row names, which have no cell in the header.

    If the first name is an id's and the second column cannot hold ids, the last name is missing.
    """
    rows = [row for row in data if len(row) == length]
    if _ID_NAME.search(normalize_key(first_name)) and len({r[1] for r in rows}) * 2 <= len(rows):
        return False
    return len({row[0] for row in rows}) == len(rows) and all(row[-1] for row in rows)
