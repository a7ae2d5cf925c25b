"""Alert values for imported items about suicide or self-harm.

Every answer alerts except negative ones ("No", "Never") and missing-value codes. Both are
identified by label, since forms differ in the order and the coding of their options.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from askless.instruments.importing.missing_codes import has_missing_label, is_outside_scale
from askless.instruments.schemas import ImportedInstrument
from askless.instruments.self_harm import (
    find_self_harm_items,
    find_self_harm_options,
    is_self_harm_question,
)
from askless.instruments.wording import denies_self_harm, mentions_self_harm, normalize_text
from askless_engines.data.instrument import (
    Instrument,
    Item,
    Option,
    list_translations,
    localize_text,
)

_NEGATIVE_LOINC_CODES = ("LA32-8", "LA6270-8", "LA6568-5")  # No, Never, Not at all
_NEGATIVE_CLAUSE = re.compile(
    r"(?:no )?never(?: true)?|no|none(?: of the time)?|not at all(?: true)?|not true|false|absent"
    r"|not present|no chance(?: at all)?|(?:0|zero|no) (?:times|days)|i (?:have|did|do) not"
    r"|(?:strongly |completely )?disagree|did not apply to me at all|rarely or none of the time"
    r"|(?:no )?nunca|jamas|ningun[oa]?(?: dia| vez)?|(?:para |no para )?nada|(?:no )?en absoluto"
    r"|falso|ausente|0 (?:veces|dias)|(?:muy |totalmente )?en desacuerdo"
    r"|nein|nie|niemals|uberhaupt nicht|non|jamais|pas du tout|nao|mai|nee|nooit"
)
_LEADING_NEGATIVE_WORD = re.compile(r"(?:no|not|non|never|none|nunca|ningun\w*|sin)\b")
# These turn a label that starts with "No" into a partial endorsement: "No, but I used to".
_QUALIFIER = re.compile(
    r"\b(?:but|although|except|very|much|often|only|anymore|pero|aunque|salvo|muy|mucho|solo)\b"
)
_AFFIRMATIVE_WORD = re.compile(
    r"\b(?:yes|true|once|rarely|seldom|hardly|almost|sometimes|some|several|often|mild|every|daily"
    r"|always|si|vez|veces|raramente|casi|varios|algunos|leve|siempre)\b"
)
# A hyphen between letters is part of a word, as in "Non-specific".
_CLAUSE_SEPARATOR = re.compile(
    r"[,;:=/()\[\].\N{EN DASH}\N{EM DASH}]|(?<![^\W\d_]{2})-|-(?![^\W\d_])"
)


def mark_self_harm_items(instrument: Instrument) -> ImportedInstrument:
    """Give alert values to each self-harm item that has none, with a warning for each."""
    marked_items, warnings = {}, []
    for item in find_self_harm_items(instrument):
        if not item.alert_values:
            options, caveat = _select_alerting_options(item)
            alert_values = tuple(sorted(option.value for option in options))
            marked_items[item.id] = item.model_copy(update={"alert_values": alert_values})
            warnings.append(_describe_marked_item(item, options, caveat))
    items = tuple(marked_items.get(item.id, item) for item in instrument.items)
    marked = instrument.model_copy(update={"items": items})
    if not marked.alerting_item_ids:
        warnings.append("No answer raises an alert. If one should, edit the instrument to say so.")
    return ImportedInstrument(marked, warnings)


def describe_omitted_questions(
    texts_by_name: Mapping[str, Iterable[str]], reason: str
) -> list[str]:
    """Return a warning for each question about self-harm that did not become an item."""
    return [
        f"{name!r} is about suicide or self-harm, but is left out: {reason}."
        for name, texts in texts_by_name.items()
        if any(map(mentions_self_harm, (name, *texts)))
    ]


def _select_alerting_options(item: Item) -> tuple[list[Option], str]:
    """Return the options that must alert, and a caveat if the choice rests on an assumption."""
    answers = [option for option in item.options if not _is_missing_code(option, item)]
    negatives = [option for option in answers if _is_negative(option)]
    if _is_topic_list(item, answers):
        return find_self_harm_options(item), ""
    # For a denial such as "I would never ...", it is "No" that signals risk.
    if not any(map(denies_self_harm, list_translations(item.text))):
        if 0 < len(negatives) < len(answers):
            return [option for option in answers if option not in negatives], ""
        if presumed := _find_only_denial(answers) or _find_presumed_negative(item, answers):
            caveat = f'Check that {_format_option(presumed)} means "no" or "never".'
            return [option for option in answers if option != presumed], caveat
    caveat = 'Every answer alerts, because none is clearly "no" or "never". Check which should.'
    return answers or list(item.options), caveat


def _is_topic_list(item: Item, answers: Sequence[Option]) -> bool:
    """Return whether self-harm is one topic among the options, as opposed to a severity scale."""
    mentions = find_self_harm_options(item)
    is_scale = any(map(_may_be_negative, mentions)) or 2 * len(mentions) > len(answers)
    return not is_scale and not is_self_harm_question(item)


def _is_negative(option: Option) -> bool:
    return option.loinc in _NEGATIVE_LOINC_CODES or any(
        map(_is_negative_label, list_translations(option.label))
    )


def _may_be_negative(option: Option) -> bool:
    return _is_negative(option) or any(
        denies_self_harm(label) or _LEADING_NEGATIVE_WORD.match(_split_clauses(label)[0])
        for label in list_translations(option.label)
    )


def _is_negative_label(label: str) -> bool:
    first_clause, *later_clauses = _split_clauses(label)
    return (
        bool(_NEGATIVE_CLAUSE.fullmatch(first_clause))
        and not _QUALIFIER.search(normalize_text(label))
        and not any(map(_endorses_self_harm, later_clauses))
    )


def _find_only_denial(answers: Sequence[Option]) -> Option | None:
    """Return the answer like "No suicidal thoughts", if one alone ends the scale.

    Beside another denial or a plain "None", one like "No suicidal intent" can be an endorsement.
    """
    denials = list(filter(_is_denial, answers))
    is_clear = len(denials) == 1 < len(answers) and denials[0] in (answers[0], answers[-1])
    return denials[0] if is_clear else None


def _is_denial(option: Option) -> bool:
    return any(
        denies_self_harm(label) and not any(map(_endorses_self_harm, _split_clauses(label)[1:]))
        for label in list_translations(option.label)
    )


def _endorses_self_harm(clause: str) -> bool:
    return mentions_self_harm(clause) and not denies_self_harm(clause)


def _split_clauses(label: str) -> list[str]:
    """Return at least one normalized clause, without enumerators as in "0 = Never" and "a) No"."""
    clauses = map(normalize_text, _CLAUSE_SEPARATOR.split(label))
    return [clause for clause in clauses if len(clause) > 1 and not clause.isdigit()] or [""]


def _is_missing_code(option: Option, item: Item) -> bool:
    """Return whether the option is labelled like "Refused", or is an unlabelled 9, 99 or -1."""
    if _is_unlabelled(option):
        return is_outside_scale(option.value, item.values)
    return has_missing_label(option)


def _find_presumed_negative(item: Item, answers: Sequence[Option]) -> Option | None:
    """Return the lowest-scoring answer, or None if it may be an endorsement."""
    is_ordered = item.scored or all(map(_is_unlabelled, answers))
    if not is_ordered or len(answers) < 2:
        return None
    scores = dict(zip(item.values, item.scores, strict=True))
    lowest = min(answers, key=lambda option: (scores[option.value], option.value))
    is_affirmative = any(
        _AFFIRMATIVE_WORD.search(normalize_text(label)) or mentions_self_harm(label)
        for label in list_translations(lowest.label)
    )
    may_be_yes_no = {option.value for option in answers} == {1, 2}  # surveys often code yes as 1
    may_descend = any(_may_be_negative(option) for option in answers if option != lowest)
    return None if is_affirmative or may_be_yes_no or may_descend else lowest


def _is_unlabelled(option: Option) -> bool:
    return option.label == str(option.value)


def _describe_marked_item(item: Item, options: Sequence[Option], caveat: str) -> str:
    answers = ", ".join(map(_format_option, options))
    when = f" if {item.enable_when.item!r} enables it" if item.enable_when else ""
    return (
        f"Item {item.id!r} is about suicide or self-harm, so it is always asked{when}, and these "
        f"answers raise an alert: {answers}. {caveat}"
    ).rstrip()


def _format_option(option: Option) -> str:
    label = "" if _is_unlabelled(option) else f" ({localize_text(option.label)})"
    return f"{option.value}{label}"
