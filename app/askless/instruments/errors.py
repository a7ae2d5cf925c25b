"""The errors of instruments."""

from askless.core.errors import NotFoundError, ServiceError


class InstrumentNotFoundError(NotFoundError):
    """There is no such instrument."""

    code = "instrument_not_found"


class InstrumentExistsError(ServiceError):
    """A different instrument has this id."""

    status = 409
    code = "instrument_exists"


class InstrumentArchivedError(ServiceError):
    """The instrument is archived, so it takes no new dataset or calibration."""

    status = 409
    code = "instrument_archived"


class ScoringChangedError(ServiceError):
    """An edit changes how a score is computed, but keeps its LOINC code."""

    status = 422
    code = "scoring_changed"


class TranslationNotFoundError(NotFoundError):
    """The instrument has no uploaded translation into this language."""

    code = "translation_not_found"


class NothingToTranslateError(ServiceError):
    """The instrument and the pages are written in this language."""

    status = 422
    code = "nothing_to_translate"


class TooManyLanguagesError(ServiceError):
    """The instrument has the maximum number of languages."""

    status = 409
    code = "too_many_languages"


# The codes of the `FileImportError`s that the importers raise, for the OpenAPI document.
IMPORT_CODES = {
    "no_items": "The file has nothing that can become an item.",
    "invalid_instrument": "The items do not make a valid instrument.",
}
REDCAP_CODES = {
    "not_a_dictionary": "The file is not a REDCap data dictionary.",
    "unknown_form": "`form` is needed, or is not one of the listed `forms`.",
}
SHEET_CODES = {
    "not_a_translation_sheet": "The file lacks the columns of a translation sheet.",
    "sheet_mismatch": "The sheet is for another instrument or language, or its rows were changed.",
    "incomplete_translation": "A required row has no translation.",
    "invalid_translation": "A translation is too long, damaged, or has other placeholders.",
    "ragged_rows": "A row has more cells than the header.",
}
