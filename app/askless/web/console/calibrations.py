"""Pages that request a calibration and show its progress and report."""

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from askless.calibrations import names, service
from askless.calibrations.published.table import ENGINE_NAME, ParameterTable
from askless.calibrations.schemas import CalibrationRename
from askless.database.transaction import Transaction
from askless.datasets.service import get_dataset
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.downloads import (
    build_download_headers,
    build_table_response,
    render_figure_response,
)
from askless.http.path_parameters import FigureName, TableName
from askless.http.routing import PagingQuery
from askless.instruments.service import get_instrument, list_version_ids, reject_archived_instrument
from askless.monitoring.flags import list_calibration_flags
from askless.screeners.pending import find_pending_publication
from askless.web.console import reports
from askless.web.errors import InstrumentRequiredError
from askless.web.forms import choices
from askless.web.forms.calibration import NAME_CONTROL, CalibrationForm
from askless.web.forms.form import Form, FormData, parse_form
from askless.web.forms.published_parameters import PublishedCalibrationForm, parse_parameter_table
from askless.web.rendering import PAGE_HEADERS, redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.config.request import AUTO_ENGINE, CalibrationRequest
from askless_engines.data.instrument import Name
from askless_engines.runtime.targets import get_runtime_strategy

router = create_page_router("/calibrations")


@router.get("")
async def show_calibrations(request: Request, context: AdminPage, paging: PagingQuery) -> Response:
    page = await context.read(service.list_calibrations, paging)
    context.runtime.figure_renderer.start_process()
    dataset_names = await context.read(
        choices.get_dataset_names, [summary.dataset for summary in page.items]
    )
    screeners = await context.read(choices.list_all_screeners)
    return render_page(
        request,
        "console/calibrations.html",
        page=page,
        dataset_names=dataset_names,
        screeners=screeners,
    )


@router.get("/new")
async def show_calibration_form(
    request: Request,
    context: AdminPage,
    dataset: Name | None = None,
    instrument: Name | None = None,
    like: Name | None = None,
) -> Response:
    if not (dataset or instrument):
        datasets = await context.read(choices.list_dataset_choices)
        instruments = await context.read(choices.list_instrument_choices)
        return render_page(
            request, "console/calibration_source.html", datasets=datasets, instruments=instruments
        )
    table = await context.read(_find_parameter_table, like) if like else None
    form = await context.read(_build_form, dataset, instrument, table)
    await context.read(reject_archived_instrument, form.instrument.id)
    await context.read(_prefill_form, form, like)
    return render_form(request, form.template_name, form)


@router.post("/new", max_body_size=MAX_DOCUMENT_BYTES)
async def start_calibration(
    request: Request, context: AdminPage, dataset: Name | None = None, instrument: Name = "none"
) -> Response:
    data = await parse_form(request)
    form = await context.read(_build_form, dataset, instrument, parse_parameter_table(data), data)
    with form.capture_errors(unsupported_target="engine", name_conflict="name"):
        calibration = await context.write(service.create_calibration, form.build_request())
        return redirect_to(request, f"/admin/calibrations/{calibration.id}")
    return render_form(request, form.template_name, form)


@router.get("/{calibration_id}")
async def show_calibration(request: Request, context: AdminPage, calibration_id: Name) -> Response:
    calibration = await context.read(service.get_calibration, calibration_id)
    report = None
    if calibration.status == "ready":
        report = await context.prepare(reports.render_calibration_report, calibration_id)
    elif calibration.status == "running":
        context.runtime.figure_renderer.start_process()
    screeners = await context.read(choices.list_all_screeners)
    return render_page(
        request,
        "console/calibration.html",
        calibration=calibration,
        report=report,
        flags=await context.read(list_calibration_flags, calibration_id),
        pending_publication=await context.read(find_pending_publication, calibration_id),
        dataset_names=await context.read(choices.get_dataset_names, [calibration.dataset]),
        live_screeners=[
            screener for screener in screeners if screener.calibration == calibration_id
        ],
    )


@router.get("/{calibration_id}/rename")
async def show_rename_form(request: Request, context: AdminPage, calibration_id: Name) -> Response:
    calibration = await context.read(service.get_calibration, calibration_id)
    form = Form([NAME_CONTROL], {"name": [calibration.name or ""]})
    return render_form(request, "console/calibration_rename.html", form, calibration=calibration)


