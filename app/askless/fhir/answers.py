"""The answers in a valid message, as item ids and option values."""

from collections.abc import Iterator

from askless.calibrations.loaded import ItemAnswer, LoadedCalibration
from askless.fhir.elements import Coding, Element, list_codes
from askless.fhir.errors import InvalidResourceError
from askless.fhir.matching import ItemMatcher
from askless.fhir.messages import Answer, AnsweredItem, Message
from askless.fhir.questions import list_option_codes, parse_link_id
from askless.fhir.terminology import (
    ABSENT_REASON,
    ABSENT_REASONS,
    ALERTS,
    ASKED_DECLINED,
    NULL_FLAVOR,
    NULL_FLAVORS,
)
from askless_engines.data.instrument import Item


def read_values(message: Message, calibration: LoadedCalibration) -> dict[str, int | None]:
    """Return the value of each answered item, and None for each declined one.

    An answer that matches no item or option is rejected and never skipped, since the result
    would then rest on less than the patient said.
    """
    if calibration.id not in message.cached_values:
        message.cached_values[calibration.id] = _match_answers(message, calibration)
    return dict(message.cached_values[calibration.id])


def _match_answers(message: Message, calibration: LoadedCalibration) -> dict[str, int | None]:
    values: dict[str, int | None] = {}
    matcher = ItemMatcher(message, calibration)
    for sent in message.iter_answered_items():
        if _is_blank(sent) or matcher.is_result(sent):
            continue
        item = matcher.find_item(sent)
        if item is None and sent.link_id in message.extra_items:
            continue
        if item is None:
            raise InvalidResourceError(
                f"This screener has no item {sent.link_id!r}. Answer only its own."
            )
        if item.id in values or len(sent.answer) > 1:
            raise InvalidResourceError(
                f"Item {sent.link_id!r} is answered more than once. Give one answer."
            )
        values[item.id] = _read_value(sent, item)
    return _read_earlier_declines(message, calibration) | values


def read_earlier_alerts(message: Message, calibration: LoadedCalibration) -> list[ItemAnswer]:
    """Return the alerting answers that earlier replies reported, even if changed since."""
    codes = {code for asked in message.form.item for code in list_codes(ALERTS, asked.code)}
    return [
        (item, value)
        for item, values in calibration.alert_values.items()
        for value in values
        if format_alert_code((item, value)) in codes
    ]


def format_alert_code(answer: ItemAnswer) -> str:
    item, value = answer
    return f"{item}={value}"


def _read_value(sent: AnsweredItem, item: Item) -> int | None:
    if all(_list_absent_reasons(answer) for answer in sent.answer):
        return None
    coding, offered = sent.answer[0].value_coding or Coding(), list_option_codes(item)
    if (coding.system, coding.code) in offered:
        return item.values[offered.index((coding.system or "", coding.code or ""))]
    raise InvalidResourceError(
        f"Item {sent.link_id!r} takes a valueCoding with the system {offered[0][0]} and one of "
        f"the codes {', '.join(code for _, code in offered)}."
    )


def _is_blank(sent: AnsweredItem) -> bool:
    """Return whether an item has no answer, for any reason but that the patient declined."""
    answer_reasons = [_list_absent_reasons(answer) for answer in sent.answer]
    is_declined = _has_declined_extension(sent) or any(ASKED_DECLINED in r for r in answer_reasons)
    return all(answer_reasons) and not is_declined


def _list_absent_reasons(answer: Answer) -> list[str | None]:
    """Return the codes that say why `answer` has no value. An answer with a value has none."""
    coding = answer.value_coding or Coding()
    if coding.code:
        return [coding.code] if coding.system in (ABSENT_REASONS, NULL_FLAVORS) else []
    return [*_iter_extension_reasons(answer), *_iter_extension_reasons(coding)]


def _iter_extension_reasons(element: Element) -> Iterator[str | None]:
    return (each.value_code for each in element.find_extensions(ABSENT_REASON, NULL_FLAVOR))


def _has_declined_extension(element: Element) -> bool:
    return ASKED_DECLINED in _iter_extension_reasons(element)


def _read_earlier_declines(message: Message, calibration: LoadedCalibration) -> dict[str, None]:
    """Clients rebuild the answers, so our replies also mark a decline on its question."""
    link_ids = (asked.link_id for asked in message.form.item if _has_declined_extension(asked))
    return {item: None for item in map(parse_link_id, link_ids) if item in calibration.items}
