"""The parts of an import summary that describe the file, and the text of a suggestion."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from askless.datasets.reading.answers import AnswerColumn, find_rule
from askless.datasets.reading.mapping import Mapping
from askless.datasets.reading.matching import ColumnMatches
from askless.datasets.reading.summary import Account, CodeCount, KeptAccount
from askless.tabular.codes import is_blank, is_missing_code, is_no_answer
from askless.tabular.formatting import format_count, quote_list, quote_text
from askless.tabular.table import Table, TableBody
from askless.tabular.text import cell_to_text
from askless_engines.core.arrays import Mask
from askless_engines.data.responses import Responses

_REASONS = {
    "empty": "Empty rows",
    "no_answers": "Rows without any answer",
    "preview": "Qualtrics preview and test responses",
    "spam": "Responses that Qualtrics marked as spam",
    "voided": "Sessions that were voided",
    "erased": "Sessions that were erased",
    "repeated": "Earlier copies of a session",
    "header": "Repeats of the header",
    "footer": "Totals and notes",
    "skipped": "Rows that the mapping skips",
}
_COUNTED_FIELDS = {"columns", "values", "missing", "skip_rows"}

Columns = Sequence[AnswerColumn]


def describe_source(
    summary: Account, table: Table, body: TableBody, matches: ColumnMatches, columns: Columns
) -> Account:
    """Add to `summary` where in the file each part came from."""
    fields: dict[str, Any] = summary.model_dump()
    for item in fields["items"]:
        if own := [column for column in columns if column.item.id == item["item"]]:
            item.update(column=own[0].header.name, matched_by=matches.matched_by[item["item"]])
            item["codes"] = [code for column in own for code in _count_codes(column, len(own) > 1)]
    for kept in fields["kept"]:
        labels = table.headers[matches.kept[kept["column"]]].value_labels
        for value in kept["values"]:
            value["label"] = labels.get(cell_to_text(value["value"]))
    fields["left_out"] = [
        {"reason": reason, "description": text, "count": len(rows), "first_row": min(rows)}
        for reason, text in _REASONS.items()
        if (rows := body.excluded.get(reason))
    ]
    fields["file_rows"] = summary.rows + sum(map(len, body.excluded.values()))
    fields["format"], fields["encoding"] = table.format, next(iter(table.encodings), None)
    fields["sheet"], fields["header_row"] = table.sheet, table.header_row
    fields["columns"] = names = table.names
    fields["ignored_columns"] = [n for i, n in enumerate(names) if i not in matches.used_indices]
    fields["respondent"] = None if matches.respondent is None else names[matches.respondent]
    return Account(**fields)


def build_notes(table: Table, sheets: Sequence[str], columns: Columns) -> Iterator[str]:
    if others := [sheet for sheet in sheets if sheet != table.sheet]:
        yield f"Sheet {quote_text(table.sheet or '')} was read, and not {quote_list(others)}."
    if table.header_row and table.header_row > 1:
        yield f"The header is in row {table.header_row}; the rows above it were not read."
    if names := [c.header.name for c in columns if c.has_conflicting_labels and c.labelled_codes]:
        yield f"In {quote_list(names)}, answers follow the value labels, not the codes."


def build_warnings(summary: Account, columns: Columns) -> Iterator[str]:
    for item in summary.items:
        if item.rest_correlation is not None and item.rest_correlation < 0:
            yield (
                f"Item {item.item} correlates negatively with the rest ({item.rest_correlation}). "
                "It may need `reverse` in the instrument, or be reversed already in the file."
            )
    if empty := [item.item for item in summary.items if item.missing == summary.rows]:
        yield f"No row has an answer to {quote_list(empty)}."
    # In a column per option, 0 stands for an option that was not selected.
    counts = Counter(column.item.id for column in columns)
    plain = [column for column in columns if counts[column.item.id] == 1]
    if ids := [c.item.id for c in plain if None in [c.rules.get(str(v), v) for v in c.item.values]]:
        yield f"The mapping treats an option of {quote_list(ids)} as missing."
    for kept in summary.kept:
        for text in find_missing_codes(kept):
            subject = f"Column {quote_text(kept.column)} has {quote_text(text)}"
            yield f"{subject}. If it means no answer, list it in `missing` for that column."
    if summary.duplicate_rows:
        yield (
            f"Rows repeat far more than by chance, so they count as about {summary.respondents:,} "
            "people. If a column identifies each row's person, name it in `respondent`."
        )
    if summary.skip_logic:
        yield summary.skip_logic


def build_gate_warnings(responses: Responses) -> Iterator[str]:
    """Warn of answers that a closed or blank gate discards. It may be coded the other way.

    Some forms save a skipped item as its lowest option, which is no contradiction.
    """
    gates, answers = responses.scoring.gates, responses.answers
    if not gates:
        return
    is_discarded = (gates.mark_items(answers) < 0) & (answers >= 0)
    is_discarded &= answers != gates.lowest_options
    if row_count := int(is_discarded.any(axis=1).sum()):
        item_ids = compress(responses.instrument.item_ids, is_discarded.sum(axis=0))
        yield (
            f"In {format_count(row_count, 'row')}, answers to {quote_list(item_ids)} do not count, "
            "because an earlier answer disables them or is blank. Check that earlier item."
        )


def find_missing_codes(kept: KeptAccount) -> list[str]:
    """Return values such as "Refused", or a 9 that does not follow an 8 of the scale."""
    found, texts = [], [cell_to_text(value.value) for value in kept.values]
    for previous, text, value in zip(["", *texts], texts, kept.values, strict=False):
        is_in_scale = text.isdigit() and previous == str(int(text) - 1) and previous not in found
        if (is_missing_code(text) and not is_in_scale) or is_no_answer(value.label or text):
            found.append(text)
    return found


def describe_changes(old: Mapping, matches: ColumnMatches, body: TableBody) -> Iterator[str]:
    """Describe how `matches.mapping` differs from `old`, with the counts of cells in `body`."""
    new, columns = matches.mapping, body.columns
    filled = {i: ~columns[i].map_texts(is_blank) for i in matches.item_indices & columns.keys()}
    for item_id in (each for each in new.columns if old.columns.get(each, ()) != new.columns[each]):
        indices = matches.items.get(item_id, [])
        counts = _count_cells([filled[index] for index in indices if index in filled])
        yield f"reads {item_id} from {matches.quote_names(indices) or 'no column'}{counts}"
    old_rules, new_rules = matches.build_rules(old), matches.build_rules(new)
    changes: defaultdict[str, dict[int, Mask]] = defaultdict(dict)
    for index, cells in columns.items():
        header = matches.headers[index]
        added = dict(new_rules[index].items() - old_rules[index].items())
        for code, text in enumerate(cells.texts if added else ()):
            if (key := find_rule(text, header, added)) is not None:
                shown = quote_list(filter(None, [text, header.value_labels.get(text)]), " = ")
                meaning = cell_to_text(added[key]) or "missing"
                changes[f"reads {shown} as {meaning}"][index] = cells.codes == code
    for change, masks in sorted(changes.items()):
        names = quote_list(matches.names[index] for index in masks)
        where = names if len(masks) < 4 else f"{len(masks)} columns"
        yield f"{change} in {where}{_count_cells(list(masks.values()))}"
    for row in sorted({*new.skip_rows} - {*old.skip_rows}):
        masks_in_row = [mask[body.row_numbers == row] for mask in filled.values()]
        yield f"skips row {row}{_count_cells(masks_in_row)}"
    old_keys, new_keys = ({*m.columns, *m.values_by_scope, *m.missing_by_scope} for m in (old, new))
    yield from (f"drops the entry {quote_text(name)}" for name in sorted(old_keys - new_keys))
    for name, value in new.model_dump(exclude=_COUNTED_FIELDS).items():
        if value != getattr(old, name):
            yield f"sets `{name}` to {json.dumps(value, ensure_ascii=False)}"


def _count_codes(column: AnswerColumn, only_answers: bool) -> Iterator[CodeCount]:
    name, labels, cells = column.header.name, column.header.value_labels, column.cells
    for i, text, n in sorted(zip(column.option_indices, cells.texts, cells.counts, strict=True)):
        if i >= 0 or not (only_answers or is_blank(text)):
            value = column.item.values[i] if i >= 0 else None
            yield CodeCount(column=name, code=text, label=labels.get(text), value=value, count=n)


def _count_cells(masks: Sequence[Mask]) -> str:
    answers, rows = int(np.sum(masks)), int(np.any(masks, axis=0).sum())
    return f" ({format_count(answers, 'answer')} in {format_count(rows, 'row')})" if masks else ""
