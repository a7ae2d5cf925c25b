"""Matching of BCP 47 language tags, and their names and text direction from CLDR."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from babel import Locale, UnknownLocaleError


def get_base_tag(tag: str) -> str:
    return tag.partition("-")[0]


def normalize_tag(tag: str) -> str:
    """Return `tag` in its conventional letter case, such as `zh-Hant-TW`."""
    base, *subtags = tag.lower().split("-")
    cased = ({2: each.upper(), 4: each.title()}.get(len(each), each) for each in subtags)
    return "-".join([base, *cased])


def match_language(requested: str, available: Collection[str]) -> str | None:
    """Return the closest tag in `available`: `es` serves `es-MX`, and `pt-BR` serves `pt`."""
    tags = {tag.lower(): tag for tag in available}
    prefix = requested.lower()
    while prefix:
        if prefix in tags:
            return tags[prefix]
        prefix = prefix.rpartition("-")[0]
    variants = (tag for key, tag in tags.items() if key.startswith(f"{requested.lower()}-"))
    return next(variants, None)


def select_help_language(requested: str, shown: str) -> str:
    """Return the language of crisis help: the requested one, even if the questions lack it."""
    return shown if f"{shown}-".lower().startswith(f"{requested}-".lower()) else requested


def get_native_name(tag: str) -> str:
    """Return the language's name in that language, or `tag` if CLDR has none."""
    locale = _find_locale(tag)
    name = locale and locale.get_display_name()
    return name[0].title() + name[1:] if name else tag


def format_language(tag: str) -> str:
    """Return the language's name for staff: in English, then in that language."""
    locale = _find_locale(tag)
    english_name = locale.get_display_name("en") if locale else Locale("en").languages.get(tag)
    if locale is None or locale.language == "en":
        return english_name or tag
    return f"{english_name} · {get_native_name(tag)}"


def get_text_direction(tag: str) -> Literal["ltr", "rtl"]:
    locale = _find_locale(tag) or _find_locale(get_base_tag(tag))
    return "rtl" if locale and locale.text_direction == "rtl" else "ltr"


@lru_cache(256)
def _find_locale(tag: str) -> Locale | None:
    with suppress(UnknownLocaleError, ValueError):
        return Locale.parse(tag, sep="-")
    return None
