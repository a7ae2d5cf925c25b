"""Import an instrument from one form of a REDCap data dictionary."""

from collections.abc import Sequence
from pathlib import Path

from askless.instruments.importing.alerts import describe_omitted_questions
from askless.instruments.importing.building import (
    build_instrument,
    build_items,
    build_options,
    sanitize_id,
)
from askless.instruments.importing.formulas import DisplayRule, Formula
from askless.instruments.importing.redcap_dictionary import Field, clean_text, read_form_fields
from askless.instruments.importing.redcap_logic import SAMPLE_COUNT, FormLogic
from askless.instruments.importing.scoring import import_scoring
from askless.instruments.schemas import ImportedInstrument
from askless.tabular.errors import FileImportError
from askless.tabular.formatting import quote_list, quote_text
from askless.tabular.limits import check_limit
from askless_engines.data.instrument import DEFAULT_SCORE_ID, MAX_ITEMS

_ASSUMED_SUM_WARNING = (
    "The form has no formula for a score, so the sum of its codes is assumed. Check that against "
    "the questionnaire's manual."
)


def import_redcap_form(
    path: Path, filename: str, form: str | None, instrument_id: str | None
) -> ImportedInstrument:
    """Return an instrument with an item for each single-choice field of a form.

    Args:
        form: The form's name. It may be None if the dictionary has only one form.
        instrument_id: If None, the form's name is used.
    """
    fields = read_form_fields(path, filename, form)
    form = fields[0].form
    questions = [field for field in fields if field.is_question]
    if not questions:
        message = f"Form {quote_text(form)} has no field with a single choice among options."
        raise FileImportError("no_items", message)
    check_limit(len(questions), MAX_ITEMS, "items in the form")
    instructions, headers = _assign_headers(fields)
    items = build_items([_build_item(field, headers[field.name]) for field in questions])
    logic = FormLogic(fields)
    rules = _build_rules(questions, logic)
    formulas = [logic.build_formula(f) for f in fields if logic.uses_questions(f.formula or "")]
    warnings = _describe_omitted_fields(fields, logic)
    has_formula = any(formula.is_numeric for formula in formulas)
    if not has_formula and (assumed := _assume_formula(questions, rules)):
        formulas.append(assumed)
        warnings.append(_ASSUMED_SUM_WARNING)
    scoring = import_scoring(items, rules, formulas, "formula" if has_formula else "assumption")
    return build_instrument(
        [*warnings, *scoring.warnings],
        id=instrument_id or sanitize_id(form),
        title=form.replace("_", " ").capitalize(),
        instructions=instructions or None,
        items=scoring.items,
        scores=scoring.scores,
    )


def _assign_headers(fields: Sequence[Field]) -> tuple[str, dict[str, str]]:
    """Return the section header that all questions share, or else each question's own by name."""
    header, headers = "", {}
    for field in fields:
        header = clean_text(field.section) or header
        if field.is_question:
            headers[field.name] = header
    if len(distinct := set(headers.values())) == 1:
        return distinct.pop(), dict.fromkeys(headers, "")
    return "", headers


def _build_item(field: Field, header: str) -> dict[str, object]:
    item_id, label = sanitize_id(field.name), clean_text(field.label) or field.name
    labels = [label for _, label in field.choices]
    # An export names the column by the field's name, or by its label without the header.
    aliases = ([field.name] if item_id != field.name else []) + ([label] if header else [])
    return {
        "id": item_id,
        "text": f"{header} {label}".lstrip(),
        "options": build_options(zip(field.values, labels, strict=True)),
        "aliases": aliases,
    }


def _build_rules(questions: Sequence[Field], logic: FormLogic) -> dict[str, DisplayRule]:
    """Return the rules by item id. Logic that every question has only says who gets the form."""
    if len({" ".join(field.branching_logic.split()) for field in questions}) == 1:
        return {}
    return {
        sanitize_id(field.name): logic.build_rule(field.branching_logic)
        for field in questions
        if field.branching_logic
    }


def _assume_formula(questions: Sequence[Field], rules: dict[str, DisplayRule]) -> Formula | None:
    """Return the sum of the fields with ordered choices, except follow-up questions."""
    *others, last = questions
    if len(others) > 2 and all(f.choices == others[0].choices != last.choices for f in others):
        questions = others
    ordered_ids = [sanitize_id(field.name) for field in questions if field.ordered_values]
    if not (item_ids := [item_id for item_id in ordered_ids if item_id not in rules]):
        return None
    return Formula(
        DEFAULT_SCORE_ID, lambda answers: sum(answers[each] for each in item_ids), SAMPLE_COUNT
    )


def _describe_omitted_fields(fields: Sequence[Field], logic: FormLogic) -> list[str]:
    omitted = [
        field
        for field in fields
        if not field.is_question and field.formula is None and field.field_type != "descriptive"
    ]
    hidden = {f.name: _list_wording(f) for f in omitted if f.is_hidden and f.choices}
    others = {f.name: _list_wording(f) for f in omitted if f.name not in hidden}
    warnings = [
        *describe_omitted_questions(others, "it is not a single choice among options"),
        *describe_omitted_questions(hidden, "it is hidden"),
    ]
    if hidden:
        warnings.append(f"These fields are hidden, and left out: {quote_list(hidden)}.")
    return warnings + [
        f"The formula {field.name!r} is left out: it uses no item of this form."
        for field in fields
        if field.formula and not logic.uses_questions(field.formula)
    ]


def _list_wording(field: Field) -> list[str]:
    """Return the label and the text of each choice, which a checkbox has too."""
    return [clean_text(text) for text in (field.label, *field.definition.split("|"))]
