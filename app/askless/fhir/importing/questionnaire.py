"""Convert a Questionnaire to an instrument, with the scoring that the form itself defines."""

from collections.abc import Sequence
from itertools import takewhile

from askless.fhir.importing.choices import build_options, build_unscorable_error
from askless.fhir.importing.definitions import Questionnaire
from askless.fhir.importing.expressions import FormEvaluator
from askless.fhir.importing.logic import FormLogic, build_weight_sum
from askless.fhir.importing.questions import Question, Stem, list_questions
from askless.fhir.importing.texts import join_texts, read_text, to_text
from askless.fhir.terminology import Json
from askless.http.errors import validate_model
from askless.instruments.importing.alerts import describe_omitted_questions
from askless.instruments.importing.building import build_instrument, build_items, sanitize_id
from askless.instruments.importing.missing_codes import has_missing_label
from askless.instruments.importing.scoring import DIRECTION_WARNING, import_scoring
from askless.instruments.loinc import find_builtin_item, find_builtin_with_same_scoring
from askless.instruments.schemas import ImportedInstrument
from askless.instruments.self_harm import SELF_HARM_LOINC_CODES
from askless.instruments.wording import mentions_self_harm
from askless.tabular.formatting import quote_list
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Item


def convert_questionnaire(resource: Json, instrument_id: str | None) -> ImportedInstrument:
    form = validate_model(Questionnaire, resource)
    questions = list_questions(form)
    asked = _select_items(questions)
    shared_stem = _find_shared_stem([question.stem for question in asked])
    items = build_items([_build_item(question, len(shared_stem)) for question in asked])
    logic = FormLogic(FormEvaluator(resource, form, questions), questions)
    rules = {each.item_id: rule for each in asked if (rule := logic.build_rule(each))}
    formulas = [logic.build_formula(q, q.calculation) for q in questions if q.calculation]
    warnings = _describe_omissions(questions)
    if not any(formula.is_numeric for formula in formulas):
        weighted = [each for each in asked if _has_weights(each)]
        if gaps := _describe_scoring_gaps(questions, items):
            warnings += gaps
        else:
            formulas.append(build_weight_sum(weighted))
            warnings += [
                f"Item {each.item_id!r} has no weights, so it is not scored."
                for each in asked
                if each not in weighted
            ]
    scoring = import_scoring(items, rules, formulas, "weights")
    warnings += scoring.warnings
    if not shared_stem:
        warnings.append("The form has no instructions. If its items need a time frame, add one.")
    imported = build_instrument(
        warnings,
        id=instrument_id or sanitize_id(form.id or form.name or form.title or ""),
        title=to_text(read_text(form, form.title or form.name or form.id, form.title_element)),
        instructions=to_text(join_texts(shared_stem)),
        notice=to_text(read_text(form, form.copyright, form.copyright_element)),
        items=scoring.items,
        scores=scoring.scores,
    )
    return _add_builtin_codes(imported)


def _select_items(questions: Sequence[Question]) -> list[Question]:
    """Return the questions that become items. A choice about self-harm must be one of them."""
    omitted = [each for each in questions if each.omission_cause and each.is_asked]
    for each in omitted:
        if not each.is_free_text and _is_about_self_harm(each):
            raise build_unscorable_error(
                each.definition,
                f"is about suicide or self-harm, so it must be asked, but {each.omission_cause}.",
            )
    if selected := [each for each in questions if not each.omission_cause]:
        return selected
    causes = [f"Item {each.link_id!r}: {each.omission_cause}." for each in omitted[:3]]
    raise InputError("cannot_be_scored", " ".join(["No question can be an item.", *causes]))


def _is_about_self_harm(question: Question) -> bool:
    return question.loinc in SELF_HARM_LOINC_CODES or any(
        map(mentions_self_harm, _list_wording(question))
    )


def _list_wording(question: Question) -> list[str]:
    labels = (choice.label for choice in (question.choices if question.is_asked else ()))
    return [text for each in (question.text, *labels) for text in each.values()]


def _find_shared_stem(stems: list[Stem]) -> Stem:
    levels = zip(*stems, strict=False)
    common_levels = takewhile(lambda texts: all(each == texts[0] for each in texts), levels)
    return tuple(texts[0] for texts in common_levels)


def _build_item(question: Question, shared_stem_length: int) -> Json:
    if not question.text:
        raise build_unscorable_error(question.definition, "has no text.")
    return {
        "id": question.item_id,
        "text": to_text(join_texts([*question.stem[shared_stem_length:], question.text])),
        "options": build_options(question.choices),
        "loinc": question.loinc,
    }


def _has_weights(question: Question) -> bool:
    return any(choice.weight is not None for choice in question.choices)


def _describe_scoring_gaps(questions: Sequence[Question], items: Sequence[Item]) -> list[str]:
    """Return why the sum of the weights may not be the total of a form without a formula."""
    asked = [each for each in questions if not each.omission_cause]
    if not any(map(_has_weights, asked)):
        return ["The form lacks a formula, and its options lack `itemWeight` or `ordinalValue`."]
    gaps = []
    omitted = (q for q in questions if q.omission_cause and q.is_asked and not q.is_free_text)
    if link_ids := [each.link_id for each in omitted]:
        gaps.append(
            f"The form lacks a formula, so its total may include {quote_list(link_ids)}, which "
            "cannot be an item."
        )
    for question, item in zip(asked, items, strict=True):
        pairs = zip(question.choices, item.options, strict=True)
        is_incomplete = any(c.weight is None and not has_missing_label(o) for c, o in pairs)
        if is_incomplete and _has_weights(question):
            gaps.append(f"Item {item.id!r} has weights on only some options.")
        elif is_incomplete and item.loinc and find_builtin_item(item.loinc):
            gaps.append(f"Item {item.id!r} belongs to a scored scale but has no weights.")
    return gaps


def _describe_omissions(questions: Sequence[Question]) -> list[str]:
    warnings = []
    for each in questions:
        if (cause := each.omission_cause) and not each.calculation:
            warnings += describe_omitted_questions({each.link_id: _list_wording(each)}, cause) or [
                f"Item {each.link_id!r} is left out: {cause}."
            ]
    return warnings


def _add_builtin_codes(imported: ImportedInstrument) -> ImportedInstrument:
    """Add the panel and total codes of a built-in instrument with identical scoring.

    The form's own codes are ignored, because they cannot be verified.
    """
    if not (builtin := find_builtin_with_same_scoring(imported.instrument)):
        return imported
    codes = builtin.model_dump(include={"loinc", "total_loinc"})
    warnings = [each for each in imported.warnings if each != DIRECTION_WARNING]
    return ImportedInstrument(imported.instrument.model_copy(update=codes), warnings)
