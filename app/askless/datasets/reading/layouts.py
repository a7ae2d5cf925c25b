"""Layouts other than one row per response and one column per item."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from askless.datasets.reading.answers import AnswerColumn, OptionIndex, Rules
from askless.datasets.reading.column_checks import ColumnEvidence
from askless.datasets.reading.mapping import MappingError
from askless.datasets.reading.matching import ColumnMatches
from askless.datasets.reading.respondents import is_identifier_name
from askless.datasets.reading.session_export import find_export_columns
from askless.tabular.codes import is_blank
from askless.tabular.errors import FileProblem
from askless.tabular.formatting import format_count, quote_text
from askless.tabular.limits import check_shape
from askless.tabular.rows import load_body
from askless.tabular.table import Cells, RowOptions, Table, TableBody, build_headers, encode_cells
from askless.tabular.text import normalize_key, parse_number
from askless_engines.core.arrays import UNASKED, Answers
from askless_engines.data.gates import Gates
from askless_engines.data.instrument import Item

_ITEM_NAMES = ("item", "itemid", "question", "questionid", "variable", "fieldname")
_VALUE_NAMES = ("value", "answer", "response", "score")
_UNSELECTED = ("0", "false", "no", "unchecked", "notselected")
_SELECTED = ("1", "true", "yes", "checked", "selected", "x", "y")
# With fewer cells, a respondent's row can equal the sum of the others by chance.
_MIN_CELLS_FOR_TOTALS = 27

BodyLoader = Callable[[Collection[int]], TableBody]


def pivot_long_table(table: Table, matches: ColumnMatches) -> Table:
    """Return a table with one row per answer as one row per respondent, and any other unchanged."""
    if len(matches.items) * 2 >= len(matches.instrument.items):
        return table
    keys, mapping = list(map(normalize_key, table.names)), matches.mapping
    value = next((keys.index(name) for name in _VALUE_NAMES if name in keys), None)
    named = [set().union(*map(matches.item_index.find_items, {*h.sample})) for h in table.headers]
    items = [keys.index(name) for name in _ITEM_NAMES if name in keys and value is not None]
    if not (items := items or [index for index, item_ids in enumerate(named) if len(item_ids) > 1]):
        return table
    item, session = items[0], find_export_columns(table).get("session")
    key = matches.respondent if session is None else session
    if key is None or value is None:
        raise _build_long_layout_error(matches, item)
    names, width = load_body(table, [item], mapping.row_options).columns[item].texts, len(keys)

    def load_columns(indices: Sequence[int], options: RowOptions) -> TableBody:
        body = load_body(table, [key, item, value, *filter(width.__gt__, indices)], options)
        groups, values = body.columns[key], body.columns[value]
        check_shape(len(groups.texts), len(names))
        firsts = np.sort(groups.first_indices)
        columns = {index: cells.take(firsts) for index, cells in body.columns.items()}
        for index in filter(width.__le__, indices):
            rows = body.columns[item].map_texts(names[index - width].__eq__)
            # A repeated answer is another visit, except that an export repeats a session as a copy.
            if session is None and np.bincount(groups.codes[rows], minlength=1).max() > 1:
                raise _build_long_layout_error(matches, item)
            codes = np.full(len(groups.texts), len(values.texts), np.int32)
            codes[groups.codes[rows]] = values.codes[rows]
            columns[index] = Cells([*values.texts, ""], codes).take(groups.codes[firsts])
        return TableBody(body.row_numbers[firsts], columns, body.excluded)

    source = table.headers[value]
    headers = build_headers([[name] for name in names], [source.sample] * len(names))
    headers = [replace(header, value_labels=source.value_labels) for header in headers]
    return replace(table, headers=[*table.headers, *headers], load=load_columns)


def _build_long_layout_error(matches: ColumnMatches, item_index: int) -> MappingError:
    mapping, item_name = matches.mapping, matches.names[item_index]
    message = (
        f"The file has one row per answer, with the item in {quote_text(item_name)}. That layout "
        'needs `respondent`, a column named "value", and one answer per person and item.'
    )
    ids = [h for h in matches.headers if h.name != item_name and is_identifier_name(h.name)]
    if ids and not mapping.respondent:
        # A row's own id has more distinct values than a person's.
        mapping = mapping.replace_fields(respondent=min(ids, key=lambda h: len({*h.sample})).name)
    return MappingError([FileProblem("long_layout", message)], mapping)


def build_option_rules(item: Item, option: int, siblings: Collection[Cells]) -> Rules:
    """Return the rules for a column that marks one option. `siblings` are the item's others."""
    value, numbers = item.values[option], map(str, range(1, len(item.options) + 1))
    rules: Rules = dict.fromkeys(_UNSELECTED) | dict.fromkeys((*_SELECTED, *numbers), value)
    # A cell may hold the option's value or label, which can be 0 or "No". Then no sibling has it.
    sibling_keys = {normalize_key(text) for cells in siblings for text in cells.texts[:10]}
    own_keys = {str(value), *(key for key, i in OptionIndex(item).by_key.items() if i == option)}
    return rules | dict.fromkeys(own_keys - sibling_keys, value)


