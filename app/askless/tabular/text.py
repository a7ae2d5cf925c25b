"""Normalization of cell text."""

import html
import math
import re
import unicodedata

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
_INTEGER = re.compile(r"([0-9]+)([.,]0)?")
_MAX_NUMBER_LENGTH = 40
# pandas reads a zero in a SAS transport file as 5.4e-79, and saves it that way.
_SAS_ZERO_LIMIT = 1e-78
_SPACE_BETWEEN_DIGITS = re.compile(r"(?<=\d) +(?=\d)")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>")


class _PunctuationTable(dict[int, int]):
    """A lazily filled table for `str.translate` that maps punctuation to a space."""

    def __missing__(self, point: int) -> int:
        dropped = unicodedata.category(chr(point))[0] in "PZC" or chr(point) in "`\N{ACUTE ACCENT}"
        return self.setdefault(point, ord(" ") if dropped else point)


_PUNCTUATION = _PunctuationTable()


def cell_to_text(cell: object) -> str:
    """Return a cell of any type as trimmed text, with integers written without a point."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(cell + 0.0).removesuffix(".0")
    text = "" if cell is None else str(cell).replace("\0", "").strip()
    # JSON can encode a lone surrogate, which neither a response nor the database can hold.
    return text if text.isascii() else text.encode(errors="replace").decode()


def parse_number(text: str) -> float | None:
    """Return the number in `2`, `2.0` or `2,0`, or None for any other text."""
    plain = text if text.isascii() else fold_text(text)
    if len(plain) > _MAX_NUMBER_LENGTH or not _NUMBER.fullmatch(plain):
        return None
    number = float(plain.replace(",", "."))
    if abs(number) < _SAS_ZERO_LIMIT:
        return 0.0
    return number if math.isfinite(number) else None


def fold_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-").strip()


def normalize_key(text: str) -> str:
    """Remove case, spacing and punctuation, but keep `1-2`, `12`, `-12` and `<12` distinct."""
    if (number := parse_number(text)) is not None:
        return cell_to_text(number)
    folded = fold_text(text)
    key = _SPACE_BETWEEN_DIGITS.sub("-", folded.translate(_PUNCTUATION)).replace(" ", "")
    return key if key and not key.isdigit() else folded


def normalize_respondent(text: str) -> str:
    """Return a key that is equal for an id as typed and as a spreadsheet saves it: 007 is 7."""
    match = _INTEGER.fullmatch(text)
    return (match[1].lstrip("0") or "0") if match else " ".join(fold_text(text).split())


def strip_markup(text: str) -> str:
    return " ".join(html.unescape(_MARKUP.sub(" ", text)).split())


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))
