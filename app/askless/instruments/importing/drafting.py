"""Draft an instrument from a file of responses, for an administrator to correct.

Items come in groups that share their options. A column with values of its own, such as a name, an
age or a sex, belongs to no group, so the draft contains none of its values.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from askless.instruments.importing.alerts import describe_omitted_questions
from askless.instruments.importing.building import (
    build_instrument,
    build_options,
    load_columns,
    sanitize_id,
)
from askless.instruments.importing.response_scales import find_response_scale
from askless.instruments.schemas import ImportedInstrument
from askless.tabular.codes import is_blank, is_missing_code, is_no_answer, parse_numbered_label
from askless.tabular.errors import FileImportError
from askless.tabular.files import open_tables
from askless.tabular.limits import check_limit
from askless.tabular.table import Cells, ColumnHeader, Table
from askless.tabular.text import normalize_key, parse_number
from askless_engines.data.instrument import MAX_ITEMS

_MAX_OPTION_COUNT = 11
_MAX_DISTINCT_TEXTS = 40
_MIN_GROUP_SIZE = 3
_NAME_PREFIX = re.compile(r"[^\W\d_]*")
_METADATA_COLUMN = re.compile(
    r"status|finished|progress|distributionchannel|userlanguage|redcap.*|.*complete"
)

Choices = list[tuple[int, str]]


@dataclass(frozen=True, eq=False)
class _Column:
    heading: ColumnHeader
    answers: frozenset[str]

    @property
    def integer_values(self) -> list[int] | None:
        """The answers as integers, or None if any is not an integer."""
        numbers = [parse_number(text) for text in self.answers]
        integers = [int(number) for number in numbers if number is not None and number % 1 == 0]
        return integers if len(integers) == len(numbers) else None


def draft_instrument(path: Path, filename: str, instrument_id: str) -> ImportedInstrument:
    """Return a draft with an item for each column that shares its answers with others."""
    tables = open_tables(path, filename, lambda _names: 0)
    table = max(tables, key=lambda table: len(_find_candidate_indices(table)))
    columns = _load_candidate_columns(table)
    fields_by_column = {
        column: fields
        for group in _group_columns(columns)
        for column, fields in _draft_group(group)
    }
    if not fields_by_column:
        raise FileImportError(
            "no_items",
            f"The file has no {_MIN_GROUP_SIZE} columns that share a few answers, as items do. "
            "Write the instrument in the editor instead.",
        )
    check_limit(len(fields_by_column), MAX_ITEMS, "columns that look like items")
    item_columns = [column for column in columns if column in fields_by_column]
    names = [column.heading.name for column in item_columns]
    items = [
        fields_by_column[column] | _build_name_fields(column.heading, item_id)
        for column, item_id in zip(item_columns, _choose_item_ids(names), strict=True)
    ]
    omitted = {c.heading.name: c.heading.titles for c in columns if c not in fields_by_column}
    return build_instrument(
        describe_omitted_questions(omitted, "too few columns share its answers"),
        id=instrument_id,
        title=PurePath(filename).stem or "Draft",
        items=items,
    )


def _find_candidate_indices(table: Table) -> list[int]:
    return [
        index
        for index, heading in enumerate(table.headers)
        if len(set(heading.sample)) <= _MAX_DISTINCT_TEXTS
        and not _METADATA_COLUMN.fullmatch(normalize_key(heading.name))
    ]


def _load_candidate_columns(table: Table) -> list[_Column]:
    indices = _find_candidate_indices(table)
    pairs = zip(indices, load_columns(table, indices) if indices else [], strict=True)
    return [_build_column(table.headers[index], cells) for index, cells in pairs]


def _build_column(heading: ColumnHeader, cells: Cells) -> _Column:
    """Collect the column's distinct answers, without blanks and missing-value codes."""
    texts = {
        text
        for text in (*cells.texts[: _MAX_DISTINCT_TEXTS + 1], *heading.value_labels)
        if not is_blank(text) and not is_no_answer(heading.value_labels.get(text, text))
    }
    numbers = set(map(parse_number, texts))

    def is_outside_scale(text: str) -> bool:
        return is_missing_code(text) and not _is_scale_point(parse_number(text) or 0, numbers)

    return _Column(heading, frozenset(text for text in texts if not is_outside_scale(text)))


def _is_scale_point(number: float, numbers: set[float | None]) -> bool:
    """Return whether a number such as 7 or -1 continues the scale formed by `numbers`."""
    if number < 0:
        return -number in numbers and 0 in numbers and -2 in numbers and number > -7
    return number < 10 and {number - 1, number - 2} <= numbers


