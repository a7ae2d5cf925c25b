"""Building a QuestionnaireResponse, which contains the Questionnaire that was asked."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from askless.calibrations.loaded import AnswerValues, LoadedCalibration
from askless.calibrations.wording import Wording
from askless.core.clock import get_current_time
from askless.fhir.extra_items import iter_extra_pairs
from askless.fhir.findings import Finding
from askless.fhir.messages import Message
from askless.fhir.questions import build_answered_item, build_question
from askless.fhir.terminology import (
    CALIBRATIONS,
    HIDDEN,
    PASSES,
    REQUESTED_LANGUAGE,
    SESSIONS,
    Json,
    drop_empty_fields,
)
from askless.languages.translator import Translator
from askless.sessions.models import ExtraItem, Status
from askless_engines.data.instrument import localize_text

STATUSES: dict[Status, str] = {
    "in_progress": "in-progress",
    "completed": "completed",
    "expired": "stopped",
    "voided": "entered-in-error",
}
_FINDING_TYPES = {
    bool: ("boolean", "valueBoolean"),
    int: ("integer", "valueInteger"),
    float: ("decimal", "valueDecimal"),
    dict: ("choice", "valueCoding"),
}
_OWN_IDENTIFIER_SYSTEMS = (CALIBRATIONS, SESSIONS, PASSES)


@dataclass(frozen=True, slots=True)
class ResponseContent:
    calibration: LoadedCalibration
    canonical: str
    wording: Wording
    translator: Translator
    status: Status
    values: AnswerValues
    pending: str | None
    identifiers: dict[str, str]  # by system
    help: str | None = None
    findings: list[Finding] = field(default_factory=list)
    requested_language: str | None = None  # in a stateless loop, where only the reply can hold it

    @property
    def language(self) -> str:
        return self.wording.language

    @property
    def decline_label(self) -> str:
        return self.translator.translate("decline")


def build_resource(content: ResponseContent, extra_items: list[ExtraItem]) -> Json:
    """Return the stored form of a response, with the findings first."""
    pairs = [
        *_iter_finding_pairs(content),
        *_iter_question_pairs(content),
        *iter_extra_pairs(extra_items),
    ]
    return _build_response(content, pairs, {}, {})


def build_reply(content: ResponseContent, message: Message) -> Json:
    """Return a `$next-question` reply: the client's items in their order, then new ones."""
    sent_indices = {
        questionnaire_item.link_id: index
        for index, questionnaire_item in enumerate(message.form.item)
    }
    pairs = [*_iter_question_pairs(content), *_iter_finding_pairs(content)]
    pairs.sort(key=lambda pair: sent_indices.get(pair[0]["linkId"], len(sent_indices)))
    return _build_response(content, pairs, message.sent, message.sent_form)


ItemPair = tuple[Json, Json | None]  # an item of the Questionnaire, and that of the response


def _build_response(
    content: ResponseContent, pairs: list[ItemPair], sent: Json, sent_form: Json
) -> Json:
    items = [item for item, _ in pairs]
    if content.pending:  # always last, which is where clients look for it
        pending_item = content.wording.items[content.pending]
        items.append(build_question(pending_item, content.language, content.decline_label))
    form = _build_questionnaire(content, items, sent_form)
    other_resources = [each for each in sent.get("contained", ()) if each != sent_form]
    overrides = {
        "language": content.language,
        "text": None,  # a narrative would describe the answers as they were
        "contained": [form, *other_resources],
        "questionnaire": f"#{form['id']}",
        "status": STATUSES[content.status],
        "authored": sent.get("authored") or get_current_time().isoformat(timespec="seconds"),
        "item": [answer for _, answer in pairs if answer],
    }
    return drop_empty_fields(**{"resourceType": "QuestionnaireResponse"} | sent | overrides)


def _build_questionnaire(content: ResponseContent, items: list[Json], sent: Json) -> Json:
    """Return the contained form. SDC allows it no `url`, so identifiers pin its calibration."""
    instrument = content.wording.instrument
    client_identifiers = [
        i for i in sent.get("identifier", ()) if i.get("system") not in _OWN_IDENTIFIER_SYSTEMS
    ]
    own_identifiers = {CALIBRATIONS: content.calibration.id} | content.identifiers
    overrides = {
        "language": content.language,
        "extension": _build_extensions(content, sent),
        "url": None,
        "identifier": client_identifiers
        + [{"system": key, "value": value} for key, value in own_identifiers.items()],
        "version": None,
        "title": localize_text(instrument.title, content.language),
        "derivedFrom": [content.canonical],
        "status": "active",
        "copyright": instrument.notice and localize_text(instrument.notice, content.language),
        "item": items,
    }
    return drop_empty_fields(
        **{"resourceType": "Questionnaire"} | sent | {"id": sent.get("id") or "q"} | overrides
    )


def _build_extensions(content: ResponseContent, sent: Json) -> list[Json]:
    """Return the client's extensions, and the requested language if another one is shown."""
    extensions = [each for each in sent.get("extension", ()) if each["url"] != REQUESTED_LANGUAGE]
    if content.requested_language not in (None, content.language):
        extensions.append({"url": REQUESTED_LANGUAGE, "valueCode": content.requested_language})
    return extensions


def _iter_question_pairs(content: ResponseContent) -> Iterator[ItemPair]:
    if instructions := content.wording.instrument.instructions:
        yield _build_display_pair("instructions", localize_text(instructions, content.language))
    for item, value in content.values.items():
        yield build_answered_item(
            content.wording.items[item], value, content.language, content.decline_label
        )
    if content.help:
        yield _build_display_pair("help", content.help)


def _build_display_pair(link_id: str, text: str) -> ItemPair:
    return {"linkId": link_id, "text": text, "type": "display"}, None


def _iter_finding_pairs(content: ResponseContent) -> Iterator[ItemPair]:
    for finding in content.findings:
        item_type, element = _FINDING_TYPES[type(finding.value)]
        shared_fields, answer = (
            {"linkId": finding.name, "text": finding.text},
            {element: finding.value},
        )
        questionnaire_item = drop_empty_fields(
            extension=[{"url": HIDDEN, "valueBoolean": True}],
            **shared_fields,
            code=finding.codes,
            type=item_type,
            readOnly=True,
            answerOption=[answer] if item_type == "choice" else None,
        )
        yield questionnaire_item, shared_fields | {"answer": [answer]}
