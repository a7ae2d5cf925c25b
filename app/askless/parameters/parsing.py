"""Parse a parameter's text, and rewrite validation errors for users."""

import math
import re
from collections.abc import Iterable, Mapping

from askless.tabular.formatting import truncate_text
from askless.tabular.text import parse_number as parse_cell_number

REQUIRED_MESSAGE = "This is needed."
# The comma in 2,000 could be a thousands separator or a decimal mark.
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")
_MESSAGE_BY_PREFIX = {
    "String should match pattern '^[A-Za-z0-9]": (
        "Use only letters, digits, dots, dashes and underscores, with no spaces."
    ),
    "String should match pattern '^[a-z]{2,3}": "Give a language's code, such as es or pt-BR.",
    "String should match pattern": "This is not written in the expected way.",
    "Field required": REQUIRED_MESSAGE,
    "Extra inputs": "There is no such option.",
    "Input should be a valid integer": "This should be a whole number.",
}


def parse_number(text: str) -> int | float:
    """Parse a finite number, as an int if it is integral. Raise ValueError otherwise."""
    number = parse_cell_number(text.strip())
    if number is None or _AMBIGUOUS_COMMA.fullmatch(text.strip()):
        raise ValueError(f'Type a plain number, such as 2000 or 0.5, not "{truncate_text(text)}".')
    # Stored JSON holds no integer past 64 bits.
    return math.trunc(number) if number.is_integer() and abs(number) < 2**63 else number


def parse_code(text: str) -> int | float | str:
    """Parse `text` as a number if it is numeric, and otherwise return it stripped."""
    return text.strip() if parse_cell_number(text.strip()) is None else parse_number(text)


def format_field_errors(errors: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Map each field in the `errors` of an invalid request to a message, most nested first.

    A field is omitted if a field inside it has an error, of which its own is a consequence.
    """
    messages = {error["field"]: error["message"] for error in errors}
    return {
        field: _rewrite_message(messages[field])
        for field in sorted(messages, key=lambda field: -field.count("."))
        if not any(other.startswith(f"{field}.") for other in messages)
    }


def _rewrite_message(message: str) -> str:
    """Remove the type names and regular expressions from a pydantic error message."""
    for prefix, replacement in _MESSAGE_BY_PREFIX.items():
        if message.startswith(prefix):
            return replacement
    message = re.sub("^(Input|String|Tuple) should", "This should", message)
    return message.replace(" after validation", "").rstrip(".") + "."
