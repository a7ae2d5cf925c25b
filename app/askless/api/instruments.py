"""The REST routes of instruments and their importers."""

from typing import Annotated

from fastapi import Form, Query, UploadFile
from fastapi.responses import JSONResponse

from askless.core.fields import Line
from askless.database.errors import NameConflictError
from askless.database.paging import Page
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.declarations import declare_errors
from askless.http.path_parameters import InstrumentId
from askless.http.routing import Admin, Staff, create_api_router
from askless.http.uploads import MAX_UPLOAD_BYTES, save_upload
from askless.instruments import from_files, service
from askless.instruments.errors import (
    IMPORT_CODES,
    REDCAP_CODES,
    InstrumentExistsError,
    InstrumentNotFoundError,
)
from askless.instruments.schemas import ImportedInstrument, InstrumentFilter
from askless.jobs.errors import ResourceLimitError
from askless.screeners.service import get_visible_instrument
from askless.tabular.errors import FILE_CODES
from askless_engines.data.instrument import Instrument, Name

router = create_api_router("/v1/instruments", "Instruments")


@router.post("", status_code=201, max_body_size=MAX_DOCUMENT_BYTES)
@declare_errors(InstrumentNotFoundError, InstrumentExistsError, NameConflictError)
async def create_instrument(context: Admin, instrument: Instrument) -> Instrument:
    return await context.write(service.create_instrument, instrument)


@router.get("")
async def list_instruments(
    context: Admin, filters: Annotated[InstrumentFilter, Query()]
) -> Page[Instrument]:
    return await context.read(service.list_instruments, filters)


@router.get("/{instrument_id}")
async def get_instrument(
    context: Staff, instrument_id: InstrumentId, include_translations: bool = False
) -> Instrument:
    """Return an instrument as it was created or, with `include_translations`, with those uploaded.

    A clinic's key finds only the instruments of screeners.
    """
    return await context.read(
        get_visible_instrument, instrument_id, include_translations=include_translations
    )


@router.post("/{instrument_id}/archive", status_code=204)
async def archive_instrument(context: Admin, instrument_id: InstrumentId) -> None:
    """Hide an instrument, and reject its new datasets and calibrations. Screeners keep running."""
    await context.write(service.archive_instrument, instrument_id)


@router.post("/{instrument_id}/restore", status_code=204)
async def restore_instrument(context: Admin, instrument_id: InstrumentId) -> None:
    await context.write(service.restore_instrument, instrument_id)


@router.post("/redcap", response_model=Instrument, max_body_size=MAX_UPLOAD_BYTES)
@declare_errors(REDCAP_CODES, IMPORT_CODES, FILE_CODES, ResourceLimitError)
async def read_redcap_instrument(
    context: Admin,
    file: UploadFile,
    form: Annotated[Line | None, Form()] = None,
    instrument_id: Annotated[Name | None, Form(alias="id")] = None,
) -> JSONResponse:
    """Read one form of a REDCap data dictionary, with `warnings`. Nothing is stored."""
    async with save_upload(file) as dictionary:
        imported = await context.compute(
            from_files.read_redcap_form, dictionary, form, instrument_id
        )
    return _build_import_response(imported)


@router.post("/draft", response_model=Instrument, max_body_size=MAX_UPLOAD_BYTES)
@declare_errors(IMPORT_CODES, FILE_CODES, ResourceLimitError)
async def draft_instrument(
    context: Admin, file: UploadFile, instrument_id: Annotated[Name, Form(alias="id")] = "draft"
) -> JSONResponse:
    """Draft an instrument from a response file, with `warnings`. Nothing is stored."""
    async with save_upload(file) as responses:
        imported = await context.compute(from_files.read_draft, responses, instrument_id)
    return _build_import_response(imported)


def _build_import_response(imported: ImportedInstrument) -> JSONResponse:
    document = imported.instrument.model_dump(mode="json")
    return JSONResponse(document | {"warnings": imported.warnings})
