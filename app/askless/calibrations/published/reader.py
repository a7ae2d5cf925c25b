"""Read a file of item parameters, and match its rows to an instrument's items."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from askless.calibrations.published.layouts import ColumnName, parse_column_name, parse_row
from askless.calibrations.published.table import Conventions, ParameterTable, build_file_error
from askless.tabular.limits import check_limit
from askless.tabular.saved_file import SavedFile
from askless.tabular.text import fold_text, parse_number
from askless_engines.data.instrument import Instrument

MAX_PARAMETER_FILE_BYTES = 5 * 2**20
_MAX_CELLS = 1_000_000
# In mirt's long layouts, the mean and variance of theta.
_STANDARD_TRAIT = {"MEAN_1": 0, "COV_11": 1}

# Cells by column name.
_Record = dict[str, str]


def read_parameter_file(file: SavedFile, instrument: Instrument) -> ParameterTable:
    """Return the rows that name an item by its id or an alias. Call it outside the server."""
    check_limit(file.path.stat().st_size, MAX_PARAMETER_FILE_BYTES, "bytes")
    records = _pivot_long_layout(_read_records(file))
    item_ids = _index_item_names(instrument)
    id_column = _find_id_column(records, item_ids, instrument)
    columns = _parse_column_names(records, id_column)
    rows, conventions = {}, []
    for record in records:
        if item_id := item_ids.get(fold_text(record[id_column])):
            if item_id in rows:
                raise build_file_error(f"The file has more than one row for item {item_id}.")
            cells = {key: record.get(name, "") for key, name in columns.items()}
            rows[item_id], stated = parse_row(item_id, cells)
            conventions.append(stated)
    _require_complete_score(instrument, rows.keys())
    return ParameterTable(
        rows=rows,
        conventions=_merge_conventions(conventions),
        unused_row_count=len(records) - len(rows),
    )


def _read_records(file: SavedFile) -> list[_Record]:
    """Read the table, or the sheet with the most parameter columns."""
    # Deferred: the serving process imports this module, and must not load the readers.
    from askless.tabular.files import open_tables
    from askless.tabular.table import RowOptions

    tables = open_tables(file.path, file.name, _count_parameter_columns)
    table = max(tables, key=lambda each: _count_parameter_columns(each.names))
    body = table.load(range(len(table.names)), RowOptions(pad_short_rows=True))
    check_limit(len(body.row_numbers) * len(table.names), _MAX_CELLS, "cells")
    columns = [body.columns[index].map_texts(str, object) for index in range(len(table.names))]
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _count_parameter_columns(names: Iterable[str]) -> int:
    return sum(parse_column_name(name) is not None for name in names)


def _pivot_long_layout(records: list[_Record]) -> list[_Record]:
    """Convert mirt's `mod2values`, which has a row for each parameter, to a row for each item."""
    if not (records and {"item", "name", "value"} <= records[0].keys()):
        return records
    items: defaultdict[str, _Record] = defaultdict(dict)
    for record in records:
        item, name, value = record["item"], record["name"], record["value"]
        if name in items[item]:
            raise build_file_error(f"The file has {name} of {item} twice. Export one group.")
        if name in _STANDARD_TRAIT and parse_number(value) != _STANDARD_TRAIT[name]:
            raise build_file_error(f"Theta must be standard normal, but {name} is {value}.")
        items[item] |= {"item": item, "class": record.get("class", ""), name: value}
    return [record for item, record in items.items() if item != "GROUP"]


def _index_item_names(instrument: Instrument) -> dict[str, str]:
    """Map each folded id and alias to its item's id. An id takes precedence."""
    aliases = {fold_text(alias): item.id for item in instrument.items for alias in item.aliases}
    return aliases | {fold_text(item_id): item_id for item_id in instrument.item_ids}


def _find_id_column(
    records: list[_Record], item_ids: dict[str, str], instrument: Instrument
) -> str:
    """Return the column that names the most items. The last wins, as row numbers come first."""
    match_counts = {
        name: len({item_ids.get(fold_text(record.get(name, ""))) for record in records} - {None})
        for name in reversed(records[0] if records else {})
        if parse_column_name(name) is None
    }
    if not any(match_counts.values()):
        raise build_file_error(
            f"No column of the file holds the item ids of {instrument.id}, such as "
            f"{instrument.item_ids[0]}. Add one, or give the items the file's names as aliases."
        )
    return max(match_counts, key=match_counts.__getitem__)


def _parse_column_names(records: list[_Record], id_column: str) -> dict[ColumnName, str]:
    columns: dict[ColumnName, str] = {}
    for name in dict.fromkeys(name for record in records for name in record if name != id_column):
        if (key := parse_column_name(name)) and columns.setdefault(key, name) != name:
            raise build_file_error(f"Columns {columns[key]} and {name} hold the same parameter.")
    return columns


def _require_complete_score(instrument: Instrument, item_ids: Collection[str]) -> None:
    """Require a row for every item of at least one score."""
    missing_by_score = (
        [item_id for item_id in score.items or () if item_id not in item_ids]
        for score in instrument.resolved_scores
    )
    if missing := min(missing_by_score, key=len):
        raise build_file_error(
            f"The file has no row for {instrument.describe_items(missing)}. Every item of the "
            "score needs parameters."
        )


def _merge_conventions(conventions: list[Conventions]) -> Conventions:
    merged = {}
    for name in Conventions.model_fields:
        values = sorted({getattr(each, name) for each in conventions} - {None})
        if len(values) > 1:
            raise build_file_error(
                f"The file's items must share one {name}, but it has {' and '.join(values)}."
            )
        merged[name] = values[0] if values else None
    return Conventions(**merged)
