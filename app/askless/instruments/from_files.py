"""Entry points of the file importers, to be run in a child process.

They import lazily, so that the serving process can reference them without loading the readers.
"""

from askless.instruments.schemas import ImportedInstrument
from askless.tabular.saved_file import SavedFile
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument


def read_redcap_form(
    file: SavedFile, form_name: str | None, instrument_id: str | None
) -> ImportedInstrument:
    from askless.instruments.importing.redcap import import_redcap_form

    return import_redcap_form(file.path, file.name, form_name, instrument_id)


def read_draft(file: SavedFile, instrument_id: str) -> ImportedInstrument:
    from askless.instruments.importing.drafting import draft_instrument

    return draft_instrument(file.path, file.name, instrument_id)


def read_exported_instrument(document: dict[str, object]) -> ImportedInstrument:
    from askless.instruments.importing.alerts import mark_self_harm_items

    try:
        instrument = Instrument.model_validate(document)
    except ValueError as error:
        detail = "This file is not an instrument that Askless exported. Check its kind."
        raise InputError("invalid_instrument", detail) from error
    return mark_self_harm_items(instrument)
