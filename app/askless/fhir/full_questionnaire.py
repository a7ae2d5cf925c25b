"""An instrument as a static Questionnaire, with its conditions, formulas and translations."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from askless.fhir.questions import SCORE_PREFIX, build_question, format_link_id, list_option_codes
from askless.fhir.terminology import (
    CALCULATED_EXPRESSION,
    FHIRPATH,
    TRANSLATION,
    Json,
    build_coding,
    drop_empty_fields,
)
from askless.instruments.translations.texts import get_source_language
from askless.sessions.decisions import get_score_title
from askless_engines.data.instrument import (
    Instrument,
    Item,
    Score,
    Text,
    localize_text,
    select_language,
)

_ItemsById = Mapping[str, Item]


def build_full_questionnaire(
    instrument: Instrument, questionnaire_id: str, decline_label: Text
) -> Json:
    """Return an instrument with all its items. It is a draft, since only screeners are run."""
    language = get_source_language(instrument)
    items_by_id = {item.id: item for item in instrument.items}
    entries = [_build_item(item, items_by_id, language, decline_label) for item in instrument.items]
    if instrument.instructions:
        text = _build_text("text", instrument.instructions, language)
        entries.insert(0, {"linkId": "instructions", **text, "type": "display"})
    # Without a formula, the total of a form is read as the sum of its answers' weights.
    if instrument.scores or any(item.enable_when for item in instrument.items):
        scores = (score for score in instrument.resolved_scores if score.items)
        entries += [_build_score_item(score, items_by_id, language) for score in scores]
    return drop_empty_fields(
        resourceType="Questionnaire",
        id=questionnaire_id,
        language=language,
        name=instrument.id,
        **_build_text("title", instrument.title, language),
        status="draft",
        **_build_text("copyright", instrument.notice, language),
        item=entries,
    )


def _build_text(name: str, text: Text | None, language: str) -> Json:
    """Return the element `name` in `language`, with an extension for each other translation."""
    if text is None or isinstance(text, str):
        return drop_empty_fields(**{name: text})
    extensions = [
        {
            "url": TRANSLATION,
            "extension": [
                {"url": "lang", "valueCode": tag},
                {"url": "content", "valueString": content},
            ],
        }
        for tag, content in text.items()
        if tag != select_language(text, language)
    ]
    element = {f"_{name}": {"extension": extensions}} if extensions else {}
    return {name: localize_text(text, language), **element}


def _build_item(item: Item, items_by_id: _ItemsById, language: str, decline_label: Text) -> Json:
    question = build_question(item, language) | _build_text("text", item.text, language)
    labels = [*(option.label for option in item.options), decline_label]
    for option, label in zip(question["answerOption"], labels, strict=True):
        option["valueCoding"] |= _build_text("display", label, language)
    if condition := item.enable_when:
        question |= _build_enable_when(items_by_id[condition.item], condition.values)
    return question


def _build_enable_when(gate: Item, values: Iterable[int]) -> Json:
    codes = dict(zip(gate.values, list_option_codes(gate), strict=True))
    test = {"question": format_link_id(gate.id), "operator": "="}
    return {
        "enableWhen": [test | {"answerCoding": build_coding(*codes[value])} for value in values],
        "enableBehavior": "any",
    }


def _build_score_item(score: Score, items_by_id: _ItemsById, language: str) -> Json:
    expression = {"language": FHIRPATH, "expression": _format_formula(score, items_by_id)}
    return {
        "extension": [{"url": CALCULATED_EXPRESSION, "valueExpression": expression}],
        "linkId": SCORE_PREFIX + score.id,
        **_build_text("text", score.title or get_score_title(score), language),
        "type": "decimal",
        "readOnly": True,
    }


def _format_formula(score: Score, items_by_id: _ItemsById) -> str:
    """Return the FHIRPath of `score`. It is empty while an item is blank or declined."""
    terms = [_format_term(items_by_id[item_id], items_by_id) for item_id in score.items or ()]
    formula = f"({' + '.join(terms)})"
    if score.multiplier != 1:
        formula += f" * {score.multiplier}"
    if score.method == "mean":
        formula += f" / {len(terms)}"
    return f"{formula} + {Decimal(str(score.offset)):f}" if score.offset else formula


def _format_term(item: Item, items_by_id: _ItemsById) -> str:
    """Return the FHIRPath of what `item` adds, which is its lowest score behind a closed gate."""
    weight, closed_tests, condition = f"{_format_answer(item)}.weight()", [], item.enable_when
    while condition:
        gate = items_by_id[condition.item]
        pairs = zip(gate.values, list_option_codes(gate), strict=True)
        if codes := [f"'{code}'" for value, (_, code) in pairs if value not in condition.values]:
            closed_tests.append(
                f"{_format_answer(gate)}.where(code in ({' | '.join(codes)})).exists()"
            )
        condition = gate.enable_when
    if not closed_tests:
        return weight
    return f"iif({' or '.join(closed_tests)}, {min(item.scores)}, {weight})"


def _format_answer(item: Item) -> str:
    return f"%resource.item.where(linkId = '{format_link_id(item.id)}').answer.value"
