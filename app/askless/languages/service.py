"""Uploaded phrases. All instruments and sites share those of a language."""

from sqlalchemy import bindparam, select

from askless.database.transaction import Transaction
from askless.languages.tables import page_phrases
from askless.languages.tags import get_base_tag, match_language
from askless.languages.translator import Translator

_SELECT_VARIANTS = select(page_phrases).where(
    page_phrases.c.language.like(bindparam("base_pattern"))
)


def get_translator(tx: Transaction, language: str) -> Translator:
    return Translator(language, get_uploaded_phrases(tx, language))


def get_uploaded_phrases(tx: Transaction, language: str) -> dict[str, str]:
    """Return the phrases of the closest language by key. English is the source, and has none."""
    if (base_tag := get_base_tag(language)) == "en":
        return {}
    rows = tx.execute(_SELECT_VARIANTS, {"base_pattern": f"{base_tag}%"})
    phrases_by_tag: dict[str, dict[str, str]] = {row.language: row.texts for row in rows}
    tag = match_language(language, sorted(phrases_by_tag))
    return phrases_by_tag[tag] if tag else {}


def list_uploaded_translators(tx: Transaction) -> list[Translator]:
    rows = tx.execute(select(page_phrases).order_by(page_phrases.c.language))
    return [Translator(row.language, row.texts) for row in rows]


def save_phrases(tx: Transaction, language: str, phrases: dict[str, str]) -> None:
    if not tx.insert_if_absent(page_phrases, language=language, texts=phrases):
        tx.execute(page_phrases.update().filter_by(language=language).values(texts=phrases))
