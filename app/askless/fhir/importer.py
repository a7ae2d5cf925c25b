"""The entry point of the Questionnaire importer, to be run in a child process.

It imports lazily, so that the serving process can reference it without loading the parsers.
"""

from askless.fhir.terminology import Json
from askless.instruments.schemas import ImportedInstrument
from askless_engines.data.instrument import Instrument


def import_questionnaire(resource: Json, instrument_id: str | None) -> ImportedInstrument:
    from askless.fhir.importing.questionnaire import convert_questionnaire

    return convert_questionnaire(resource, instrument_id)


def summarize_import(instrument: Instrument) -> str:
    return (
        f"Stored as the instrument {instrument.id!r}. Items: {len(instrument.items)}. "
        f"Items that raise an alert: {', '.join(instrument.alerting_item_ids) or 'none'}."
    )
