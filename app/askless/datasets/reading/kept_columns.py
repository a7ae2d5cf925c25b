"""Conversion of kept columns: to numbers if every cell is one, and otherwise to text."""

import codecs
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from askless.datasets.reading.answers import Rules, find_rule
from askless.datasets.reading.mapping import MAX_KEPT_TEXT, Mapping, MappingError
from askless.tabular.codes import is_blank
from askless.tabular.errors import FileProblem
from askless.tabular.formatting import format_count, quote_text
from askless.tabular.table import Table, TableBody
from askless.tabular.text import cell_to_text, fold_text, normalize_key, normalize_respondent
from askless_engines.data.responses import Column

_MAX_INVALID_TEXTS = 10
_BOOLEANS = {"true": 1.0, "false": 0.0}
_YES_NO = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}
_ROUNDED_ID = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_NUMBER = r"[+-]?(([1-9]\d{{0,2}}([{1} ']\d{{3}})+|\d+)([{0}]\d*)?|[{0}]\d+)(e[+-]?\d+)?"
_NUMBER_PATTERNS = {marks[0]: re.compile(_NUMBER.format(*marks)) for marks in (".,", ",.")}


@dataclass
class KeptColumn:
    table: Table
    body: TableBody
    index: int
    rules: Rules
    mapping: Mapping

    def __post_init__(self) -> None:
        self.header, self.cells = self.table.headers[self.index], self.body.columns[self.index]
        self.texts = _unify_yes_no(list(map(self._recode_text, self.cells.texts)))

    def read_respondents(self) -> Column:
        for code, text in enumerate(self.texts):
            if text and _ROUNDED_ID.fullmatch(text):
                self._reject_cell("ambiguous_number", code, "an id that a spreadsheet has rounded")
        return self._read_texts(normalize_respondent, may_quote=False)

    def read_values(self) -> Column:
        has_marks = any(text and ("," in text or "." in text) for text in self.texts)
        marks = self.mapping.decimal or (".," if has_marks else ".")
        parsed = [[_parse_decimal(text, mark) for text in self.texts] for mark in marks]
        if len(valid := [numbers for numbers in parsed if None not in numbers]) == 2:
            self._check_decimal_mark(*valid)
        if valid:
            return np.array(valid[0], float)[self.cells.codes]
        self._check_non_numeric(min(parsed, key=lambda numbers: numbers.count(None)))
        return self._read_texts(str.casefold, may_quote=True)

    def _recode_text(self, text: str) -> str | None:
        if (key := find_rule(text, self.header, self.rules)) is not None:
            return cell_to_text(self.rules[key]) or None
        return None if is_blank(text) else " ".join(unicodedata.normalize("NFC", text).split())

    def _read_texts(self, get_key: Callable[[str], str], may_quote: bool) -> Column:
        """Return the texts, with the first spelling for all that have the same key."""
        for code, text in enumerate(self.texts):
            if text and len(text) > MAX_KEPT_TEXT:
                self._reject_cell("text_too_long", code, f"over {MAX_KEPT_TEXT} characters")
            if text and "\N{REPLACEMENT CHARACTER}" in text:
                self._reject_cell("invalid_encoding", code, "text or a date that cannot be decoded")
            if text and not text.isascii() and self.table.encodings[1:]:
                self._check_encoding(code, may_quote)
        spellings: dict[str, str] = {}
        texts = [text and spellings.setdefault(get_key(text), text) for text in self.texts]
        return np.array(texts, object)[self.cells.codes]

    def _check_encoding(self, code: int, may_quote: bool) -> None:
        data = self.cells.texts[code].encode(self.table.encodings[0], "replace")
        # Windows-1252 is by far the most common legacy encoding, so it is suggested if plausible.
        names = sorted(self.table.encodings, key=lambda name: codecs.lookup(name).name != "cp1252")
        texts = [quote_text(data.decode(name, "replace")) for name in names]
        if len({data.decode(name, "replace") for name in names}) > 1:
            shown = [f"{t} in {names[texts.index(t)]}" for t in list(dict.fromkeys(texts))[:3]]
            subject = f"text of ambiguous encoding ({', '.join(shown if may_quote else names)})"
            self._reject_cell("ambiguous_encoding", code, subject, encoding=names[0])

    def _check_decimal_mark(self, by_point: Sequence[object], by_comma: Sequence[object]) -> None:
        mark = "." if self.table.has_decimal_point else ","
        for code, text in enumerate(self.texts):
            if text and by_point[code] != by_comma[code] and "," in text + mark:
                numbers = f"{cell_to_text(by_point[code])} or {cell_to_text(by_comma[code])}"
                subject = f"{quote_text(text)}, which could be {numbers},"
                self._reject_cell("ambiguous_number", code, subject, text, decimal=mark)

    def _check_non_numeric(self, numbers: Sequence[float | None]) -> None:
        """Refuse a few words among numbers: the column would be text, and each word a non-case."""
        codes = [code for code, number in enumerate(numbers) if number is None]
        filled_count = self.cells.counts[[text is not None for text in self.texts]].sum()
        if len(codes) > _MAX_INVALID_TEXTS or self.cells.counts[codes].sum() * 5 > filled_count:
            return
        invalid = {self.cells.texts[code]: code for code in codes}
        invalid = {t: c for t, c in invalid.items() if not find_rule(t, self.header, self.rules)}
        if invalid and all(len(text) <= MAX_KEPT_TEXT for text in invalid):
            problems = [
                self._describe_text("unknown_value", code, f"{quote_text(t)} among its numbers", t)
                for t, code in invalid.items()
            ]
            raise MappingError(problems, self.mapping.add_missing(self.header.name, list(invalid)))

    def _reject_cell(
        self, kind: str, code: int, subject: str, value: str = "", **changes: str
    ) -> NoReturn:
        problem = self._describe_text(kind, code, subject, value)
        raise MappingError([problem], self.mapping.replace_fields(**changes))

    def _describe_text(self, kind: str, code: int, subject: str, value: str) -> FileProblem:
        name, count = self.header.name, int(self.cells.counts[code])
        row = int(self.body.row_numbers[self.cells.first_indices[code]])
        where = f"{format_count(count, 'time')}, first in row {row}"
        message = f"Column {quote_text(name)} has {subject} {where}."
        return FileProblem(kind, message, name, None, value or None, count, row)


def _unify_yes_no(texts: list[str | None]) -> list[str | None]:
    """Use one spelling each of yes and no: beside "Yes", a "Y" or 1 would count as a non-case."""
    digits: dict[str, str] = {}
    for text in filter(None, texts):
        digits[text] = _YES_NO.get(normalize_key(text), normalize_key(text))
        if digits[text] not in ("0", "1"):
            return texts
    if any(normalize_key(text) == digit for text, digit in digits.items()):
        return [text and digits[text] for text in texts]
    longest_first = sorted(digits, key=lambda text: -len(normalize_key(text)))
    words = {digits[text]: text.rstrip(".!") for text in reversed(longest_first)}
    return [text and words[digits[text]] for text in texts]


def _parse_decimal(text: str | None, mark: str) -> float | None:
    """Return the number in `text`, NaN for a blank, or None for other text."""
    if text is None:
        return math.nan
    if len(plain := fold_text(text)) > 40 or not _NUMBER_PATTERNS[mark].fullmatch(plain):
        return _BOOLEANS.get(plain)
    number = float(re.sub("[ ',]" if mark == "." else "[ '.]", "", plain).replace(",", "."))
    return number if math.isfinite(number) else None
