"""Conventions of survey data: blanks, codes for no answer, and numbered labels."""

import re

from askless.tabular.text import cell_to_text, normalize_key, parse_number

_NUMBER_PREFIX = re.compile(r"\(?(-?\d+)\)?[\s.:=,)_\-\N{EN DASH}]+(\D.*)")
_NUMBER_SUFFIX = re.compile(r"(.*\S)\s*[(\[=]\s*\+?(-?\d+)[)\]]?")
# "None" is not a blank: it is a common answer to "how often?".
_BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "<na>", "nan", "null", "#null!", "\\n", "missing"}
    | {".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
_MISSING_CODE = re.compile(r"-\d+|7+|8+|9+|9+[5-8]")
_NO_ANSWER = re.compile(
    r"(i|iwould|id)?(refused?|declined?|(dont|donot)know|(prefer|rather|choose)not)"
    r"(to)?(say|answer|respond|state)?(refused|notsure)?"
    r"|unknown|no(answer|response)|not(answered|applicable|asked)|unanswered|missing|skipped|dk|na"
    r"|does(not|nt)apply"
)


def parse_numbered_label(text: str) -> tuple[int, str] | None:
    """Return the number and label of "1 - Several days" or "Several days (1)"."""
    if len(text) > 200:
        return None
    if match := _NUMBER_PREFIX.fullmatch(text):
        return int(match[1]), match[2]
    match = _NUMBER_SUFFIX.fullmatch(text)
    return (int(match[2]), match[1]) if match else None


def strip_number(text: str) -> str:
    return parts[1] if (parts := parse_numbered_label(text)) else text


def is_blank(text: str) -> bool:
    return text.casefold() in _BLANKS


def is_no_answer(text: str) -> bool:
    """Return whether the text is a phrase such as "Refused" or "Don't know"."""
    return _NO_ANSWER.fullmatch(normalize_key(text)) is not None


def is_missing_code(text: str) -> bool:
    """Return whether the text is a conventional code for no answer, such as -1, 9 or 98."""
    return _MISSING_CODE.fullmatch(cell_to_text(parse_number(text))) is not None
