"""The REST routes of an instrument's translations."""

from typing import Annotated

from fastapi import Query, Response, UploadFile

from askless.http.declarations import declare_errors, describe_text_response
from askless.http.downloads import CsvResponse, build_sheet_response
from askless.http.path_parameters import InstrumentId, LanguageTag
from askless.http.routing import Admin, create_api_router
from askless.http.uploads import save_upload
from askless.instruments.errors import (
    SHEET_CODES,
    NothingToTranslateError,
    TooManyLanguagesError,
    TranslationNotFoundError,
)
from askless.instruments.schemas import InstrumentLanguage
from askless.instruments.translations import service
from askless.instruments.translations.sheets import MAX_SHEET_UPLOAD_BYTES, SheetFormat
from askless.instruments.translations.transfer import import_sheet
from askless.jobs.errors import ResourceLimitError
from askless.tabular.errors import FILE_CODES

router = create_api_router("/v1/instruments/{instrument_id}/translations", "Instruments")


@router.get("")
async def list_translations(
    context: Admin, instrument_id: InstrumentId
) -> list[InstrumentLanguage]:
    """List the languages in which the whole instrument exists, its source language first."""
    return await context.read(service.list_instrument_languages, instrument_id)


@router.get(
    "/{language}",
    response_class=CsvResponse,
    responses=describe_text_response(
        "text/csv", "key,source,translation (fr),note\r\npage:next,Next,,\r\n"
    ),
)
@declare_errors(NothingToTranslateError, ResourceLimitError)
async def download_translation(
    context: Admin,
    instrument_id: InstrumentId,
    language: LanguageTag,
    sheet_format: Annotated[SheetFormat, Query(alias="format")] = "csv",
) -> Response:
    """Return the sheet for a language, filled in with the translations that exist."""
    return await build_sheet_response(context, instrument_id, language, sheet_format)


@router.put("/{language}", max_body_size=MAX_SHEET_UPLOAD_BYTES)
@declare_errors(
    SHEET_CODES, FILE_CODES, NothingToTranslateError, TooManyLanguagesError, ResourceLimitError
)
async def upload_translation(
    context: Admin, instrument_id: InstrumentId, language: LanguageTag, file: UploadFile
) -> list[InstrumentLanguage]:
    """Store a filled sheet. New sessions of every screener of the instrument can use it."""
    async with save_upload(file) as sheet:
        await context.offload(import_sheet, instrument_id, language, sheet)
    return await context.read(service.list_instrument_languages, instrument_id)


@router.delete("/{language}", status_code=204)
@declare_errors(TranslationNotFoundError)
async def withdraw_translation(
    context: Admin, instrument_id: InstrumentId, language: LanguageTag
) -> None:
    """Stop offering an uploaded translation. Sessions that have started keep it."""
    await context.write(service.withdraw_translation, instrument_id, language)
