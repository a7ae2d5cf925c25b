"""The editor's translatable texts, and its controls that hold `number = text` lines."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from askless.instruments.translations.texts import get_source_language, list_text_fields
from askless.parameters.parsing import parse_number
from askless.tabular.text import cell_to_text
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, JsonObject, build_field_error
from askless_engines.data.instrument import Instrument, Text

UNSPECIFIED_LANGUAGE = "_"  # the tag for text that is a plain string


class LineFormat(NamedTuple):
    """What the number at the start of each line is, and how errors describe it."""

    pattern: re.Pattern[str]
    description: str
    unknown_message: str


OPTION_LINES = LineFormat(
    re.compile(r"([+-]?\d{1,9})\s*=\s*(.*)"),
    "a whole number",
    "The item has no option with the value {}.",
)
BAND_LINES = LineFormat(
    re.compile(r"([+-]?\d{1,9}(?:\.\d{1,25})?(?:e-\d\d)?)\s*=\s*(.*)"),
    "the band's lowest score",
    "No band starts at {} in the first language.",
)


def list_languages(instrument: Instrument) -> list[str]:
    """Return the language tags that occur in `instrument`, starting with that of plain text."""
    texts = (field.text for field in list_text_fields(instrument))
    tags = [tag for text in texts if isinstance(text, dict) for tag in text]
    source = get_source_language(instrument)
    return list(dict.fromkeys([source, *tags])) if tags else [UNSPECIFIED_LANGUAGE]


def build_text_controls(
    languages: Sequence[str], name: str, label: str, hint: str = "", rows: int = 1
) -> Iterator[Control]:
    for language in languages:
        suffix = "" if language == UNSPECIFIED_LANGUAGE else f" ({language})"
        yield Control(f"{name}.{language}", label + suffix, hint, rows=rows)


def to_translations(languages: Sequence[str], text: Text | None) -> dict[str, str]:
    return {languages[0]: text} if isinstance(text, str) else text or {}


def unwrap_untranslated_text(values: JsonObject, name: str) -> None:
    """Replace `values[name]` with a plain string if its language is unspecified."""
    if UNSPECIFIED_LANGUAGE in values.get(name, {}):
        values[name] = values[name][UNSPECIFIED_LANGUAGE]


def format_lines(texts: Mapping[float, str]) -> str:
    lines = (f"{cell_to_text(key)} = {' '.join(text.split())}" for key, text in texts.items())
    return "\n".join(lines)


def format_translated_lines(languages: Sequence[str], texts: Mapping[float, Text]) -> JsonObject:
    """Return the lines of each language."""
    translations = {key: to_translations(languages, text) for key, text in texts.items()}
    return {
        language: format_lines({key: each.get(language, "") for key, each in translations.items()})
        for language in languages
    }


def parse_lines(
    form: Form, name: str, line_format: LineFormat, known_keys: Collection[float] | None = None
) -> dict[float, str]:
    """Parse the control `name` as `number = text` lines, limited to any `known_keys`."""
    texts: dict[float, str] = {}
    for line in filter(None, map(str.strip, form.get_text(name).splitlines())):
        match = line_format.pattern.fullmatch(line)
        if match is None:
            message = f'Write "{line[:40]}" as {line_format.description}, then =, then the rest.'
            raise build_field_error({name: message})
        if (key := parse_number(match[1])) in texts:
            raise build_field_error({name: f"The value {match[1]} is here twice."})
        texts[key] = match[2]
    if known_keys is not None:
        require_known_keys(name, texts, known_keys, line_format)
    return texts


def parse_translated_lines(
    form: Form, languages: Sequence[str], name: str, line_format: LineFormat
) -> dict[float, Text]:
    """Parse the lines of every language. The first language's control defines the numbers."""
    primary_name = f"{name}.{languages[0]}"
    keys = list(parse_lines(form, primary_name, line_format))
    lines = {tag: parse_lines(form, f"{name}.{tag}", line_format, keys) for tag in languages}
    texts: dict[float, Text] = {}
    for key in keys:
        if not (translations := {tag: each[key] for tag, each in lines.items() if each.get(key)}):
            raise build_field_error({primary_name: f"The value {key} has no words."})
        texts[key] = translations.get(UNSPECIFIED_LANGUAGE, translations)
    return texts


def require_known_keys(
    name: str, keys: Collection[float], known_keys: Collection[float], line_format: LineFormat
) -> None:
    if unknown_keys := set(keys).difference(known_keys):
        raise build_field_error({name: line_format.unknown_message.format(min(unknown_keys))})
