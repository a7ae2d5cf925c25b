"""Unscored answers beyond the instrument, such as to the PHQ-9's difficulty question."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import ConfigDict, Field

from askless.calibrations.loaded import LoadedCalibration
from askless.fhir.elements import Model, ShortString
from askless.fhir.errors import InvalidResourceError
from askless.fhir.matching import ItemMatcher
from askless.fhir.messages import AnsweredItem, DateTime, Message
from askless.fhir.questions import list_option_codes
from askless.fhir.terminology import LOINC, Json, build_coding, drop_empty_fields
from askless.http.errors import validate_model
from askless.instruments.loinc import find_builtin_item
from askless.instruments.self_harm import SELF_HARM_LOINC_CODES
from askless.instruments.wording import mentions_self_harm
from askless.sessions.models import ExtraItem

MAX_EXTRA_ANSWERS = 100

_LOINC_CODE = re.compile(r"[0-9]{1,7}-[0-9]")  # it becomes part of an Observation's id
_Text = Annotated[str, Field(min_length=1, max_length=4_000)]
_ITEM_TYPES = {
    "valueBoolean": "boolean",
    "valueCoding": "choice",
    "valueDate": "date",
    "valueDateTime": "dateTime",
    "valueDecimal": "decimal",
    "valueInteger": "integer",
    "valueString": "text",
}


class _Coding(Model):
    system: Annotated[ShortString, Field(pattern=r"^\S+$")] | None = None
    code: _Text
    display: _Text | None = None


class _ExtraAnswer(Model):
    model_config = ConfigDict(extra="forbid")

    value_boolean: bool | None = None
    value_coding: _Coding | None = None
    value_date: Annotated[DateTime, Field(max_length=10)] | None = None
    value_date_time: DateTime | None = None
    value_decimal: float | None = None
    value_integer: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None = None
    value_string: _Text | None = None


def separate_extra_items(message: Message, calibration: LoadedCalibration) -> Message:
    """Return `message` with `extra_items` set to its answers that cannot be the instrument's.

    Any other unmatched answer stays, so that `read_values` rejects it.
    """
    matcher = ItemMatcher(message, calibration)
    sent_items = [each for each in message.iter_answered_items() if not matcher.is_result(each)]
    matches = [(sent, matcher.find_item(sent)) for sent in sent_items]
    absent_ids = calibration.items.keys() - {item.id for _, item in matches if item}
    unmatched = [sent for sent, item in matches if sent.answer and not item]
    if sum(len(sent.answer) for sent in unmatched) > MAX_EXTRA_ANSWERS:
        return message
    extra_items: dict[str, ExtraItem] = {}
    for sent in unmatched:
        codes = matcher.list_codes(sent)
        if _is_distinct(sent, codes, calibration, absent_ids):
            item = _read_extra_item(sent, codes)
            _reject_unsafe_item(item, codes)
            # A repeated group repeats its linkIds.
            answers = extra_items.get(sent.link_id, {"answer": []})["answer"] + item["answer"]
            extra_items[sent.link_id] = item | {"answer": answers}
    return replace(message, extra_items=extra_items)


def iter_extra_pairs(items: list[ExtraItem]) -> Iterator[tuple[Json, Json]]:
    """Yield the Questionnaire's item and the response's item of each answered extra item."""
    for item in (item for item in items if item["answer"]):
        shared_fields = drop_empty_fields(linkId=item["link_id"], text=item["text"])
        question = drop_empty_fields(
            **shared_fields,
            code=[build_coding(LOINC, item["loinc"])] if item["loinc"] else None,
            type=_ITEM_TYPES[next(iter(item["answer"][0]))],
            repeats=len(item["answer"]) > 1 or None,
            answerOption=[answer for answer in item["answer"] if "valueCoding" in answer],
        )
        yield question, shared_fields | {"answer": item["answer"]}


def _is_distinct(
    sent: AnsweredItem, codes: list[str], calibration: LoadedCalibration, absent_ids: set[str]
) -> bool:
    """Return whether an unmatched item cannot be one of the instrument's under another name."""
    if codes:
        return all(calibration.items[item_id].loinc for item_id in absent_ids)
    offered = {code for item in calibration.items.values() for code in list_option_codes(item)}
    codings = (answer.value_coding for answer in sent.answer if answer.value_coding)
    return not absent_ids and not any((each.system, each.code) in offered for each in codings)


def _read_extra_item(sent: AnsweredItem, codes: list[str]) -> ExtraItem:
    answers = []
    for answer in sent.answer:
        values = answer.model_dump(by_alias=True, exclude_none=True)
        values = {name: value for name, value in values.items() if name.startswith("value")}
        dumped = validate_model(_ExtraAnswer, values).model_dump(by_alias=True, exclude_none=True)
        answers += [{name: value} for name, value in dumped.items()]
    loinc = next(filter(_LOINC_CODE.fullmatch, codes), None)
    return ExtraItem(link_id=sent.link_id, text=sent.text or None, loinc=loinc, answer=answers)


def _reject_unsafe_item(item: ExtraItem, codes: list[str]) -> None:
    """Reject what must not be stored with no score and no alert."""
    texts = [
        item["text"] or "",
        *(str(value) for each in item["answer"] for value in each.values()),
    ]
    if SELF_HARM_LOINC_CODES.intersection(codes) or any(map(mentions_self_harm, texts)):
        raise InvalidResourceError(
            f"Item {item['link_id']!r} is about self-harm, but this screener has no such item and "
            "cannot raise its alert. Have a clinician read it, and store the response without it."
        )
    if any(map(find_builtin_item, codes)):
        raise InvalidResourceError(
            f"Item {item['link_id']!r} belongs to another instrument. Send one response for each."
        )
