"""Screeners: the live calibration, its full-form share, the publication history and retirement."""

from dataclasses import replace

from fastapi import Request, Response

from askless.calibrations.service import get_calibration
from askless.context import Context
from askless.database.paging import Paging
from askless.datasets.service import get_instrument_or_empty
from askless.http.routing import PagingQuery
from askless.instruments.self_harm import find_unalerted_self_harm_items
from askless.monitoring.flags import list_calibration_flags
from askless.screeners import service, upgrades
from askless.screeners.pending import list_unresolved_publications
from askless.screeners.publishing import retire_screener
from askless.screeners.schemas import ScreenerFilter, ScreenerView
from askless.web.forms import choices
from askless.web.forms.form import Form, parse_form
from askless.web.forms.publication import build_share_control
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/screeners")

_SHARE_CONTROL = replace(build_share_control("full_form_share"), required=True)
_HISTORY_LENGTH = 20


@router.get("")
async def show_screeners(request: Request, context: AdminPage, paging: PagingQuery) -> Response:
    filters = ScreenerFilter(**dict(paging), include_retired=True)
    page = await context.read(service.list_screeners, filters)
    return render_page(
        request,
        "console/screeners.html",
        page=page,
        has_upgrade=await context.read(upgrades.is_upgrade_offered, upgrades.UPGRADED_SCREENER),
        pending_publications=await context.read(list_unresolved_publications),
    )


@router.get("/{name}")
async def show_screener(request: Request, context: AdminPage, name: Name) -> Response:
    screener, form = await context.read(service.get_screener, name), Form([_SHARE_CONTROL])
    form.set_values({"full_form_share": screener.full_form_share})
    return await _render_screener(request, context, screener, form)


@router.post("/{name}")
async def set_full_form_share(request: Request, context: AdminPage, name: Name) -> Response:
    form = Form([_SHARE_CONTROL], await parse_form(request))
    with form.capture_errors():
        share = form.parse_values()["full_form_share"]
        await context.write(service.set_full_form_share, name, share)
        flash = "Saved. It applies to new sessions."
        return redirect_to(request, f"/admin/screeners/{name}", flash)
    screener = await context.read(service.get_screener, name)
    return await _render_screener(request, context, screener, form)


@router.post("/{name}/retire")
async def submit_retirement(request: Request, context: AdminPage, name: Name) -> Response:
    await context.write(retire_screener, name)
    return redirect_to(request, f"/admin/screeners/{name}")


@router.post("/{name}/upgrade")
async def prepare_upgrade(request: Request, context: AdminPage, name: Name) -> Response:
    """Open the Publish page for the offered change, which nothing has published yet."""
    if not await context.read(upgrades.is_upgrade_offered, name):
        return redirect_to(request, f"/admin/screeners/{name}")
    calibration = await context.write(upgrades.create_upgraded_calibration, name)
    return redirect_to(request, f"/admin/calibrations/{calibration.id}/publish?screener={name}")


async def _render_screener(
    request: Request, context: Context, screener: ScreenerView, form: Form
) -> Response:
    paging = Paging(limit=_HISTORY_LENGTH)
    history = (await context.read(service.list_publications, screener.name, paging)).items
    calibration_ids = {screener.calibration, *(publication.calibration for publication in history)}
    calibrations = {
        calibration_id: await context.read(get_calibration, calibration_id)
        for calibration_id in calibration_ids
    }
    dataset_ids = [calibration.dataset for calibration in calibrations.values()]
    instrument = await context.read(get_instrument_or_empty, screener.instrument)
    return render_form(
        request,
        "console/screener.html",
        form,
        screener=screener,
        history=history,
        is_upgrade_offered=await context.read(upgrades.is_upgrade_offered, screener.name),
        flags=await context.read(list_calibration_flags, screener.calibration),
        pending_publications=await context.read(list_unresolved_publications),
        calibrations=calibrations,
        dataset_names=await context.read(choices.get_dataset_names, dataset_ids),
        instrument=instrument,
        unalerted_item_ids=find_unalerted_self_harm_items(instrument),
    )
