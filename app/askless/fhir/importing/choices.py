"""Read the options of an imported question, and their weights."""

import re
from dataclasses import dataclass

from askless.fhir.importing.definitions import (
    AnswerOption,
    Coding,
    Definition,
    Element,
    Questionnaire,
    ValueSet,
)
from askless.fhir.importing.texts import Translations, read_text, to_text
from askless.fhir.terminology import ABSENT_REASONS, LOINC, WEIGHTS, Json, drop_empty_fields
from askless.http.errors import validate_model
from askless.instruments.loinc import find_builtin_item
from askless.instruments.self_harm import SELF_HARM_LOINC_CODES
from askless_engines.core.errors import InputError

_LOINC_CODE = re.compile(r"(LA)?[0-9]{1,7}-[0-9]")
# R4 carries a property of an expansion's concept in this extension from R5.
_PROPERTY = (
    "http://hl7.org/fhir/5.0/StructureDefinition/extension-ValueSet.expansion.contains.property"
)
_WEIGHT_PROPERTIES = ("itemWeight", "ordinalValue")
_BOOLEAN_OPTIONS = ((False, "No", "LA32-8"), (True, "Yes", "LA33-6"))


@dataclass(frozen=True, slots=True)
class Choice:
    label: Translations
    weight: float | None
    loinc: str | None
    answer: Json
    """The `answer` of a QuestionnaireResponse that selects it."""


def build_unscorable_error(question: Definition, cause: str) -> InputError:
    return InputError("cannot_be_scored", f"Item {question.link_id!r} {cause}")


def find_loinc_code(*codings: Coding) -> str | None:
    """Return a LOINC code from `codings`, preferring that of a self-harm item.

    A known code counts without a `system` too. Otherwise its item could lose its alert.
    """
    if code := next((each.code for each in codings if each.code in SELF_HARM_LOINC_CODES), None):
        return code
    codes = (
        each.code or ""
        for each in codings
        if each.system == LOINC or (each.system is None and find_builtin_item(each.code))
    )
    return next(filter(_LOINC_CODE.fullmatch, codes), None)


def read_choices(question: Definition, form: Questionnaire) -> list[Choice]:
    """Return the question's options, or none if the form does not list them."""
    if question.type == "boolean":
        return [
            Choice({"en": label}, None, loinc, {"valueBoolean": value})
            for value, label, loinc in _BOOLEAN_OPTIONS
        ]
    options = question.answer_option or [
        AnswerOption.model_construct(value_coding=each) for each in _read_value_set(question, form)
    ]
    # Any item can be declined, so an option for that is no part of the scale.
    options = [each for each in options if (each.value_coding or Coding()).system != ABSENT_REASONS]
    return [_read_choice(question, option, form) for option in options]


def list_values(choices: list[Choice]) -> list[int]:
    """Return the options' values: their weights if those are distinct integers, else indices."""
    weights = [int(c.weight) for c in choices if c.weight is not None and c.weight % 1 == 0]
    return weights if len(set(weights)) == len(choices) else list(range(len(choices)))


def build_options(choices: list[Choice]) -> list[Json]:
    return [
        {
            "value": value,
            "label": to_text(choice.label),
            "score": None if choice.weight in (None, value) else _filter_weight(choice.weight),
            "loinc": choice.loinc,
        }
        for choice, value in zip(choices, list_values(choices), strict=True)
    ]


def _filter_weight(weight: float | None) -> float | None:
    """Return `weight` if an option's score can hold it. The formula still gets the exact one."""
    return weight if weight is not None and weight == round(weight, 2) else None


def _read_value_set(question: Definition, form: Questionnaire) -> list[Coding]:
    for resource in form.contained:
        url = resource.get("url", "")
        names = (f"#{resource.get('id')}", url, f"{url}|{resource.get('version')}")
        if resource.get("resourceType") == "ValueSet" and question.answer_value_set in names:
            return validate_model(ValueSet, resource).codings
    return []


def _read_choice(question: Definition, option: AnswerOption, form: Questionnaire) -> Choice:
    coding, number = option.value_coding or Coding(), option.value_integer
    label = (
        read_text(form, coding.display, coding.display_element, coding.designation)
        or read_text(form, option.value_string, option.value_string_element)
        or ({} if number is None else {"en": str(number)})
    )
    if not label:
        raise build_unscorable_error(
            question, "has an option with no wording. Give each one a `display`."
        )
    weights = _read_weights(option) | _read_weights(coding) | _read_weight_properties(coding)
    if len(weights) > 1:
        wording = next(iter(label.values()))
        raise build_unscorable_error(
            question, f"gives the option {wording!r} two weights. Keep one."
        )
    weight = next(iter(weights), number)
    return Choice(label, weight, find_loinc_code(coding), _build_answer(option, weight))


def _build_answer(option: AnswerOption, weight: float | None) -> Json:
    """Build the answer with the weight on it and on its coding, as form fillers copy it."""
    extensions = [{"url": url, "valueDecimal": weight} for url in WEIGHTS if weight is not None]
    if (coding := option.value_coding) is None:
        return drop_empty_fields(
            valueInteger=option.value_integer,
            valueString=option.value_string,
            extension=extensions,
        )
    fields = drop_empty_fields(
        system=coding.system, code=coding.code, display=coding.display, extension=extensions
    )
    return drop_empty_fields(valueCoding=fields, extension=extensions)


def _read_weights(element: Element) -> set[float]:
    weight_pairs = (
        (each.value_decimal, each.value_integer) for each in element.find_extensions(*WEIGHTS)
    )
    return {weight for pair in weight_pairs for weight in pair if weight is not None}


def _read_weight_properties(concept: Coding) -> set[float]:
    weight_pairs = [
        (each.value_decimal, each.value_integer)
        for each in concept.properties
        if each.code in _WEIGHT_PROPERTIES
    ]
    for parts in (each.extension for each in concept.find_extensions(_PROPERTY)):
        if any(part.url == "code" and part.value_code in _WEIGHT_PROPERTIES for part in parts):
            weight_pairs += [(part.value_decimal, part.value_integer) for part in parts]
    return {weight for pair in weight_pairs for weight in pair if weight is not None}