@router.post("/{calibration_id}/rename")
async def rename_calibration(
    request: Request, context: AdminPage, calibration_id: Name
) -> Response:
    form = Form([NAME_CONTROL], await parse_form(request))
    with form.capture_errors(name_conflict="name"):
        rename = CalibrationRename(name=form.parse_values().get("name"))
        await context.write(names.rename_calibration, calibration_id, rename.name)
        return redirect_to(request, f"/admin/calibrations/{calibration_id}", "The name is saved.")
    calibration = await context.read(service.get_calibration, calibration_id)
    return render_form(request, "console/calibration_rename.html", form, calibration=calibration)


@router.post("/{calibration_id}/cancel")
async def cancel_calibration(
    request: Request, context: AdminPage, calibration_id: Name
) -> Response:
    await context.write(service.cancel_calibration, calibration_id)
    return redirect_to(request, f"/admin/calibrations/{calibration_id}")


@router.post("/{calibration_id}/switch-bound-method")
async def switch_bound_method(
    request: Request, context: AdminPage, calibration_id: Name
) -> Response:
    calibration = await context.write(service.switch_bound_method, calibration_id)
    return redirect_to(request, f"/admin/calibrations/{calibration.id}")


@router.get("/{calibration_id}/report.html")
async def download_report(context: AdminPage, calibration_id: Name) -> Response:
    document = await context.offload(reports.export_calibration_report, calibration_id)
    headers = PAGE_HEADERS | build_download_headers(f"calibration-{calibration_id}.html")
    return HTMLResponse(document, headers=headers)


@router.get("/{calibration_id}/tables/{name}.csv")
async def download_calibration_table(
    context: AdminPage, calibration_id: Name, name: TableName
) -> Response:
    report = await context.prepare(service.build_calibration_report, calibration_id)
    return build_table_response(report, name)


@router.get("/{calibration_id}/figures/{name}.svg")
async def download_calibration_figure(
    context: AdminPage,
    calibration_id: Name,
    name: FigureName,
    layout: reports.FigureLayout = "wide",
) -> Response:
    report = await context.prepare(service.build_calibration_report, calibration_id)
    return await render_figure_response(context, report, name, narrow=layout == "narrow")


def _build_form(
    tx: Transaction,
    dataset_id: str | None,
    instrument_id: str | None,
    table: ParameterTable | None,
    data: FormData | None = None,
) -> CalibrationForm:
    dataset = get_dataset(tx, dataset_id) if dataset_id else None
    if dataset:
        instrument_id = dataset.instrument
    if instrument_id is None:
        detail = "A plain table cannot be calibrated. Upload the file again with its instrument."
        raise InstrumentRequiredError(detail)
    instrument = get_instrument(tx, instrument_id)
    if table:
        return PublishedCalibrationForm(instrument, dataset, table, data)
    return CalibrationForm(instrument, dataset, data)


def _find_parameter_table(tx: Transaction, calibration_id: str) -> ParameterTable | None:
    """Return a calibration's published parameters, so that a copy of it does not refit them."""
    calibration = service.get_calibration(tx, calibration_id)
    is_published = calibration.engine == ENGINE_NAME and "parameters" in calibration.options
    return ParameterTable.from_options(calibration.options) if is_published else None


def _prefill_form(tx: Transaction, form: CalibrationForm, calibration_id: str | None) -> None:
    """Copy the request of `calibration_id`, or else the target of the instrument's screener."""
    if calibration_id:
        calibration = service.get_calibration(tx, calibration_id)
        fields = calibration.model_dump(include=set(CalibrationRequest.model_fields))
        if calibration.engine_comparison:
            fields |= {"engine": AUTO_ENGINE, "options": {}}
        form.set_request(CalibrationRequest(**fields))
        return
    version_ids = list_version_ids(tx, form.instrument.id)
    screeners = choices.list_all_screeners(tx)
    screener = next((other for other in screeners if other.instrument in version_ids), None)
    if screener and get_runtime_strategy(screener.target).uses_sum_score:
        stopping = service.get_calibration(tx, screener.calibration).stopping
        form.set_targets(screener.targets)
        form.set_values({"stopping": {"finish_positives": stopping.finish_positives}})
