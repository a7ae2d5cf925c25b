"""Checks that all evidence agrees on each item's column, and suggestions where it does not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property, lru_cache
from operator import countOf
from statistics import StatisticsError, correlation, mode
from typing import Any

from askless.datasets.reading.mapping import EVERY_ITEM, MAX_KEPT_COLUMNS, Mapping, MappingError
from askless.datasets.reading.matching import ColumnMatches
from askless.tabular.codes import is_blank
from askless.tabular.formatting import quote_text
from askless.tabular.text import fold_text, normalize_key, parse_number, strip_markup
from askless_engines.data.instrument import list_translations

_NUMBERED_NAME = re.compile(r"(.{0,100}?)(\d{1,6})(\D*)")
_MIN_SIMILARITY = 0.5
# A severity band correlates with the sum at about 0.9, and a single item rarely above 0.8.
_MAX_ITEM_CORRELATION = 0.85
_EXACT_MATCH = 2  # above any overlap coefficient


def check_columns(matches: ColumnMatches) -> None:
    """Raise `MappingError` if an item has no column, or the evidence for one conflicts."""
    evidence = ColumnEvidence(matches)
    evidence.check_texts()
    evidence.check_neighbors()
    if matches.problems:
        raise MappingError(matches.problems, evidence.suggest_mapping())


class ColumnEvidence:
    def __init__(self, matches: ColumnMatches) -> None:
        self.matches, self.headers, self.names = matches, matches.headers, matches.names
        self.items = {item.id: item for item in matches.instrument.items}
        self.find_claims = lru_cache(None)(matches.item_index.find_claims)
        self.samples = [[text for text in h.sample if not is_blank(text)] for h in self.headers]
        single = {item_id: own[0] for item_id, own in matches.items.items() if len(own) == 1}
        self.unconfirmed = {i: single[i] for i in single if i not in matches.mapping.columns}

    @cached_property
    def free_indices(self) -> list[int]:
        """The unmatched columns that hold a few small numbers, or words that others share.

        Trying a suggestion quotes from its columns, so a name or an age must not be among them.
        """
        max_count = 3 + max(len(item.options) for item in self.items.values())
        max_value = max(10, *(max(item.values) for item in self.items.values()))
        samples = [list(map(normalize_key, sample)) for sample in self.samples]
        column_counts = Counter(key for sample in samples for key in set(sample))

        def is_answer(key: str) -> bool:
            return column_counts[key] > 1 if (n := parse_number(key)) is None else n <= max_value

        few = {i for i, s in enumerate(samples) if len(set(s)) <= max_count}
        free = sorted(few - self.matches.item_indices)
        return [i for i in free if sum(map(is_answer, samples[i])) * 2 >= len(samples[i])]

    def check_texts(self) -> None:
        """Report a column that is named as one item and has another question's text."""
        scores = {i: self._compare_text(i, index) for i, index in self.unconfirmed.items()}
        other_count = len(scores) - 1
        similar_count = sum(score >= _MIN_SIMILARITY for score in scores.values())
        with_text = [i for i, index in self.unconfirmed.items() if self.headers[index].titles[1:]]
        exact_count = sum(scores[item_id] == _EXACT_MATCH for item_id in with_text)
        for item_id, score in scores.items():
            if score == _EXACT_MATCH:
                continue
            index = self.unconfirmed[item_id]
            text = self.headers[index].titles[-1]
            best_score, best_id = max((self._compare_text(i, index), i) for i in self.items)
            # A short text may be an abbreviation, unless all other columns have the full text.
            is_full_text = len(_extract_words(text)) > 3 or exact_count == other_count
            if best_score >= max(_MIN_SIMILARITY, score + 0.3):
                self._add_conflict(item_id, f"its text {quote_text(text)} is {best_id}'s")
            elif score == 0 and is_full_text and similar_count == other_count > 2:
                self._add_conflict(item_id, f"its text {quote_text(text)} is another question")

    def check_neighbors(self) -> None:
        """Report a match by name that its neighbors' names, order or numbering contradict."""
        matches, columns = self.matches, self.unconfirmed
        names = {i: self.names[columns[i]] for i in columns if matches.matched_by[i] != "text"}
        # A style is the pattern of an item's id and that of its column's name: "phq#", "phq_#".
        styles = {i: (_mask_digits(i), _mask_digits(names.get(i, ""))) for i in columns}
        style = mode(styles.values()) if styles else ("", "")
        if countOf(styles.values(), style) < max(3, 0.75 * len(styles)):
            return
        value_counts = {item_id: len(set(self.samples[i])) for item_id, i in columns.items()}
        for item_id in (each for each in names if _mask_digits(each) == style[0]):
            is_odd, name = styles[item_id] != style, names[item_id]
            zeroth = matches.find_columns(re.sub(r"(?<![1-9])1(?=\D*$)", "0", name))
            zeroth = [i for i in zeroth if i != columns[item_id] and len(set(self.samples[i])) > 1]
            if rivals := self._find_by_order(item_id, any_name=is_odd):
                rival = matches.quote_names(rivals)
                self._add_conflict(item_id, f"its neighbors' order indicates {rival}", rivals)
            elif is_odd and value_counts[item_id] <= 2 < max(value_counts.values()):
                self._add_conflict(item_id, "its spelling and values are unlike its neighbors'")
            elif is_odd and self._correlate_with_total(item_id) > _MAX_ITEM_CORRELATION:
                self._add_conflict(item_id, "its spelling differs and it follows the total")
            elif zeroth and zeroth[0] in self.free_indices:
                self._add_conflict(item_id, "the file numbers these columns from 0")

    def is_similar_column(self, item_id: str, index: int) -> bool:
        """Return whether a column has text like the item's, or extends its column's name."""
        has_prefix = self.names[index].startswith(self.names[self.matches.items[item_id][0]])
        return has_prefix or self._compare_text(item_id, index) >= _MIN_SIMILARITY

    def suggest_mapping(self) -> Mapping:
        mapping, renamed = self.matches.mapping, {}
        for problem in self.matches.problems:
            if problem.column and not problem.item:
                found = problem.candidates or _find_closest(problem.column, self.names, 0.75)
                renamed[problem.column] = next(iter(found), None)

        def rename_keys(by_name: dict[str, Any]) -> dict[str, Any]:
            return {new: rule for name, rule in by_name.items() if (new := renamed.get(name, name))}

        keep = list(rename_keys(dict.fromkeys(mapping.keep)))
        if not (keep or self.items):
            pairs = zip(self.headers, self.samples, strict=True)
            keep = [h.name for h, s in pairs if h.titles and s and None not in map(parse_number, s)]
        known = {each: names for each, names in mapping.columns.items() if each in self.items}
        return mapping.replace_fields(
            columns=known | self._suggest_columns(),
            keep=tuple(keep[:MAX_KEPT_COLUMNS]),
            respondent=renamed.get(mapping.respondent or "", mapping.respondent),
            values=rename_keys(mapping.values),
            missing=rename_keys(mapping.missing_by_scope),
        ).add_missing(EVERY_ITEM, [])

    def _add_conflict(self, item_id: str, reason: str, rivals: Iterable[int] = ()) -> None:
        name = self.names[self.unconfirmed[item_id]]
        message = f"Column {quote_text(name)} is named as item {item_id}, but {reason}."
        self.matches.add_problem("conflicting_evidence", message, rivals, item=item_id, column=name)

    def _correlate_with_total(self, item_id: str) -> float:
        """Return the sample correlation of an item's numbers with the sum of the other items'."""
        columns = {i: self.headers[index].sample for i, index in self.unconfirmed.items()}
        texts = zip(columns.pop(item_id), *columns.values(), strict=True)
        rows = [[parse_number(text) or 0 for text in row] for row in texts]
        try:
            return correlation([row[0] for row in rows], [sum(row[1:]) for row in rows])
        except StatisticsError:  # a constant column, or a single row
            return 0

    def _compare_text(self, item_id: str, index: int) -> float:
        """Return the overlap coefficient of the item's and column's words, or `_EXACT_MATCH`."""
        title = "".join(self.headers[index].titles[-1:])
        if claims := self.find_claims(title):
            return _EXACT_MATCH if item_id in claims[-1] else 0
        a, texts = _extract_words(title), list_translations(self.items[item_id].text)
        return max(len(a & b) / max(min(len(a), len(b)), 2) for b in map(_extract_words, texts))

    def _suggest_columns(self) -> dict[str, str | None]:
        problems = {p.item: p for p in self.matches.problems if p.item in self.items}
        disputed = [self.unconfirmed[each] for each in problems if each in self.unconfirmed]
        available = [*self.free_indices, *disputed] if problems else []
        guesses: dict[str, int] = {}
        for item_id in filter(problems.__contains__, self.items):
            names = problems[item_id].candidates
            if problems[item_id].code == "unknown_column":
                free_names = (self.names[index] for index in available)
                names = _find_closest(problems[item_id].column or "", free_names, 0.85)
            found = [self.matches.find_columns(name)[0] for name in names]
            found = [index for index in found if index in available] or found
            others = [i for i in available if not found and i != self.unconfirmed.get(item_id)]
            scores = {index: self._compare_text(item_id, index) for index in others}
            if max(scores.values(), default=0) >= _MIN_SIMILARITY:
                found = [max(scores, key=scores.__getitem__)]
            if found := found or [i for i in self._find_by_order(item_id) if i in available]:
                guesses[item_id] = found[0]
                available = [index for index in available if index != found[0]]
        if len(guesses) < len(problems):
            guesses = self._find_series(guesses) or guesses
        is_plausible = guesses or len(self.matches.items) * 2 >= len(self.items)
        absent = [each for each in problems if is_plausible and each not in self.unconfirmed]
        return dict.fromkeys(absent) | {each: self.names[index] for each, index in guesses.items()}

    def _find_by_order(self, item_id: str, any_name: bool = False) -> list[int]:
        """Return the free column at the item's index among consecutive neighbors, if any.

        Unless `any_name`, it must have no other number, and either the item's prefix, like
        `phq_self_harm`, or varied answers where a column out of order has the item's name.
        """
        position, ordered = [*self.items].index(item_id), [*map(self.unconfirmed.get, self.items)]
        offsets = Counter(index - n for n, index in enumerate(ordered) if index is not None)
        nearby = [(n, ordered[n]) for n in (position - 1, position + 1) if 0 <= n < len(ordered)]
        slots = [i + position - n for n, i in nearby if i is not None and offsets[i - n] > 2]
        own = ordered[position]
        if not slots or own in slots or slots[0] not in self.free_indices:
            return []
        index, name = slots[0], self.names[slots[0]].casefold()
        has_other_number = re.findall(r"\d+", name) not in ([], re.findall(r"\d+", item_id))
        has_prefix = name[:3] == item_id[:3].casefold()
        is_varied = own is not None and len(set(self.samples[index])) > 2
        is_sibling = (has_prefix or is_varied) and not has_other_number and own != index - 1
        return [index] if self.samples[index] and (any_name or is_sibling) else []

    def _find_series(self, guesses: dict[str, int]) -> dict[str, int]:
        """Return columns such as Q3_1 to Q3_9, or all free columns if there is one per item."""
        families: defaultdict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        for index in sorted({*self.free_indices, *self.unconfirmed.values()}):
            if parts := _NUMBERED_NAME.fullmatch(self.names[index]):
                families[parts[1], parts[3]][int(parts[2])] = index
        count, series = len(self.items), list(families.values())
        if len(self.matches.items) > max(count // 3, 1):  # most names match, so try from 0
            series = [each for each in series if sorted(each) == list(range(count))]
        else:  # one extra column is common: the PHQ-9 and GAD-7 end with an unscored question
            longer = [each for each in series if sorted(each) == list(range(1, count + 2))]
            free = [dict(enumerate(self.free_indices))] if len(self.free_indices) == count else []
            series = [each for each in series if len(each) == count] + longer + free
        options = [{i: s[n] for i, n in zip(self.items, sorted(s), strict=False)} for s in series]
        return next((each for each in options if guesses.items() <= each.items()), {})


@lru_cache(maxsize=50_000)
def _extract_words(text: str) -> frozenset[str]:
    """Return the first five letters of each word of four or more, as a simple stem."""
    return frozenset(w[:5] for w in re.findall(r"[^\W\d_]{4,}", fold_text(strip_markup(text))))


def _mask_digits(name: str) -> str:
    return re.sub(r"\d+", "#", name.casefold())


def _find_closest(name: str, names: Iterable[str], cutoff: float) -> list[str]:
    by_key = {normalize_key(other)[:200]: other for other in names}
    return [by_key[key] for key in get_close_matches(normalize_key(name)[:200], by_key, 1, cutoff)]
