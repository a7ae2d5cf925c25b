"""Conversion of an item column's cells to option indices."""

from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from askless.datasets.reading.mapping import Code
from askless.tabular.codes import is_blank, is_no_answer, strip_number
from askless.tabular.table import Cells, ColumnHeader
from askless.tabular.text import cell_to_text, fold_text, normalize_key, parse_number
from askless_engines.core.arrays import UNASKED, Answers
from askless_engines.data.instrument import Item, list_translations

UNKNOWN = -3
# A column with this many more unknown texts than options holds something other than answers.
_MAX_EXTRA_TEXTS = 20
_MAX_TEXTS = 300
# "Less than half the days" has a similarity of 0.84 to "More than half the days".
_MIN_LABEL_SIMILARITY = 0.88

# The mapping's rules for one column: from a code's key to its meaning, or None for no answer.
Rules = dict[str, Code | None]


def find_rule(text: str, header: ColumnHeader, rules: Rules) -> str | None:
    """Return the key of the rule that names a cell's code or its value label."""
    names = (text, header.value_labels.get(text, text)) if rules else ()
    return next((key for key in map(normalize_key, names) if key in rules), None)


class OptionIndex:
    """An item's option indices by value and by label."""

    def __init__(self, item: Item) -> None:
        self.by_value: dict[float | None, int] = {v: i for i, v in enumerate(item.values)}
        labels = {(t, i) for i, o in enumerate(item.options) for t in list_translations(o.label)}
        self.by_label = _drop_shared_keys({(fold_text(label), i) for label, i in labels})
        self.by_key = _drop_shared_keys({(normalize_key(label), i) for label, i in labels})

    def find_label(self, text: str) -> int | None:
        """Return the option with this label, ignoring a number before or after it."""
        without_number = self.by_key.get(normalize_key(strip_number(text)))
        by_key = self.by_key.get(normalize_key(text), without_number)
        return self.by_label.get(fold_text(text), by_key)

    def find_option(self, text: str) -> int | None:
        return self.by_value.get(parse_number(text), self.find_label(text))

    def find_similar_label(self, text: str) -> int | None:
        """Return the option whose label is a near spelling or the only completion of `text`."""
        key = normalize_key(strip_number(text))[:200]
        completions = [label for label in self.by_key if len(key) > 9 and label.startswith(key)]
        keys = get_close_matches(key, self.by_key, 1, _MIN_LABEL_SIMILARITY) or completions
        return self.by_key[keys[0]] if len(keys) == 1 else None


def _drop_shared_keys(pairs: set[tuple[str, int]]) -> dict[str, int]:
    counts = Counter(key for key, _ in pairs)
    return {key: index for key, index in pairs if counts[key] == 1}


