"""A calibration's instrument in one language, with the uploaded translation if there is one."""

from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache, cached

from askless.calibrations.loaded import LoadedCalibration
from askless.database.transaction import Transaction
from askless.instruments.translations.service import list_current_translations, load_translation
from askless.instruments.translations.texts import list_complete_languages, merge_translations
from askless.languages.tags import match_language
from askless_engines.data.instrument import Instrument, Item, Text, localize_text, select_language


@dataclass(frozen=True, slots=True)
class Wording:
    calibration_id: str
    language: str
    translation_id: str | None
    source_language: str
    instrument: Instrument
    items: dict[str, Item]

    @property
    def key(self) -> tuple[str, str, str | None]:
        """What identifies this wording in a cache."""
        return self.calibration_id, self.language, self.translation_id

    def localize(self, text: Text) -> str:
        return localize_text(text, self.language)

    def get_text_language(self, text: Text) -> str:
        """Return the language of `localize(text)`. An optional text may have no translation."""
        return select_language(text, self.language) or self.source_language


def list_languages(tx: Transaction, calibration: LoadedCalibration) -> list[str]:
    """List the languages in which the whole instrument exists, its source language first."""
    uploads = list_current_translations(tx, calibration.instrument.id)
    return list(dict.fromkeys([*_list_own_languages(calibration), *uploads]))


def select_wording(tx: Transaction, calibration: LoadedCalibration, requested: str) -> Wording:
    """Return the current wording in the language closest to `requested`."""
    own_languages = _list_own_languages(calibration)
    if requested == own_languages[0]:  # the source language has no upload, so skip the query
        return get_wording(tx, calibration, requested, None)
    uploads = list_current_translations(tx, calibration.instrument.id)
    language = choose_language(requested, [*own_languages, *uploads])
    return get_wording(
        tx, calibration, language, uploads[language].id if language in uploads else None
    )


def choose_language(requested: str, available: list[str]) -> str:
    """Return the closest of `available` to `requested`, else English, else the first."""
    return match_language(requested, available) or match_language("en", available) or available[0]


# Neither a calibration nor a translation ever changes, so no replica's copy can go stale.
@cached(
    LRUCache[tuple[object, ...], Wording](128),
    key=lambda _tx, calibration, *rest: (calibration.id, *rest),
    lock=Lock(),
)
def get_wording(
    tx: Transaction, calibration: LoadedCalibration, language: str, translation_id: str | None, /
) -> Wording:
    """Return the wording of an uploaded translation or, without one, the instrument's own."""
    own_languages = _list_own_languages(calibration)
    uploaded = load_translation(tx, translation_id) if translation_id else {}
    instrument = merge_translations(calibration.instrument, uploaded)
    return Wording(
        calibration_id=calibration.id,
        language=choose_language(language, list(uploaded) or own_languages),
        translation_id=translation_id,
        source_language=own_languages[0],
        instrument=instrument,
        items={item.id: item for item in instrument.items},
    )


@cached(LRUCache[str, list[str]](256), key=lambda calibration: calibration.id, lock=Lock())
def _list_own_languages(calibration: LoadedCalibration) -> list[str]:
    return list_complete_languages(calibration.instrument)