def _group_columns(columns: Sequence[_Column]) -> list[list[_Column]]:
    categorical = [
        c for c in columns if 0 < len(set(map(normalize_key, c.answers))) <= _MAX_OPTION_COUNT
    ]
    numeric = [c for c in categorical if c.integer_values and max(map(abs, c.integer_values)) <= 10]
    textual = [c for c in categorical if all(parse_number(text) is None for text in c.answers)]
    groups = [*_group_numeric_columns(numeric), *_group_text_columns(textual)]
    return [group for group in groups if len(group) >= _MIN_GROUP_SIZE]


def _group_numeric_columns(columns: Sequence[_Column]) -> list[list[_Column]]:
    """Group by value labels, else by name prefix (Q1, Q2, ...), else by minimum value."""
    columns_by_key: defaultdict[object, list[_Column]] = defaultdict(list)
    for column in columns:
        name, labels = column.heading.name, column.heading.value_labels
        label_keys = frozenset(normalize_key(labels.get(text, "")) for text in column.answers) - {
            ""
        }
        prefix = _NAME_PREFIX.findall(name)[0].casefold() if re.search(r"\d\w?$", name) else None
        columns_by_key[label_keys or prefix].append(column)
    groups = [g for key, g in columns_by_key.items() if key and len(g) >= _MIN_GROUP_SIZE]
    if groups:
        return groups
    columns_by_minimum: defaultdict[int, list[_Column]] = defaultdict(list)
    for column in columns:
        columns_by_minimum[min(column.integer_values or [0])].append(column)
    return list(columns_by_minimum.values())


def _group_text_columns(columns: Sequence[_Column]) -> list[list[_Column]]:
    """Assign each column to the first group that has more than half of its answers."""
    groups: list[tuple[set[str], list[_Column]]] = []
    for column in sorted(columns, key=lambda column: -len(column.answers)):
        keys = set(map(normalize_key, column.answers))
        for group_keys, members in groups:
            if len(keys & group_keys) * 2 > len(keys):
                members.append(column)
                break
        else:
            groups.append((keys, [column]))
            check_limit(len(groups), MAX_ITEMS, "columns that look like items")
    return [members for _, members in groups]


def _draft_group(group: Sequence[_Column]) -> Iterator[tuple[_Column, dict[str, object]]]:
    """Yield each column with the `options` and `scored` fields of its item."""
    if group[0].integer_values:
        values = [value for column in group for value in column.integer_values or []]
        scale = range(min(values), max(values) + 1)
        is_ordered = True
        choices_by_column = {column: _label_values(scale, column, group[0]) for column in group}
    else:
        choices, is_ordered = _build_text_choices(group)
        choices_by_column = dict.fromkeys(group, choices)
    for column, choices in choices_by_column.items():
        if len(choices) > 1:
            yield column, {"options": build_options(choices), "scored": is_ordered}


def _label_values(values: range, column: _Column, first_column: _Column) -> Choices:
    """Prefer the column's own labels: columns can share labels and code them in opposite order."""
    labels = column.heading.value_labels or first_column.heading.value_labels
    return [(value, labels.get(str(value), str(value))) for value in values]


def _build_text_choices(group: Sequence[_Column]) -> tuple[Choices, bool]:
    """Return the choices, and whether their order is known. If not, they must not be scored."""
    label_by_key = {
        normalize_key(text): text for column in group for text in sorted(column.answers)
    }
    labels = sorted(label_by_key.values())
    label_by_value = dict(parts for label in labels if (parts := parse_numbered_label(label)))
    if len(label_by_value) == len(labels):
        return sorted(label_by_value.items()), True
    scale = find_response_scale(labels)
    return list(enumerate(scale or labels)), scale is not None


def _choose_item_ids(names: Sequence[str]) -> list[str]:
    """Return `names` if they are all valid and distinct ids, and otherwise q1, q2, ..."""
    are_valid = all(sanitize_id(name) == name for name in names)
    are_distinct = len(set(map(normalize_key, names))) == len(names)
    return list(names) if are_valid and are_distinct else [f"q{n + 1}" for n in range(len(names))]


def _build_name_fields(heading: ColumnHeader, item_id: str) -> dict[str, object]:
    text = heading.titles[-1] if heading.titles else item_id
    aliases = [heading.name] if heading.titles and heading.name not in (item_id, text) else []
    return {"id": item_id, "text": text, "aliases": aliases}
