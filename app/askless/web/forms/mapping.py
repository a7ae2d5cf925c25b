"""An upload's mapping as a form: selects for the columns, and a row per rule."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from askless.datasets.reading.mapping import EVERY_ITEM, Mapping
from askless.tabular.formatting import quote_text, truncate_text
from askless.tabular.text import cell_to_text, normalize_key
from askless.web.forms.controls import Choices, Control
from askless.web.forms.form import (
    NON_FIELD_ERROR_KEY,
    Form,
    FormData,
    build_field_error,
    get_first_value,
)
from askless_engines.data.instrument import Instrument, Item, localize_text

ABSENT = "(absent)"
MISSING = "(missing)"
AS_WRITTEN = "(as written)"
INDEPENDENT = "(independent)"
MAX_RULES = 1_000

_FILE_CONTROLS = (
    Control("sheet", "Sheet", "Of a workbook. By default the one that fits."),
    Control(
        "encoding", "Text encoding", "Such as utf-8 or windows-1252. By default it is detected."
    ),
    Control(
        "skip_rows", "Rows to leave out", "As a spreadsheet numbers them.", "number", is_list=True
    ),
    Control("pad_short_rows", "Read short rows as ending in blanks", kind="flag"),
    Control("decimal", "Decimal mark", choices={".": "Point (1.5)", ",": "Comma (1,5)"}),
)


class Rule(NamedTuple):
    """The meaning of a code in the file. An empty `meaning` is one that the user must choose."""

    column: str
    code: str
    meaning: str


def parse_mapping(data: FormData) -> Mapping:
    respondent = get_first_value(data, "respondent")
    return Mapping(
        **Form(_FILE_CONTROLS, data).parse_values(),
        columns=_parse_columns(data),
        values=_build_values(_select_rules(data)),
        keep=tuple(data.get("keep", ())),
        respondent=None if respondent in ("", INDEPENDENT) else respondent,
        independent_rows=respondent == INDEPENDENT,
    )


def list_rules(mapping: Mapping) -> Iterator[Rule]:
    for column, recoding in mapping.values_by_scope.items():
        for code, meaning in recoding.items():
            yield Rule(column, code, MISSING if meaning is None else cell_to_text(meaning))
    for column, codes in mapping.missing_by_scope.items():
        yield from (Rule(column, cell_to_text(code), MISSING) for code in codes)


def compare_numberings(shifted: Mapping, unshifted: Mapping) -> dict[str, list[Rule]]:
    """Return the rules that belong to only one of the two mappings of a `possible_offset`."""
    rules = {"shifted": list(list_rules(shifted)), "unshifted": list(list_rules(unshifted))}
    common = set(rules["shifted"]) & set(rules["unshifted"])
    return {name: [rule for rule in rules[name] if rule not in common] for name in rules}


def _parse_columns(data: FormData) -> dict[str, str | tuple[str, ...] | None]:
    selected = {
        field.removeprefix("column."): list(filter(None, names))
        for field, names in data.items()
        if field.startswith("column.")
    }
    # The value of `extra_item` is "ID:COLUMN", with the column that the item matches by name.
    item_id, _, matched = get_first_value(data, "extra_item").partition(":")
    if item_id and (extra := get_first_value(data, "extra_column")):
        selected[item_id] = [*filter(None, selected.get(item_id) or [matched]), extra]
    return {
        item_id: None if ABSENT in names else tuple(dict.fromkeys(names)) if names[1:] else names[0]
        for item_id, names in selected.items()
        if names
    }


def _select_rules(data: FormData) -> list[Rule]:
    """Return the submitted rules. If the numbering is confirmed, replace those that shift it."""
    rules = list(_parse_rules(data, "rule"))
    if get_first_value(data, "numbering") != "unshifted":
        return rules
    shifted_keys = {rule[:2] for rule in _parse_rules(data, "shifted")}
    others = [rule for rule in rules if rule[:2] not in shifted_keys]
    other_keys = {rule[:2] for rule in others}
    return [
        *(rule for rule in _parse_rules(data, "unshifted") if rule[:2] not in other_keys),
        *others,
    ]


def _parse_rules(data: FormData, prefix: str) -> Iterator[Rule]:
    fields = (data.get(f"{prefix}_{field}", ()) for field in Rule._fields)
    for column, code, meaning in zip_longest(*fields, fillvalue=""):
        if code.strip() and meaning:
            yield Rule(column, code.strip(), meaning)


def _build_values(rules: Iterable[Rule]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for column, code, meaning in rules:
        scope = values if column == EVERY_ITEM else values.setdefault(column, {})
        value = {MISSING: None, AS_WRITTEN: code}.get(meaning, meaning)
        if not isinstance(scope, dict) or scope.setdefault(code, value) != value:
            raise build_field_error(
                {NON_FIELD_ERROR_KEY: f"The code {quote_text(code)} has two meanings. Keep one."}
            )
    return values


def _collapse_whitespace(name: str) -> str:
    return " ".join(name.split())


class MappingForm(Form):
    def __init__(
        self,
        instrument: Instrument,
        mapping: Mapping,
        columns: Sequence[str],
        matches: dict[str, str | None],
        problems: Sequence[dict[str, Any]] = (),
        sheets: Sequence[str] = (),
    ) -> None:
        """`matches` has each item's first column under `mapping`."""
        sheet = Control("sheet", "Sheet", choices={name: name for name in sheets})
        super().__init__([*_FILE_CONTROLS, *([sheet] if sheets else [])])
        self.set_values(mapping.model_dump(include={control.name for control in _FILE_CONTROLS}))
        self.instrument, self.mapping, self.matches = instrument, mapping, matches
        self.columns = columns
        self._names = {_collapse_whitespace(name): name for name in columns}
        self.kept = {self._resolve_name(name) for name in mapping.keep}
        self.respondent = self._resolve_name(mapping.respondent or "")
        self.respondent = self.respondent or (INDEPENDENT if mapping.independent_rows else "")
        self.column_choices = [(name, _truncate_middle(name)) for name in columns]
        self._items = {
            name: item
            for item in instrument.items
            for name in (matches.get(item.id), *self.list_columns(item))
            if name and name != ABSENT
        }
        self.unused_columns = [name for name in columns if name not in self._items]
        known = [
            rule._replace(column=self._resolve_name(rule.column)) for rule in list_rules(mapping)
        ]
        self.rules = [*known, *self._list_unknown_code_rules(known, problems)][:MAX_RULES]

    def list_columns(self, item: Item) -> list[str]:
        """Return the value of each of the item's selects. An empty one means a match by name."""
        names = self.mapping.list_columns(item.id) or [
            ABSENT if item.id in self.mapping.columns else ""
        ]
        return list(map(self._resolve_name, names))

    def list_item_choices(self) -> list[tuple[str, str]]:
        return [
            (f"{item_id}:{self.matches.get(item_id) or ''}", item_id)
            for item_id in self.instrument.item_ids
        ]

    def list_scopes(self, rule: Rule) -> Choices:
        """Offer every column only in the empty row, which keeps a wide file's page small."""
        shared = "Every item" if self.instrument.items else "Every column"
        names = [rule.column] if rule.code else [*self._items, *self.mapping.keep]
        return (
            {EVERY_ITEM: ""}
            | {name: _truncate_middle(name) for name in names}
            | {EVERY_ITEM: shared}
        )

    def list_meanings(self, rule: Rule) -> Choices:
        items = self.instrument.items
        if rule.column != EVERY_ITEM:
            items = (self._items[rule.column],) if rule.column in self._items else ()
        labels: dict[int, set[str]] = {}
        for option in (option for item in items for option in item.options):
            labels.setdefault(option.value, set()).add(localize_text(option.label))
        options = {
            str(value): f"{value} = {truncate_text(texts.pop())}" if len(texts) == 1 else str(value)
            for value, texts in labels.items()
        }
        others = {MISSING: "Missing (no answer)", AS_WRITTEN: "Itself, as written"}
        return {rule.meaning: rule.meaning} | {"": "Not said"} | options | others

    def _resolve_name(self, name: str) -> str:
        """Return the file's spelling of a column name, in which a browser changes line ends."""
        return name if name in self.columns else self._names.get(_collapse_whitespace(name), name)

    def _list_unknown_code_rules(
        self, known: list[Rule], problems: Sequence[dict[str, Any]]
    ) -> Iterator[Rule]:
        """Yield an empty rule per unknown code, shared if several items have that code."""
        known_keys = {(rule.column, normalize_key(rule.code)) for rule in known}
        columns: dict[str, list[str]] = {}
        for problem in problems:
            if problem["code"] == "unknown_value" and "value" in problem:
                column, key = problem["column"], normalize_key(problem["value"])
                if not known_keys & {(column, key), (EVERY_ITEM, key)}:
                    columns.setdefault(problem["value"], []).append(column)
        for code, names in columns.items():
            is_shared = len(names) > 1 and all(name in self._items for name in names)
            yield from (Rule(name, code, "") for name in ([EVERY_ITEM] if is_shared else names))


def _truncate_middle(name: str) -> str:
    """Keep the end of a long name, where a repeated question has its column number."""
    return name if len(name) <= 60 else truncate_text(name, 40) + name[-20:]