def merge_columns(columns: list[AnswerColumn], body: TableBody, matches: ColumnMatches) -> Answers:
    """Return the answers. A row may not have two different ones in an item's columns."""
    item_ids = matches.instrument.item_ids
    answers = np.full((len(item_ids), len(body.row_numbers)), UNASKED, np.int8)
    for column in columns:
        item_id, new = column.item.id, column.option_indices[column.cells.codes]
        merged = answers[item_ids.index(item_id)]
        if rows := body.row_numbers[(merged >= 0) & (new >= 0) & (merged != new)].tolist():
            where = f"{format_count(len(rows), 'row')}, first in row {rows[0]}"
            message = f"Item {item_id} has two different answers in {where}."
            problem = FileProblem("conflicting_answers", message, item=item_id, rows=rows[:100])
            raise MappingError([problem], matches.mapping)
        np.maximum(merged, new, out=merged)
    return np.ascontiguousarray(answers.T)


def check_split_items(
    answers: Answers, matches: ColumnMatches, confirmed: Collection[str], load: BodyLoader
) -> None:
    """Raise `MappingError` if unused columns hold some of an item's answers."""
    evidence, mapping = ColumnEvidence(matches), matches.mapping
    single = [i for i, own in matches.items.items() if len(own) == 1 and i not in confirmed]
    indicators = {i: rules for i in single if (rules := _find_indicators(evidence, i))}
    columns, values = dict(mapping.columns), dict(mapping.values)
    for item_id in single:
        # Another variable's indicators may follow the last item, so one item is no evidence.
        rules = indicators.get(item_id, {}) if len(indicators) > 1 else {}
        if parts := list(rules) or _find_complement(evidence, item_id, answers, load):
            message = f"Item {item_id} has each answer in one of {matches.quote_names(parts)}."
            matches.add_problem("ambiguous_columns", message, parts, item=item_id)
            columns[item_id] = tuple(matches.names[index] for index in parts)
            values |= {matches.names[index]: each for index, each in rules.items()}
    if matches.problems:
        raise MappingError(matches.problems, mapping.replace_fields(columns=columns, values=values))


def _find_indicators(evidence: ColumnEvidence, item_id: str) -> dict[int, Rules]:
    """Return rules for a column per option, from the item's on, if most rows have a 1 in one."""
    (first,), values = evidence.matches.items[item_id], evidence.items[item_id].values
    indices = range(first, first + len(values))
    is_free = evidence.matches.used_indices.isdisjoint(indices[1:])
    if len(values) < 3 or indices.stop > len(evidence.headers) or not is_free:
        return {}
    rows = zip(*(evidence.headers[index].sample for index in indices), strict=True)
    filled_rows = filter(None, ([text for text in row if not is_blank(text)] for row in rows))
    nonzero_rows = [[n for n in map(parse_number, row) if n != 0] for row in filled_rows]
    if nonzero_rows.count([1]) <= 0.8 * len(nonzero_rows):
        return {}
    return {index: {"1": value, "0": None} for index, value in enumerate(values, first)}


