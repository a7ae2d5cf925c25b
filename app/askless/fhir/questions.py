"""An instrument's items as FHIR questions, and their options as codings."""

from askless.fhir.terminology import (
    ABSENT_REASON,
    ABSENT_REASONS,
    ASKED_DECLINED,
    LOINC,
    OPTIONS,
    WEIGHTS,
    Json,
    build_coding,
    drop_empty_fields,
)
from askless.languages.phrases import PHRASES
from askless_engines.data.instrument import Item, localize_text

RESERVED_LINK_IDS = frozenset(
    ("instructions", "help", "needs_review", "alert", "result", "band", "probability", "score")
)
_DECLINED = {"extension": [{"url": ABSENT_REASON, "valueCode": ASKED_DECLINED}]}
_DECLINE_LABEL = PHRASES["decline"]["en"]
SCORE_PREFIX = "score:"
_ESCAPE_PREFIX = "item:"  # no item id holds a colon


def format_link_id(item_id: str) -> str:
    return _ESCAPE_PREFIX + item_id if item_id in RESERVED_LINK_IDS else item_id


def is_reserved_link_id(link_id: str) -> bool:
    """Return whether `link_id` names a display or result item, and not a question."""
    return link_id in RESERVED_LINK_IDS or link_id.startswith(SCORE_PREFIX)


def parse_link_id(link: str) -> str:
    return link.removeprefix(_ESCAPE_PREFIX)


def list_option_codes(item: Item) -> list[tuple[str, str]]:
    """Return each option's system and code: LOINC's if those are all distinct, else ours."""
    loinc = [option.loinc for option in item.options if option.loinc]
    if len(set(loinc)) == len(item.options):
        return [(LOINC, code) for code in loinc]
    return [(f"{OPTIONS}:{item.id}", str(value)) for value in item.values]


def build_question(item: Item, language: str, decline_label: str = _DECLINE_LABEL) -> Json:
    """Return a question whose last option declines it, since form fillers have no such control."""
    decline = build_coding(ABSENT_REASONS, ASKED_DECLINED, decline_label)
    options = zip(list_option_codes(item), item.options, item.scores, strict=True)
    return drop_empty_fields(
        linkId=format_link_id(item.id),
        code=[build_coding(LOINC, item.loinc)] if item.loinc else None,
        text=localize_text(item.text, language),
        type="choice",
        required=True,
        answerOption=[
            drop_empty_fields(
                extension=[{"url": url, "valueDecimal": score} for url in WEIGHTS if item.scored],
                valueCoding=build_coding(*code, localize_text(option.label, language)),
            )
            for code, option, score in options
        ]
        + [{"valueCoding": decline}],
    )


def build_answered_item(
    item: Item, value: int | None, language: str, decline_label: str
) -> tuple[Json, Json]:
    """Return a question and its answer. A decline is on both, as clients rebuild answers."""
    question = build_question(item, language, decline_label)
    shared_fields = {"linkId": question["linkId"], "text": question["text"]}
    if value is None:
        return question | _DECLINED | {"required": False}, shared_fields | _DECLINED
    chosen = question["answerOption"][item.values.index(value)]["valueCoding"]
    return question, shared_fields | {"answer": [{"valueCoding": chosen}]}
