"""The REST routes of studies and their reports."""

from askless.calibrations.errors import (
    OUTCOME_CODES,
    CalibrationNotFoundError,
    CalibrationNotReadyError,
)
from askless.calibrations.schemas import CalibrationView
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
from askless.http.path_parameters import FigureName, StudyId, TableName
from askless.http.routing import Admin, PagingQuery, create_api_router
from askless.instruments.errors import InstrumentArchivedError, InstrumentExistsError
from askless.jobs.errors import AlreadyFinishedError, QueueFullError, ResourceLimitError
from askless.screeners.errors import SkipsAlertingItemsError, UnmetBoundsError
from askless.studies import service
from askless.studies.errors import NothingToPublishError, StudyNotReadyError, ValidationOverlapError
from askless.studies.schemas import Adoption, NewStudy, StudySummary, StudyView
from askless_engines.report import Report

router = create_api_router("/v1/studies", "Studies")


@router.post("", status_code=202, max_body_size=MAX_DOCUMENT_BYTES)
@declare_errors(
    DatasetNotFoundError,
    CalibrationNotFoundError,
    CalibrationNotReadyError,
    ValidationOverlapError,
    OUTCOME_CODES,
    QueueFullError,
)
async def create_study(context: Admin, request: NewStudy) -> StudyView:
    """Queue a study for a worker. Poll it until its `status` is `ready` or `failed`."""
    return await context.write(service.create_study, request)


@router.get("")
async def list_studies(context: Admin, paging: PagingQuery) -> Page[StudySummary]:
    return await context.read(service.list_studies, paging)


@router.get("/{study_id}")
async def get_study(context: Admin, study_id: StudyId) -> StudyView:
    return await context.read(service.get_study, study_id)


@router.post("/{study_id}/cancel")
@declare_errors(AlreadyFinishedError)
async def cancel_study(context: Admin, study_id: StudyId) -> StudyView:
    return await context.write(service.cancel_study, study_id)


@router.post("/{study_id}/publish", status_code=202)
@declare_errors(
    DatasetNotFoundError,
    StudyNotReadyError,
    NothingToPublishError,
    InstrumentExistsError,
    InstrumentArchivedError,
    NameConflictError,
    SkipsAlertingItemsError,
    UnmetBoundsError,
    QueueFullError,
)
async def publish_study(context: Admin, study_id: StudyId, request: Adoption) -> CalibrationView:
    """Calibrate what the study recommends, and point a screener at it once it is ready."""
    return await context.write(service.publish_recommendation, study_id, request)


@router.get("/{study_id}/report")
@declare_errors(StudyNotReadyError)
async def get_study_report(context: Admin, study_id: StudyId) -> Report:
    return await context.read(service.get_study_report, study_id)


@router.get("/{study_id}/tables/{name}.csv", response_class=CsvResponse, responses=TABLE_RESPONSES)
@declare_errors(StudyNotReadyError)
async def get_study_table(context: Admin, study_id: StudyId, name: TableName) -> CsvResponse:
    return build_table_response(await context.read(service.get_study_report, study_id), name)


@router.get(
    "/{study_id}/figures/{name}.svg", response_class=SvgResponse, responses=FIGURE_RESPONSES
)
@declare_errors(StudyNotReadyError, ResourceLimitError)
async def get_study_figure(context: Admin, study_id: StudyId, name: FigureName) -> SvgResponse:
    report = await context.read(service.get_study_report, study_id)
    return await render_figure_response(context, report, name)
