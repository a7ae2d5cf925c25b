"""An instrument's texts by key, the languages that they cover, and merging of translations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from askless.languages.tags import get_base_tag
from askless.tabular.text import has_letters
from askless_engines.data.instrument import Instrument, Text

JsonObject = dict[str, Any]
Texts = Mapping[str, str]  # one language's texts, by key


@dataclass(frozen=True, slots=True)
class TextField:
    """A field of an instrument's JSON document that holds text."""

    key: str  # stored in translations, so its format must not change
    parent: JsonObject
    name: str
    is_asked: bool = False  # a patient reads it in order to answer
    default_key: str | None = None  # the same option in the first item that has these labels

    @property
    def text(self) -> Text:
        text: Text = self.parent[self.name]
        return text

    @property
    def is_required(self) -> bool:
        """Whether a language must have this text. Text without letters suits every language."""
        texts = [self.text] if isinstance(self.text, str) else self.text.values()
        return self.is_asked and any(map(has_letters, texts))

    def get_translations(self, source_language: str) -> dict[str, str]:
        return {source_language: self.text} if isinstance(self.text, str) else self.text

    def find_translation(self, language: str, source_language: str) -> str | None:
        translations = self.get_translations(source_language)
        return translations.get(language) or translations.get(get_base_tag(language))


def list_text_fields(instrument: Instrument) -> list[TextField]:
    return _list_fields(instrument.model_dump(mode="json"))


def get_source_language(instrument: Instrument) -> str:
    """Return the language of text that names none, which is also every session's fallback.

    It is the language that the most questions have, and English in a tie or if they name none.
    """
    tags = [
        tag
        for item in instrument.items
        for tag in (["en"] if isinstance(item.text, str) else item.text)
    ]
    return max(dict.fromkeys(tags), key=lambda tag: (tags.count(tag), tag == "en"))


def list_tags(instrument: Instrument) -> set[str]:
    """Return every language that any text of `instrument` has."""
    source = get_source_language(instrument)
    return {tag for field in list_text_fields(instrument) for tag in field.get_translations(source)}


def list_complete_languages(instrument: Instrument) -> list[str]:
    """Return the source language, then each other one that has every required text."""
    source = get_source_language(instrument)
    fields = [field for field in list_text_fields(instrument) if field.is_required]
    candidates = {tag for field in fields for tag in field.get_translations(source)} - {source}
    complete = (
        tag for tag in candidates if all(field.find_translation(tag, source) for field in fields)
    )
    return [source, *sorted(complete)]


def merge_translations(instrument: Instrument, translations: Mapping[str, Texts]) -> Instrument:
    """Return a copy of `instrument` that also has `translations`, which are keyed by language."""
    if not translations:
        return instrument
    document, source = instrument.model_dump(mode="json"), get_source_language(instrument)
    for field in _list_fields(document):
        added = {tag: texts[field.key] for tag, texts in translations.items() if field.key in texts}
        if added:
            field.parent[field.name] = field.get_translations(source) | added
    return Instrument.model_validate(document)


def _list_fields(document: JsonObject) -> list[TextField]:
    return [field for field in _iter_fields(document) if field.parent.get(field.name)]


def _iter_fields(document: JsonObject) -> Iterator[TextField]:
    yield TextField("title", document, "title")
    yield TextField("instructions", document, "instructions", is_asked=True)
    first_ids: dict[str, str] = {}  # by option list
    for item in document["items"]:
        yield TextField(f"item:{item['id']}", item, "text", is_asked=True)
        option_list = repr([(option["value"], option["label"]) for option in item["options"]])
        first_id = first_ids.setdefault(option_list, item["id"])
        for option in item["options"]:
            key, first_key = (f"option:{each}:{option['value']}" for each in (item["id"], first_id))
            default_key = None if key == first_key else first_key
            yield TextField(key, option, "label", is_asked=True, default_key=default_key)
    yield TextField("notice", document, "notice")
    for score in document.get("scores", ()):
        yield TextField(f"score:{score['id']}", score, "title")
        for band in score["bands"]:
            yield TextField(f"band:{score['id']}:{band['min']:g}", band, "label")