@dataclass(frozen=True, eq=False)
class AnswerColumn:
    item: Item
    header: ColumnHeader
    cells: Cells
    rules: Rules
    allows_bare_numbers: bool = True
    """False if evidence outside this column shows that its numbers may not be option values."""

    @cached_property
    def options(self) -> OptionIndex:
        return OptionIndex(self.item)

    @cached_property
    def option_indices(self) -> Answers:
        """For each text, an option index, UNASKED or UNKNOWN. It stops early in other data."""
        indices, budget = [], len(self.item.options) + _MAX_EXTRA_TEXTS
        for text in self.cells.texts:
            indices.append(self._decode_text(text))
            if (budget := budget - (indices[-1] == UNKNOWN)) < 0:
                break
        return np.array(indices, np.int8)

    @cached_property
    def unknown_texts(self) -> dict[str, int]:
        """The texts that are neither an option nor a blank, with their dictionary codes."""
        codes = np.flatnonzero(self.option_indices == UNKNOWN).tolist()
        return {self.cells.texts[c]: c for c in sorted(codes, key=lambda c: -self.cells.counts[c])}

    @property
    def has_other_data(self) -> bool:
        return len(self.unknown_texts) > len(self.item.options) + _MAX_EXTRA_TEXTS

    @cached_property
    def bare_numbers(self) -> Counter[float]:
        """The count of each number that neither a rule nor a value label explains."""
        counts: Counter[float] = Counter()
        for text, count in zip(self.cells.texts[:_MAX_TEXTS], self.cells.counts, strict=False):
            is_explained = text in self.labelled_codes or find_rule(text, self.header, self.rules)
            if not is_explained and (number := parse_number(text)) is not None:
                counts[number] += int(count)
        return counts

    @cached_property
    def answer_labels(self) -> dict[str, str]:
        """The value labels, except those that mean no answer or only repeat their code."""
        labels = self.header.value_labels.items()
        return {code: label for code, label in labels if label != code and not is_no_answer(label)}

    @cached_property
    def labelled_codes(self) -> dict[str, int]:
        """The option of each code whose label identifies it, or resembles that of its value."""
        options = self.options
        by_value = {code: options.by_value.get(parse_number(code)) for code in self.answer_labels}
        if options.by_key.keys() == set(map(str, self.item.values)):
            # The options have no wording that a label could contradict, so only codes can.
            found = {} if None in by_value.values() else by_value
        else:
            found = {code: options.find_label(label) for code, label in self.answer_labels.items()}
            for code, label in self.answer_labels.items():
                if found[code] is None and options.find_similar_label(label) == by_value[code]:
                    found[code] = by_value[code]
        return {code: index for code, index in found.items() if index is not None}

    @cached_property
    def has_conflicting_labels(self) -> bool:
        """Whether a value label shows that the file's numbers may not be the option values."""
        by_value, by_label = self.options.by_value, self.labelled_codes
        return any(by_label.get(c) != by_value.get(parse_number(c)) for c in self.answer_labels)

    @cached_property
    def shifts(self) -> set[float]:
        """The amounts by which rules move one option value to another."""
        moves = ((parse_number(key), self._decode_rule(key)) for key in self.rules)
        values = self.item.values
        return {values[i] - n for n, i in moves if n is not None and n in values and i >= 0} - {0}

    @cached_property
    def by_number(self) -> dict[float | None, int]:
        """The option of each bare number. It is empty if codes may differ from option values."""
        by_value = self.options.by_value
        if self.has_conflicting_labels or self.shifts or not self.allows_bare_numbers:
            return {}
        # Numeric labels, such as "1" to "4" on the values 0 to 3, allow a second interpretation.
        by_label = {parse_number(key): index for key, index in self.options.by_key.items()}
        fitting = [each for each in (by_value, by_label) if self.bare_numbers.keys() <= each.keys()]
        if len(fitting) == 1:
            return fitting[0]
        return {n: index for n, index in by_value.items() if by_label.get(n, index) == index}

    def _decode_text(self, text: str) -> int:
        if (key := find_rule(text, self.header, self.rules)) is not None:
            return self._decode_rule(key)
        if self.header.value_labels.get(text, text) != text:
            return self.labelled_codes.get(text, UNKNOWN)
        if is_blank(text):
            return self._decode_blank(text)
        number = parse_number(text)
        index = self.options.find_label(text) if number is None else self.by_number.get(number)
        return UNKNOWN if index is None else index

    def _decode_rule(self, key: str) -> int:
        if self.rules[key] is None:
            return UNASKED
        index = self.options.find_option(cell_to_text(self.rules[key]))
        return UNKNOWN if index is None else index

    def _decode_blank(self, text: str) -> int:
        """If `N/A` is an option, `NA` is a blank only in a column that also has that label."""
        if fold_text(text) in self.options.by_label:
            return self.options.by_label[fold_text(text)]
        keys = {"na", "notapplicable"} if normalize_key(text) == "na" else {normalize_key(text)}
        used = (normalize_key(t) for t in self.cells.texts if fold_text(t) in self.options.by_label)
        return UNKNOWN if keys & self.options.by_key.keys() and keys.isdisjoint(used) else UNASKED
