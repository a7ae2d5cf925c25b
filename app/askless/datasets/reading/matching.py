"""Matching of columns to items by name and question text, and of the mapping's rules to columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from askless.datasets.reading.answers import OptionIndex, Rules
from askless.datasets.reading.mapping import EVERY_ITEM, Mapping
from askless.datasets.reading.summary import MatchedBy
from askless.tabular.errors import FileProblem
from askless.tabular.formatting import quote_list, quote_text
from askless.tabular.table import ColumnHeader, MatchCounter
from askless.tabular.text import cell_to_text, normalize_key, strip_markup
from askless_engines.data.instrument import Instrument, list_translations

# The end of a stem or number before a question: "Stem [Text]", "Stem - Text", "1. Text".
_STEM_END = re.compile(r"\[| [-\N{EN DASH}] |[.:?)]\s|^\d+\W")
# An item's name within a group: LimeSurvey's `GROUP[id]`, Kobo's `group/id`, our `item_id`.
_QUALIFIED_NAME = re.compile(r"\w+\[(\w+)\]|(?:(?:[\w-]+/)+|item_)([\w.-]+)$")
_OPTION_SEPARATOR = re.compile(r"\(choice=| - |: |_+|[/\[.]")
_MAX_SPLITS = 8

Claims = dict[str, MatchedBy]


class ItemIndex:
    """Finds the items that a column's title names."""

    def __init__(self, instrument: Instrument) -> None:
        self._by_name: defaultdict[str, Claims] = defaultdict(dict)
        self._by_text: defaultdict[str, Claims] = defaultdict(dict)
        self._options = {item.id: OptionIndex(item) for item in instrument.items}
        for item in instrument.items:
            for key in map(normalize_key, list_translations(item.text)):
                if key != normalize_key(item.id):
                    self._by_text[key][item.id] = "text"
            for alias in item.aliases:
                self._by_name[normalize_key(alias)][item.id] = "alias"
            self._by_name[normalize_key(item.id)][item.id] = "id"

    def find_claims(self, title: str) -> list[Claims]:
        """Return the items that `title` names, then those whose text it ends with, if any."""
        if by_name := self._by_name.get(normalize_key(title)):
            return [by_name]
        text, name = strip_markup(title), _QUALIFIED_NAME.match(title)
        starts = [0, *[stem.end() for stem in _STEM_END.finditer(text)][-_MAX_SPLITS:]]
        by_text = filter(None, (self._by_text.get(normalize_key(text[i:])) for i in starts))
        by_name = self._by_name.get(normalize_key(name[1] or name[2])) if name else None
        return [claims for claims in (by_name, next(by_text, None)) if claims]

    def find_items(self, title: str) -> Claims:
        return next(iter(self.find_claims(title)), {})

    def find_options(self, title: str) -> Iterator[tuple[str, MatchedBy, int]]:
        """Yield the item and option index in a title such as `q1___2` or "Question - Label"."""
        for separator in list(_OPTION_SEPARATOR.finditer(title))[-_MAX_SPLITS:]:
            suffix = title[separator.end() :].strip(" )]")
            for item_id, matched_by in self.find_items(title[: separator.start()]).items():
                if (option := self._options[item_id].find_option(suffix)) is not None:
                    yield item_id, matched_by, option


def build_match_counter(instrument: Instrument, mapping: Mapping) -> MatchCounter:
    index = ItemIndex(instrument)
    names = [name for item_id in mapping.columns for name in mapping.list_columns(item_id)]
    mapped_keys = {normalize_key(n) for n in (*names, *mapping.keep, mapping.respondent) if n}
    numeric_keys = set(filter(str.isdigit, mapped_keys))

    @lru_cache(maxsize=4_096)
    def find_expected(title: str) -> frozenset[str]:
        return frozenset(index.find_items(title) or mapped_keys & {normalize_key(title)})

    def count_matches(titles: Iterable[str]) -> int:
        found = frozenset().union(*map(find_expected, titles))
        # A data row may hold some of the mapping's numeric names as answers, but not all of them.
        return len(found if numeric_keys <= found else found - numeric_keys)

    return count_matches


