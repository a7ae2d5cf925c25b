"""Download and upload of a translation sheet. Both run outside the serving process."""

from askless.audit.service import record_audit_entry
from askless.core.caller import Caller
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.instruments.service import get_instrument
from askless.instruments.translations.service import (
    list_current_translations,
    load_translation,
    save_translation,
)
from askless.instruments.translations.sheets import (
    PHRASE_PREFIX,
    Sheet,
    SheetFormat,
    build_sheet,
    write_sheet,
)
from askless.instruments.translations.texts import list_tags
from askless.languages.service import get_translator, save_phrases
from askless.languages.tags import normalize_tag
from askless.tabular.saved_file import SavedFile


def export_sheet(
    database: Database, caller: Caller, instrument_id: str, language: str, sheet_format: SheetFormat
) -> bytes:
    with database.begin_read(caller) as tx:
        sheet = _load_sheet(tx, instrument_id, language)
    return write_sheet(sheet, sheet_format)


def import_sheet(
    database: Database, caller: Caller, instrument_id: str, language: str | None, file: SavedFile
) -> str:
    """Validate a filled sheet, and store its instrument texts and phrases in one transaction.

    Returns its language. If `language` is None, the header of the sheet names it.
    """
    # Imported here, so that the serving process does not load the file readers.
    from askless.instruments.translations.reading import read_filled_sheet, validate_sheet

    filled = read_filled_sheet(file, language and normalize_tag(language))
    with database.begin_read(caller) as tx:
        sheet = _load_sheet(tx, instrument_id, filled.language)
        own_tags = list_tags(get_instrument(tx, instrument_id))
    texts = validate_sheet(filled.rows, sheet)
    phrase_keys = [row.key for row in sheet.rows if row.is_phrase]
    phrases = {key.removeprefix(PHRASE_PREFIX): texts.pop(key) for key in phrase_keys}
    with database.begin_write(caller) as tx:
        if texts:
            save_translation(tx, instrument_id, sheet.language, texts, own_tags)
        if phrases:
            save_phrases(tx, sheet.language, phrases)
        record_audit_entry(tx, "instrument.translate", instrument_id, language=sheet.language)
    return sheet.language


def _load_sheet(tx: Transaction, instrument_id: str, language: str) -> Sheet:
    instrument, language = get_instrument(tx, instrument_id), normalize_tag(language)
    upload = list_current_translations(tx, instrument_id).get(language)
    uploaded_texts = load_translation(tx, upload.id)[language] if upload else {}
    return build_sheet(instrument, uploaded_texts, get_translator(tx, language))
