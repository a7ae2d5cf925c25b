"""Pages that list, show, edit and archive instruments."""

from typing import Annotated

from fastapi import Query, Request, Response

from askless.context import Context
from askless.database.errors import NameConflictError
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.downloads import build_download_headers
from askless.instruments import service
from askless.instruments.errors import InstrumentExistsError, ScoringChangedError
from askless.instruments.schemas import InstrumentFilter
from askless.instruments.self_harm import find_unalerted_self_harm_items
from askless.instruments.translations.service import get_translated_instrument
from askless.web.forms.choices import list_all_screeners
from askless.web.forms.form import build_field_error, parse_form
from askless.web.forms.instrument import InstrumentForm
from askless.web.forms.instrument_actions import apply_action, build_next_version
from askless.web.forms.instrument_preview import Preview, build_preview
from askless.web.forms.instrument_text import list_languages
from askless.web.rendering import redirect_to, render_page, render_page_in_thread
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Instrument, Name
from askless_engines.data.projection import ScoreProjection

router = create_page_router("/instruments")

# The service's messages name API fields, so the editor shows its own.
_FIELD_ERROR_BY_CODE = {
    InstrumentExistsError.code: {"id": "Another instrument has this name. Choose a new one."},
    NameConflictError.code: {
        "id": "Another instrument has this name in other letter case. Choose a new one."
    },
}


@router.get("")
async def show_instruments(
    request: Request, context: AdminPage, filters: Annotated[InstrumentFilter, Query()]
) -> Response:
    page = await context.read(service.list_instruments, filters)
    return render_page(request, "console/instruments.html", page=page, is_archive=filters.archived)


@router.get("/new/blank")
async def show_blank_editor(request: Request, _context: AdminPage) -> Response:
    return await render_editor(request, InstrumentForm.create_blank(), expanded_id="item-0")


@router.post("", max_body_size=MAX_DOCUMENT_BYTES)
async def save_instrument(request: Request, context: AdminPage) -> Response:
    form = InstrumentForm(await parse_form(request))
    with form.capture_errors():
        if (action := form.get_text("action")) == "preview":
            return await render_editor(request, form, preview=build_preview(form))
        if action:
            return await render_editor(request, *apply_action(form, action))
        instrument = form.build_instrument()
        await _create_instrument(context, instrument)
        return redirect_to(
            request, f"/admin/instruments/{instrument.id}", "The instrument is saved."
        )
    return await render_editor(request, form)


@router.get("/{instrument_id}")
async def show_instrument(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    instrument = await context.read(get_translated_instrument, instrument_id)
    screeners = await context.read(list_all_screeners)
    return render_page(
        request,
        "console/instrument.html",
        instrument=instrument,
        is_archived=await context.read(service.is_instrument_archived, instrument_id),
        screeners=[screener for screener in screeners if screener.instrument == instrument_id],
        score_ranges=[
            (score, ScoreProjection(instrument, score.id).score_range)
            for score in instrument.resolved_scores
            if score.items
        ],
        languages=list_languages(instrument),
        unalerted_item_ids=find_unalerted_self_harm_items(instrument),
    )


@router.get("/{instrument_id}/edit")
async def edit_instrument(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    instrument = await context.read(get_translated_instrument, instrument_id)
    return await render_editor(
        request, InstrumentForm.from_instrument(build_next_version(instrument))
    )


@router.post("/{instrument_id}/archive")
async def archive_instrument(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    await context.write(service.archive_instrument, instrument_id)
    return redirect_to(request, f"/admin/instruments/{instrument_id}")


@router.post("/{instrument_id}/restore")
async def restore_instrument(request: Request, context: AdminPage, instrument_id: Name) -> Response:
    await context.write(service.restore_instrument, instrument_id)
    # On the instrument's own page, a flash message would discard the editor's unsaved draft.
    return redirect_to(request, "/admin/instruments", f"{instrument_id} is restored.")


@router.get("/{instrument_id}/export")
async def download_instrument(context: AdminPage, instrument_id: Name) -> Response:
    instrument = await context.read(get_translated_instrument, instrument_id)
    document = instrument.model_dump_json(indent=2, exclude_defaults=True)
    return Response(
        document,
        headers=build_download_headers(f"{instrument_id}.json"),
        media_type="application/json",
    )


async def _create_instrument(context: Context, instrument: Instrument) -> None:
    try:
        await context.write(service.create_edited_instrument, instrument)
    except ScoringChangedError as error:
        message = "The score is no longer the original's. Clear this code."
        raise build_field_error({error.extras["field"]: message}) from error
    except (InstrumentExistsError, NameConflictError) as error:
        raise build_field_error(_FIELD_ERROR_BY_CODE[error.code]) from error


async def render_editor(
    request: Request,
    form: InstrumentForm,
    expanded_id: str | None = None,
    preview: Preview | None = None,
) -> Response:
    return await render_page_in_thread(
        request,
        "console/instrument_editor.html",
        form.status,
        form=form,
        expanded_id=expanded_id,
        preview=preview,
    )
