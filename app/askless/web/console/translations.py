"""The page that downloads, uploads and withdraws an instrument's translations."""

from fastapi import Request, Response

from askless.context import Context
from askless.http.downloads import build_sheet_response
from askless.http.uploads import save_upload
from askless.instruments.service import get_instrument
from askless.instruments.translations import service
from askless.instruments.translations.sheets import MAX_SHEET_UPLOAD_BYTES
from askless.instruments.translations.transfer import import_sheet
from askless.languages.tags import format_language
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, get_uploaded_file, parse_form, parse_query
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Language, Name

router = create_page_router("/instruments/{instrument_id}/translations")

_CONTROLS = (Control("language", "Language code", "Such as es, ar or pt-BR.", required=True),)


@router.get("")
async def show_translations(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    return await _render_page(request, context, instrument_id, Form(_CONTROLS))


@router.get("/sheet")
async def download_sheet(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    form = Form(_CONTROLS, parse_query(request))
    with form.capture_errors(nothing_to_translate="language"):
        language = form.validate_field("language", Language)
        return await build_sheet_response(context, instrument_id, language, "xlsx")
    return await _render_page(request, context, instrument_id, form)


@router.post("", max_body_size=MAX_SHEET_UPLOAD_BYTES)
async def upload_sheet(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    form = Form(_CONTROLS, await parse_form(request))
    with form.capture_errors():
        async with save_upload(await get_uploaded_file(request)) as file:
            language = await context.offload(import_sheet, instrument_id, None, file)
        flash = f"{format_language(language)} is saved. Check the wording below."
        return redirect_to(
            request, f"/admin/instruments/{instrument_id}?language={language}", flash
        )
    return await _render_page(request, context, instrument_id, form)


@router.post("/{language}/withdraw")
async def withdraw_translation(
    request: Request, context: AdminPage, instrument_id: Name, language: Language
) -> Response:
    await context.write(service.withdraw_translation, instrument_id, language)
    flash = f"{format_language(language)} is withdrawn. Sessions that have started keep it."
    return redirect_to(request, f"/admin/instruments/{instrument_id}/translations", flash)


async def _render_page(
    request: Request, context: Context, instrument_id: str, form: Form
) -> Response:
    return render_form(
        request,
        "console/translations.html",
        form,
        instrument=await context.read(get_instrument, instrument_id),
        languages=await context.read(service.list_instrument_languages, instrument_id),
    )
