"""The REST routes of engines, calibrations and their reports."""

from askless.calibrations import names, service
from askless.calibrations.errors import (
    REQUEST_CODES,
    CalibrationNotReadyError,
    InstrumentMismatchError,
)
from askless.calibrations.schemas import (
    CalibrationRename,
    CalibrationSummary,
    CalibrationView,
    EngineView,
    NewCalibration,
)
from askless.database.errors import NameConflictError
from askless.database.paging import Page
from askless.datasets.errors import DatasetNotFoundError
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.declarations import declare_errors
from askless.http.downloads import (
    FIGURE_RESPONSES,
    TABLE_RESPONSES,
    CsvResponse,
    SvgResponse,
    build_table_response,
    render_figure_response,
)
from askless.http.path_parameters import CalibrationId, FigureName, TableName
from askless.http.routing import Admin, PagingQuery, create_api_router
from askless.instruments.errors import InstrumentArchivedError, InstrumentNotFoundError
from askless.jobs.errors import AlreadyFinishedError, QueueFullError, ResourceLimitError
from askless_engines.report import Report

router = create_api_router("/v1", "Calibrations")


@router.get("/engines")
async def list_engines(_context: Admin) -> Page[EngineView]:
    return Page(items=service.list_engines(), next=None)


@router.post("/calibrations", status_code=202, max_body_size=MAX_DOCUMENT_BYTES)
@declare_errors(
    DatasetNotFoundError,
    InstrumentNotFoundError,
    InstrumentMismatchError,
    InstrumentArchivedError,
    NameConflictError,
    QueueFullError,
    REQUEST_CODES,
)
async def create_calibration(context: Admin, request: NewCalibration) -> CalibrationView:
    """Queue a calibration for a worker. Poll it until its `status` is `ready` or `failed`."""
    return await context.write(service.create_calibration, request)


@router.get("/calibrations")
async def list_calibrations(context: Admin, paging: PagingQuery) -> Page[CalibrationSummary]:
    return await context.read(service.list_calibrations, paging)


@router.get("/calibrations/{calibration_id}")
async def get_calibration(context: Admin, calibration_id: CalibrationId) -> CalibrationView:
    return await context.read(service.get_calibration, calibration_id)


@router.post("/calibrations/{calibration_id}/rename")
@declare_errors(NameConflictError)
async def rename_calibration(
    context: Admin, calibration_id: CalibrationId, request: CalibrationRename
) -> CalibrationView:
    await context.write(names.rename_calibration, calibration_id, request.name)
    return await context.read(service.get_calibration, calibration_id)


@router.post("/calibrations/{calibration_id}/cancel")
@declare_errors(AlreadyFinishedError)
async def cancel_calibration(context: Admin, calibration_id: CalibrationId) -> CalibrationView:
    return await context.write(service.cancel_calibration, calibration_id)


@router.get("/calibrations/{calibration_id}/report")
@declare_errors(CalibrationNotReadyError)
async def get_calibration_report(context: Admin, calibration_id: CalibrationId) -> Report:
    return await context.prepare(service.build_calibration_report, calibration_id)


@router.get(
    "/calibrations/{calibration_id}/tables/{name}.csv",
    response_class=CsvResponse,
    responses=TABLE_RESPONSES,
)
@declare_errors(CalibrationNotReadyError)
async def get_calibration_table(
    context: Admin, calibration_id: CalibrationId, name: TableName
) -> CsvResponse:
    """Return a table of the report. Curtailment's look-up table is `lookup`."""
    report = await context.prepare(service.build_calibration_report, calibration_id)
    return build_table_response(report, name)


@router.get(
    "/calibrations/{calibration_id}/figures/{name}.svg",
    response_class=SvgResponse,
    responses=FIGURE_RESPONSES,
)
@declare_errors(CalibrationNotReadyError, ResourceLimitError)
async def get_calibration_figure(
    context: Admin, calibration_id: CalibrationId, name: FigureName
) -> SvgResponse:
    report = await context.prepare(service.build_calibration_report, calibration_id)
    return await render_figure_response(context, report, name)
