"""Read a Questionnaire's texts with their translations."""

from collections.abc import Iterable, Sequence

from askless.fhir.importing.definitions import Designation, Element, Questionnaire
from askless.fhir.terminology import TRANSLATION
from askless.languages.tags import get_base_tag, normalize_tag
from askless_engines.data.instrument import Text

_DEFAULT_LANGUAGE = "en"

Translations = dict[str, str]  # by language tag, with the form's own language first


def read_text(
    form: Questionnaire,
    text: str | None,
    element: Element | None = None,
    designations: Iterable[Designation] = (),
) -> Translations:
    """Return `text` and the translations in its `element`, or nothing if `text` is empty."""
    if not text:
        return {}
    pairs = [(each.language, each.value) for each in designations]
    for extension in element.find_extensions(TRANSLATION) if element else ():
        parts = {
            part.url: part.value_code or part.value_string or part.value_markdown
            for part in extension.extension
        }
        pairs.append((parts.get("lang"), parts.get("content")))
    translations = {_normalize_tag(form.language or _DEFAULT_LANGUAGE): text}
    for tag, content in pairs:
        if tag and content:
            translations.setdefault(_normalize_tag(tag), content)
    return translations


def join_texts(texts: Sequence[Translations]) -> Translations:
    """Join `texts` in each language that all of them have, so that no text mixes languages."""
    tags = [tag for tag in texts[0] if all(tag in each for each in texts)] if texts else []
    return {tag: " ".join(each[tag] for each in texts) for tag in tags}


def to_text(translations: Translations) -> Text | None:
    """Return an instrument's text, which is a plain string if it is only in English."""
    if translations.keys() <= {_DEFAULT_LANGUAGE}:
        return translations.get(_DEFAULT_LANGUAGE)
    return translations


def _normalize_tag(tag: str) -> str:
    """Return `tag` in conventional case. Every variant of English is `en`, the fallback."""
    tag = normalize_tag(tag.strip().replace("_", "-"))
    return _DEFAULT_LANGUAGE if get_base_tag(tag) == _DEFAULT_LANGUAGE else tag
