"""The phrases of one language, for a page or a message."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from askless.languages.phrases import BUILTIN_LANGUAGES, PHRASES, PLACEHOLDER
from askless.languages.tags import get_base_tag, get_text_direction

# For a language that has questions but no phrases, so that no button is in another language.
_SYMBOLS = {
    "part": "{part} / {part_count}",
    "progress": "{number} / {max_count}",
    "instructions": "",
    "decline": "\N{BLACK RIGHT-POINTING DOUBLE TRIANGLE WITH VERTICAL BAR}",
    "pause": "\N{LOCK}",
    "about": "\N{CIRCLED LATIN SMALL LETTER I}",
    "finish": "\N{CHECK MARK}",
}
_ARROWS = {
    "ltr": {"next": "→", "continue": "→", "back": "←"},
    "rtl": {"next": "←", "continue": "←", "back": "→"},
}


@dataclass(frozen=True, slots=True)
class Translator:
    language: str
    uploaded_phrases: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_phrases(self) -> bool:
        return bool(self.uploaded_phrases) or get_base_tag(self.language) in BUILTIN_LANGUAGES

    @property
    def phrase_language(self) -> str:
        """The language of the sentences that `translate` returns."""
        return self.language if self.has_phrases else "en"

    @property
    def direction(self) -> str:
        return get_text_direction(self.language)

    def find_phrase(self, key: str) -> str | None:
        """Return the uploaded or else the built-in phrase `key`, with its placeholders."""
        return self.uploaded_phrases.get(key) or PHRASES[key].get(get_base_tag(self.language))

    def translate(self, key: str, **parameters: object) -> str:
        """Return the phrase `key` with `parameters` inserted, or else a symbol or English."""
        phrase = self.find_phrase(key)
        if phrase is None:
            phrase = (_SYMBOLS | _ARROWS[self.direction]).get(key, PHRASES[key]["en"])
        # Not `str.format`, which would interpret other braces in an uploaded phrase.
        return PLACEHOLDER.sub(lambda match: str(parameters[match[1]]), phrase)