class ColumnMatches:
    """The column indices of the items, kept columns and respondent, with any problems."""

    def __init__(self, headers: Sequence[ColumnHeader], instrument: Instrument, mapping: Mapping):
        self.headers, self.instrument, self.mapping = headers, instrument, mapping
        self.names, self.item_index = [header.name for header in headers], ItemIndex(instrument)
        self.items: dict[str, list[int]] = {}
        self.item_indices: set[int] = set()
        self.matched_by: Claims = {}
        self.options: dict[int, int] = {}  # from a column that marks one option to that option
        self.problems: list[FileProblem] = []
        self._by_name = {name: [index] for index, name in enumerate(self.names)}
        self._by_key: defaultdict[str, list[int]] = defaultdict(list)
        for index, header in enumerate(headers):
            for key in set(map(normalize_key, (header.name, *header.titles))):
                self._by_key[key].append(index)
        self._match_mapped_items()
        self._match_other_items()
        self.kept = {name: index for name in mapping.keep for index in self._resolve_name(name)}
        respondent = self._resolve_name(mapping.respondent) if mapping.respondent else []
        self.respondent = next(iter(respondent), None)
        self.used_indices = {*self.item_indices, *self.kept.values(), *respondent}
        scopes = {*mapping.values_by_scope, *mapping.missing_by_scope}
        for name in sorted(scopes - {EVERY_ITEM, *instrument.item_ids}):
            self._resolve_name(name)
        if not instrument.items and not mapping.keep:
            message = "Without an instrument, only the columns in the mapping's `keep` are stored."
            self.add_problem("nothing_kept", message)

    def find_columns(self, name: str) -> list[int]:
        return self._by_name.get(name) or self._by_key.get(normalize_key(name), [])

    def build_rules(self, mapping: Mapping) -> defaultdict[int, Rules]:
        """Return each column's rules. Shared ones apply to kept columns only in a plain table."""
        by_scope: defaultdict[str, Rules] = defaultdict(dict)
        for scope, codes in mapping.missing_by_scope.items():
            by_scope[scope] |= {normalize_key(cell_to_text(code)): None for code in codes}
        for scope, recoding in mapping.values_by_scope.items():
            by_scope[scope] |= {normalize_key(code): to for code, to in recoding.items()}
        shared = by_scope.pop(EVERY_ITEM)
        rules = defaultdict(dict, {i: {**shared} for i in self.item_indices or self.kept.values()})
        for scope, scoped_rules in by_scope.items():
            named = [index for index in self.find_columns(scope) if index in self.used_indices]
            for index in named[:1] or self.items.get(scope, []):
                rules[index] |= scoped_rules
        return rules

    def add_problem(self, code: str, message: str, among: Iterable[int] = (), **more: Any) -> None:
        candidates = [self.names[index] for index in among] or ()
        self.problems.append(FileProblem(code, message, candidates=candidates, **more))

    def quote_names(self, indices: Iterable[int]) -> str:
        return quote_list((self.names[index] for index in indices), " or ")

    def _resolve_name(self, name: str, item_id: str | None = None) -> list[int]:
        """Return the one column that the mapping means by `name`, or [] after adding a problem."""
        if len(indices := self.find_columns(name)) == 1:
            return indices
        code, message = "unknown_column", f"The file has no column {quote_text(name)}."
        if indices:
            code = "ambiguous_columns"
            message = f"{quote_text(name)} could be column {self.quote_names(indices)}."
        self.add_problem(code, message, indices, item=item_id, column=name)
        return []

    def _match_mapped_items(self) -> None:
        for item_id in self.mapping.columns:
            names = self.mapping.list_columns(item_id)
            if item_id not in self.instrument.item_ids:
                message = f"The mapping names {quote_text(item_id)}, which is not an item."
                self.add_problem("unknown_item", message, item=item_id)
            elif indices := {i: None for name in names for i in self._resolve_name(name, item_id)}:
                self._assign_columns(item_id, list(indices), "mapping")

    def _match_other_items(self) -> None:
        free = {i: h.titles for i, h in enumerate(self.headers) if i not in self.item_indices}
        candidates: defaultdict[str, dict[int, MatchedBy]] = defaultdict(dict)
        for index, titles in free.items():
            evidence = [claims for t in titles for claims in self.item_index.find_claims(t)]
            # Other titles select among items that share one. `check_columns` reports conflicts.
            for item_id, matched_by in next(iter(evidence), {}).items():
                if len(evidence[0]) == 1 or all(item_id in claims for claims in evidence):
                    candidates[item_id][index] = matched_by
        items = [item for item in self.instrument.items if item.id not in self.mapping.columns]
        options: defaultdict[str, dict[int, tuple[MatchedBy, int]]] = defaultdict(dict)
        for index, titles in free.items() if any(not candidates[i.id] for i in items) else ():
            for item_id, matched_by, option in chain(*map(self.item_index.find_options, titles)):
                options[item_id][index] = matched_by, option
        for item in items:
            found, parts = candidates[item.id], options[item.id]
            if len(found) == 1:
                self._assign_columns(item.id, list(found), *found.values())
            elif found:
                message = f"Item {item.id} could be column {self.quote_names(found)}."
                self.add_problem("ambiguous_columns", message, found, item=item.id)
            elif sorted(option for _, option in parts.values()) == list(range(len(item.options))):
                self._assign_columns(item.id, list(parts), parts[min(parts)][0])
                self.options |= {index: option for index, (_, option) in parts.items()}
            else:
                message = f"Item {item.id} matches no column."
                self.add_problem("unmatched_item", message, item=item.id)

    def _assign_columns(self, item_id: str, indices: list[int], matched_by: MatchedBy) -> None:
        if shared := self.item_indices.intersection(indices):
            other_id = next(each for each, own in self.items.items() if min(shared) in own)
            name = self.names[min(shared)]
            message = f"Column {quote_text(name)} would be both item {other_id} and item {item_id}."
            self.add_problem("ambiguous_columns", message, item=item_id, column=name)
        else:
            self.items[item_id], self.matched_by[item_id] = indices, matched_by
            self.item_indices.update(indices)
