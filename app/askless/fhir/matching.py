"""Matching a response's items to an instrument's, by LOINC code or by linkId."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from askless.calibrations.loaded import LoadedCalibration
from askless.fhir.elements import list_codes
from askless.fhir.messages import AnsweredItem, AskedItem, Message
from askless.fhir.questions import is_reserved_link_id, parse_link_id
from askless.fhir.terminology import CALIBRATIONS, LOINC
from askless.instruments.loinc import is_builtin_total_code
from askless_engines.data.instrument import Item

# As in `/44250-9` or `http://loinc.org/q/44249-1#44250-9`. Four digits exclude a linkId like `1-2`.
_TRAILING_CODE = re.compile(r"(?<![0-9A-Za-z-])[0-9]{4,7}-[0-9]$")


def find_trailing_code(text: str) -> str | None:
    """Return the LOINC code that ends a linkId or a definition's URL."""
    match = _TRAILING_CODE.search(text)
    return match[0] if match else None


class ItemCodes:
    """The LOINC codes of a response's items."""

    def __init__(self, message: Message) -> None:
        self._message = message

    def list_codes(self, sent: AnsweredItem) -> list[str]:
        """Return the codes in the contained Questionnaire, the definition and the linkId."""
        trailing_codes = map(find_trailing_code, (sent.definition or "", sent.link_id))
        return [*self._codes_by_link_id.get(sent.link_id, ()), *filter(None, trailing_codes)]

    @cached_property
    def _codes_by_link_id(self) -> dict[str, list[str]]:
        questions = _iter_nested_questions(self._message.form.item)
        return {question.link_id: list_codes(LOINC, question.code) for question in questions}


class ItemMatcher(ItemCodes):
    def __init__(self, message: Message, calibration: LoadedCalibration) -> None:
        super().__init__(message)
        self._calibration = calibration
        self._is_own_form = message.form.get_identifier(CALIBRATIONS) is not None

    def find_item(self, sent: AnsweredItem) -> Item | None:
        """Return the instrument's item. In another system's form, a code overrides the linkId."""
        named_item = self._calibration.items.get(parse_link_id(sent.link_id))
        if named_item and self._is_own_form:
            return named_item
        codes = self.list_codes(sent)
        if named_item and (not codes or named_item.loinc in codes):
            return named_item
        coded_item = next(filter(None, map(self._items_by_code.get, codes)), None)
        return coded_item or (named_item if named_item and not named_item.loinc else None)

    def is_result(self, sent: AnsweredItem) -> bool:
        """Return whether an item holds a result or a total, which is computed and never read."""
        if is_reserved_link_id(sent.link_id):  # another system may give a question that linkId
            return self._is_own_form or self._items_by_code.keys().isdisjoint(self.list_codes(sent))
        if self.find_item(sent):
            return False
        score_codes = {score.loinc for score in self._calibration.scores.values()}
        return any(c in score_codes or is_builtin_total_code(c) for c in self.list_codes(sent))

    @cached_property
    def _items_by_code(self) -> dict[str, Item]:
        """A code that several items share identifies none."""
        items = self._calibration.instrument.items
        counts = Counter(item.loinc for item in items)
        return {item.loinc: item for item in items if item.loinc and counts[item.loinc] == 1}


def _iter_nested_questions(questions: Iterable[AskedItem]) -> Iterator[AskedItem]:
    for question in questions:
        yield question
        yield from _iter_nested_questions(question.item)
