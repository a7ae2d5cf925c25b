"""The REST routes of datasets built from sessions."""

from askless.calibrations.errors import InstrumentMismatchError
from askless.datasets.errors import DatasetNotFoundError
from askless.datasets.schemas import DatasetView
from askless.http.declarations import declare_errors
from askless.http.routing import Admin, create_api_router
from askless.instruments.errors import InstrumentArchivedError, InstrumentNotFoundError
from askless.jobs.errors import ResourceLimitError
from askless.recalibration.errors import (
    NoSessionsError,
    OptionsChangedError,
    OverlappingDatasetsError,
)
from askless.recalibration.schemas import SessionsRequest
from askless.recalibration.service import create_session_dataset
from askless.screeners.errors import ScreenerNotFoundError

router = create_api_router("/v1/datasets", "Datasets")


@router.post("/from-sessions", status_code=201)
@declare_errors(
    ScreenerNotFoundError,
    DatasetNotFoundError,
    InstrumentNotFoundError,
    InstrumentArchivedError,
    NoSessionsError,
    OverlappingDatasetsError,
    InstrumentMismatchError,
    OptionsChangedError,
    ResourceLimitError,
)
async def create_dataset_from_sessions(context: Admin, request: SessionsRequest) -> DatasetView:
    """Collect completed and expired sessions, never voided ones. It calibrates nothing."""
    return await context.offload(create_session_dataset, request)
