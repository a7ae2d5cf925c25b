"""Flatten a Questionnaire to its questions, and decide which of them become items."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from askless.fhir.elements import MAX_ELEMENTS, Array
from askless.fhir.importing.choices import (
    Choice,
    build_unscorable_error,
    find_loinc_code,
    list_values,
    read_choices,
)
from askless.fhir.importing.definitions import Definition, Expression, Questionnaire
from askless.fhir.importing.texts import Translations, read_text
from askless.fhir.terminology import CALCULATED_EXPRESSION, CORE, HIDDEN
from askless.instruments.importing.building import sanitize_id
from askless.instruments.loinc import is_builtin_total_code
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import MAX_OPTIONS

NUMERIC_TYPES = ("integer", "decimal", "quantity")
_UNIT = f"{CORE}questionnaire-unit"
_TEXT_TYPES = ("string", "text", "date", "dateTime", "time", "url", "attachment", "reference")
_SCORE_WORD = re.compile(r"\bscore\b", re.IGNORECASE)

Stem = tuple[Translations, ...]  # the group and display texts before a question, outermost first


@dataclass(frozen=True, eq=False)
class Question:
    form: Questionnaire
    path: tuple[Definition, ...]
    """Its ancestors, outermost first, and then its own definition."""
    stem: Stem

    @property
    def definition(self) -> Definition:
        return self.path[-1]

    @property
    def link_id(self) -> str:
        return self.definition.link_id

    @cached_property
    def item_id(self) -> str:
        return sanitize_id(self.link_id)

    @property
    def text(self) -> Translations:
        return read_text(self.form, self.definition.text, self.definition.text_element)

    @property
    def loinc(self) -> str | None:
        return find_loinc_code(*self.definition.code)

    @cached_property
    def choices(self) -> list[Choice]:
        return read_choices(self.definition, self.form)

    @cached_property
    def choices_by_value(self) -> dict[int, Choice]:
        return dict(zip(list_values(self.choices), self.choices, strict=True))

    @cached_property
    def calculation(self) -> Expression | None:
        return next(iter(self.definition.find_expressions(CALCULATED_EXPRESSION)), None)

    @cached_property
    def is_asked(self) -> bool:
        """Whether a patient answers it, as opposed to a total or a hidden item."""
        is_hidden = any(
            each.value_boolean for parent in self.path for each in parent.find_extensions(HIDDEN)
        )
        return not (is_hidden or self.definition.read_only or self.calculation or self._is_total)

    @cached_property
    def is_free_text(self) -> bool:
        definition = self.definition
        has_options = definition.answer_option or definition.answer_value_set
        return definition.type in _TEXT_TYPES and not has_options

    @cached_property
    def omission_cause(self) -> str | None:
        """Why it cannot be an item, or None if it can."""
        if not self.is_asked:
            return "it is computed or hidden"
        if any(each.repeats for each in self.path):
            return "it repeats, and an item takes one answer"
        if self.definition.answer_value_set and not self.choices:
            return "its value set is not contained in the form, and is not fetched"
        if self.definition.type == "open-choice" or not self.choices:
            return f"it is of type {self.definition.type}, not a fixed choice"
        if not 2 <= len(self.choices) <= MAX_OPTIONS:
            return f"it has {len(self.choices)} options, not from 2 to {MAX_OPTIONS}"
        return None

    @property
    def _is_total(self) -> bool:
        units = [each.value_coding or {} for each in self.definition.find_extensions(_UNIT)]
        is_named_score = any(unit.get("code") == "{score}" for unit in units) or bool(
            _SCORE_WORD.search(self.definition.text or "") and not self.choices
        )
        is_number = self.definition.type in NUMERIC_TYPES
        return is_builtin_total_code(self.loinc or "") or (is_number and is_named_score)


def list_questions(form: Questionnaire) -> list[Question]:
    """Return every question of `form` in order, nested ones included."""
    if form.modifier_extension:
        raise InputError("cannot_be_scored", "A modifier extension changes this form's meaning.")
    questions = list(islice(_iterate_questions(form, form.item, (), ()), MAX_ELEMENTS + 1))
    if len(questions) > MAX_ELEMENTS:
        raise InputError("too_many_items", f"A form may have at most {MAX_ELEMENTS:,} items.")
    return questions


def _iterate_questions(
    form: Questionnaire, definitions: Array[Definition], parents: tuple[Definition, ...], stem: Stem
) -> Iterator[Question]:
    """Yield each question with its stem. Display text applies until the next display text."""
    display_text: Stem = ()
    after_question = False
    is_under_question = bool(parents) and parents[-1].type != "group"
    for each in definitions:
        wording = (read_text(form, each.text, each.text_element),) if each.text else ()
        if each.type == "display":
            # Help under a question, and a conditional message, introduce no other question.
            if not is_under_question and not each.enable_when:
                display_text = (() if after_question else display_text) + wording
                after_question = False
            continue
        after_question = True
        if each.modifier_extension:
            raise build_unscorable_error(
                each, "has a modifier extension, which changes its meaning."
            )
        path, own_stem = (*parents, each), stem + display_text
        if each.type == "group":
            own_stem += wording
        else:
            yield Question(form, path, own_stem)
        yield from _iterate_questions(form, each.item, path, own_stem)