def _find_complement(
    evidence: ColumnEvidence, item_id: str, answers: Answers, load: BodyLoader
) -> list[int]:
    """Return the item's column and unused ones that fill its blanks, or [] if there are none."""
    matches, headers, (own,) = evidence.matches, evidence.headers, evidence.matches.items[item_id]
    # A blank behind a closed gate is no gap. The form's other branch often fills just those rows.
    answers = Gates(matches.instrument).fill_answers(answers)
    if not (blanks := answers[:, matches.instrument.item_ids.index(item_id)] < 0).any():
        return []
    unused = [index for index in evidence.free_indices if index not in matches.used_indices]
    disjoint = [i for i in unused if _are_disjoint(headers[own].sample, headers[i].sample)]
    similar = {index for index in disjoint if evidence.is_similar_column(item_id, index)}
    others, covered, texts = [], ~blanks, set[str]()
    # Try similar columns first, then those on the right, from the nearest.
    for index in sorted(disjoint, key=lambda i: (i not in similar, i < own, abs(i - own))):
        cells = load(unused).columns[index]
        filled = ~cells.map_texts(is_blank)
        if (filled & ~covered).any() and not (filled & covered)[1:].any():
            others.append(index)
            covered |= filled
            texts.update(normalize_key(text) for text in cells.texts if not is_blank(text))
    # A column that is unlike the item must explain half of the blanks in rows with other answers.
    gaps = blanks & (answers >= 0).any(axis=1)
    if (covered & gaps).sum() < max(2, gaps.sum() / 2):
        others = [index for index in others if index in similar]
    is_flag = texts.issubset(_SELECTED)  # such as "skipped"
    return [own, *others] if others and not is_flag else []


def _are_disjoint(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether no row fills both samples. Row 0 may be an undetected header."""
    rows = list(zip(first, second, strict=True))
    return all(is_blank(a) or is_blank(b) for a, b in (rows[1:] if len(rows) > 2 else rows))


def exclude_totals(body: TableBody, indices: Collection[int]) -> TableBody:
    """Exclude a first or last row that equals the sum of the other rows in every item column."""
    row_count, columns = len(body.row_numbers), [body.columns[index] for index in indices]
    if row_count < 3 or row_count * len(columns) < _MIN_CELLS_FOR_TOTALS:
        return body
    numbers = {c: np.array([parse_number(text) or 0 for text in c.texts]) for c in columns}
    halves = [numbers[cells] @ cells.counts / 2 for cells in columns]
    for row in (row_count - 1, 0):
        if [numbers[c][c.codes[row]] for c in columns] == halves and len(set(halves)) > 1:
            nonzero_count = np.any([numbers[c][c.codes] for c in columns], axis=0).sum()
            if nonzero_count > 2 and sum(halves) > 2:
                return body.exclude_rows(np.arange(row_count) == row, "footer")
    return body


def find_redcap_columns(table: Table) -> list[int]:
    """Return the indices of REDCap's repeat instance, record id and event, if forms repeat."""
    indices = {normalize_key(name).removeprefix("redcap"): i for i, name in enumerate(table.names)}
    instance = indices.get("repeatinstance")
    return [] if instance is None else [instance, 0, indices.get("eventname", 0)]


def fill_from_base_rows(body: TableBody, redcap_indices: Sequence[int], index: int) -> TableBody:
    """Copy a non-repeating field from each record's base row to its repeating rows."""
    instances, records, events = (body.columns[each] for each in redcap_indices)
    texts, is_base = body.columns[index].map_texts(str, object), instances.map_texts(is_blank)
    is_filled = ~body.columns[index].map_texts(is_blank)
    if (is_filled & ~is_base).any():
        return body
    keys = list(zip(records.codes.tolist(), events.codes.tolist(), strict=True))
    by_event = {keys[row]: texts[row] for row in np.flatnonzero(is_filled)}
    by_record: dict[int, str] = {}
    for (record, _), text in by_event.items():  # a value that differs between events is left blank
        by_record[record] = text if by_record.get(record, text) == text else ""
    filled = [by_event.get(key, by_record.get(key[0], "")) for key in keys]
    return replace(body, columns=body.columns | {index: encode_cells(filled)})
