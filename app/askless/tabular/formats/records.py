"""JSON and JSON Lines: one object per response, or a table in the shapes that pandas writes."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import Any, TextIO

import numpy as np

from askless.tabular import limits
from askless.tabular.errors import FileImportError
from askless.tabular.formatting import quote_text
from askless.tabular.header import find_header
from askless.tabular.limits import check_limit, check_shape
from askless.tabular.rows import read_rows
from askless.tabular.table import MatchCounter, Table, TableBody, build_headers, encode_cells
from askless.tabular.text import cell_to_text

_MAX_CONTAINERS = 10 * limits.MAX_ROWS
_NEXT_VALUE = re.compile(r"\S")
_ITEM_KEYS = ("item", "item_id", "question", "question_id")
_ANSWER_KEYS = ("value", "answer")
_check_depth = partial(check_limit, limit=limits.MAX_NESTING, unit="levels of nesting")

Record = dict[str, Any]


def open_records(stream: TextIO, count_matches: MatchCounter) -> list[Table]:
    """Return a table per list in the document. Several lists are named as sheets."""
    documents = _parse_documents(stream.read())
    file_format = "json" if len(documents) == 1 else "jsonl"
    lists = _find_lists(documents[0], count_matches) if file_format == "json" else {"": documents}
    check_limit(len(lists), limits.MAX_SHEETS, "lists")
    return [
        replace(table, format=file_format, sheet=cell_to_text(name) if len(lists) > 1 else None)
        for name, elements in lists.items()
        if (table := _build_table(elements, count_matches))
    ]


def _parse_documents(text: str) -> list[Any]:
    check_limit(text.count(","), limits.MAX_CELLS, "cells")
    check_limit(text.count("{") + text.count("["), _MAX_CONTAINERS, "lists and objects")
    decoder, documents, end = json.JSONDecoder(object_pairs_hook=_build_record), [], 0
    try:
        while start := _NEXT_VALUE.search(text, end):
            document, end = decoder.raw_decode(text, start.start())
            documents.append(document)
            check_limit(len(documents), limits.MAX_ROWS, "rows")
    except RecursionError:
        _check_depth(limits.MAX_NESTING + 1)
    except json.JSONDecodeError as error:
        raise FileImportError("unreadable_file", f"The file is not valid JSON: {error}.") from None
    return documents


def _build_record(pairs: list[tuple[str, Any]]) -> Record:
    # Interning avoids a copy of each name per line of JSON Lines.
    record = {sys.intern(name): value for name, value in pairs}
    if len(record) < len(pairs):
        name = quote_text(cell_to_text(Counter(name for name, _ in pairs).most_common(1)[0][0]))
        raise FileImportError("ambiguous_columns", f"An object has {name} twice. Remove one.")
    return record


def _find_lists(document: Any, count_matches: MatchCounter) -> dict[str, list[Any]]:
    """Return the lists that may hold the document's responses, by path."""
    if not isinstance(document, dict):
        return {"": document if isinstance(document, list) else [document]}
    values = list(document.values())
    is_keyed = len(values) > 1 and all(isinstance(value, dict) for value in values)
    if is_keyed and (count_matches(document) > 1 or "".join(values[0]).isdigit()):
        row_keys = dict.fromkeys(chain.from_iterable(values))
        check_shape(len(row_keys), len(values))
        return {"": [list(document), *([column.get(key) for column in values] for key in row_keys)]}
    has_shared_keys = is_keyed and not values[0].keys().isdisjoint(values[1])
    if not has_shared_keys and (lists := dict(_find_nested_lists(document, "", 1))):
        return lists
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return {"": [list(document), *map(list, zip(*values, strict=True))]}
    return {"": values if is_keyed else [document]}


def _find_nested_lists(parent: Record, path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield lists of objects, and lists of rows, whose header may be a sibling `columns`."""
    _check_depth(depth)
    for name, value in parent.items():
        if isinstance(value, dict):
            yield from _find_nested_lists(value, f"{path}{name}/", depth + 1)
        elif value and isinstance(value, list) and isinstance(value[0], dict | list):
            has_header = isinstance(value[0], list) and isinstance(parent.get("columns"), list)
            yield path + name, [parent["columns"], *value] if has_header else value


def _build_table(elements: list[Any], count_matches: MatchCounter) -> Table | None:
    types = set(map(type, elements))
    if types <= {dict}:
        return _build_record_table(elements)
    if types != {list}:
        message = 'The JSON is not a list of responses. Write it as [{"q1": 0, "q2": 3}, ...].'
        raise FileImportError("unreadable_file", message)
    if header := find_header(elements, count_matches):
        load_columns = partial(read_rows, elements, header, is_text=False)
        return Table("json", header.columns, load_columns, header.row_number)
    return None


def _build_record_table(records: list[Record]) -> Table | None:
    if {dict, list}.intersection(map(type, chain.from_iterable(map(dict.values, records)))):
        records = [dict(_flatten_record(record, "", 1)) for record in records]
    names = list(dict.fromkeys(chain.from_iterable(records)))
    check_shape(len(records), len(names))

    def load_columns(indices: Sequence[int], _options: object) -> TableBody:
        columns = {i: encode_cells([record.get(names[i]) for record in records]) for i in indices}
        return TableBody(np.arange(1, len(records) + 1), columns)

    titles = [(name, name.rpartition("/")[2]) if "/" in name else (name,) for name in names]
    samples = ([r.get(name) for r in records[: limits.SAMPLE_ROW_COUNT]] for name in names)
    return Table("json", build_headers(titles, samples), load_columns) if names else None


def _flatten_record(record: Record, path: str, depth: int) -> Iterator[tuple[str, object]]:
    """Yield nested values under paths such as `answers/q1`."""
    _check_depth(depth)
    for name, value in record.items():
        if isinstance(value, dict | list):
            child = value if isinstance(value, dict) else _convert_list(value)
            yield from _flatten_record(child, f"{path}{name}/", depth + 1)
        else:
            yield path + name, value


def _convert_list(values: list[Any]) -> Record:
    """Key the elements by the item that each names, as their order may vary, or else from 1."""
    if values and isinstance(values[0], dict):
        for item_key, answer_key in product(_ITEM_KEYS, _ANSWER_KEYS):
            has_items = all(isinstance(value, dict) and item_key in value for value in values)
            if has_items and any(answer_key in value for value in values):
                return _build_record([(str(v[item_key]), v.get(answer_key)) for v in values])
    return {str(number): value for number, value in enumerate(values, 1)}
