"""Formatting of values for messages."""

from collections.abc import Iterable


def truncate_text(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def quote_text(text: str) -> str:
    return f'"{truncate_text(text)}"'


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote_list(texts: Iterable[str], separator: str = ", ") -> str:
    quoted = list(map(quote_text, texts))
    return separator.join(quoted[:10]) + (f" and {len(quoted) - 10} more" if quoted[10:] else "")
