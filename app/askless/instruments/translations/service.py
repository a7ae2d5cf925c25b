"""Uploaded translations. An upload adds a row, so a session keeps the wording that it showed."""

from sqlalchemy import bindparam, select

from askless.audit.service import record_audit_entry
from askless.core.clock import generate_id, get_current_time
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.instruments.errors import TooManyLanguagesError, TranslationNotFoundError
from askless.instruments.schemas import InstrumentLanguage
from askless.instruments.service import get_instrument
from askless.instruments.translations.tables import translations
from askless.instruments.translations.texts import (
    Texts,
    list_complete_languages,
    merge_translations,
)
from askless.languages.phrases import PHRASES
from askless.languages.service import get_translator
from askless.languages.tags import format_language, normalize_tag
from askless_engines.data.instrument import Instrument

MAX_LANGUAGE_COUNT = 50  # that of `Text`

_IS_CURRENT = translations.c.withdrawn_at.is_(None)
_SELECT_CURRENT = (
    select(*translations.c["id", "language", "created_at"])
    .where(translations.c.instrument_id == bindparam("instrument_id"), _IS_CURRENT)
    .order_by(translations.c.language)
)


def list_current_translations(tx: Transaction, instrument_id: str) -> dict[str, AnyRow]:
    """Map each uploaded language to the `id` and `created_at` of its current translation."""
    rows = tx.execute(_SELECT_CURRENT, {"instrument_id": instrument_id})
    return {row.language: row for row in rows}


def load_translation(tx: Transaction, translation_id: str) -> dict[str, Texts]:
    """Return a translation, even a withdrawn one, in the form that `merge_translations` takes."""
    row = tx.execute(select(translations).filter_by(id=translation_id)).one()
    return {row.language: row.texts}


def get_translated_instrument(tx: Transaction, instrument_id: str) -> Instrument:
    """Return an instrument with all its current translations."""
    query = select(translations).filter_by(instrument_id=instrument_id).where(_IS_CURRENT)
    uploaded = {row.language: row.texts for row in tx.execute(query.order_by("language"))}
    return merge_translations(get_instrument(tx, instrument_id), uploaded)


def list_instrument_languages(tx: Transaction, instrument_id: str) -> list[InstrumentLanguage]:
    """List the languages in which the whole instrument exists, its source language first."""
    own_languages = list_complete_languages(get_instrument(tx, instrument_id))
    uploads = list_current_translations(tx, instrument_id)
    languages = []
    for tag in dict.fromkeys([*own_languages, *uploads]):
        phrases = map(get_translator(tx, tag).find_phrase, PHRASES)
        languages.append(
            InstrumentLanguage(
                language=tag,
                name=format_language(tag),
                uploaded_at=uploads[tag].created_at if tag in uploads else None,
                missing_phrase_count=list(phrases).count(None),
            )
        )
    return languages


def save_translation(
    tx: Transaction, instrument_id: str, language: str, texts: Texts, own_tags: set[str]
) -> None:
    """Make `texts` the current translation. `own_tags` are those in the instrument itself."""
    tx.acquire_advisory_lock(f"translations {instrument_id}")
    tags = {language, *own_tags, *list_current_translations(tx, instrument_id)}
    if len(tags) > MAX_LANGUAGE_COUNT:
        raise TooManyLanguagesError(
            f"Instrument {instrument_id!r} has {MAX_LANGUAGE_COUNT} languages, which is the limit."
        )
    _withdraw_current(tx, instrument_id, language)
    tx.insert(
        translations,
        id=generate_id(),
        instrument_id=instrument_id,
        language=language,
        texts=texts,
        created_at=get_current_time(),
    )


def withdraw_translation(tx: Transaction, instrument_id: str, language: str) -> None:
    """Stop offering an uploaded translation. Sessions that have started keep it."""
    get_instrument(tx, instrument_id)
    language = normalize_tag(language)
    if not _withdraw_current(tx, instrument_id, language):
        raise TranslationNotFoundError(language)
    record_audit_entry(tx, "instrument.withdraw_translation", instrument_id, language=language)


def _withdraw_current(tx: Transaction, instrument_id: str, language: str) -> bool:
    update = translations.update().filter_by(instrument_id=instrument_id, language=language)
    withdrawal = update.where(_IS_CURRENT).values(withdrawn_at=get_current_time())
    return tx.execute(withdrawal).rowcount > 0
