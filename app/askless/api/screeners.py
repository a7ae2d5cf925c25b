"""The REST routes of screeners and their publications."""

from typing import Annotated

from fastapi import Query

from askless.calibrations.errors import CalibrationNotFoundError, CalibrationNotReadyError
from askless.core.clock import EXAMPLE_ID
from askless.database.errors import NameConflictError
from askless.database.paging import Page
from askless.http.declarations import declare_errors
from askless.http.path_parameters import AnyScreenerName, PendingCalibrationId, ScreenerName
from askless.http.routing import Admin, PagingQuery, Staff, create_api_router
from askless.jobs.errors import AlreadyFinishedError
from askless.screeners import comparison, pending, publishing, service
from askless.screeners.errors import SkipsAlertingItemsError, UnmetBoundsError
from askless.screeners.schemas import (
    PendingPublicationView,
    Publication,
    PublicationView,
    ScreenerComparison,
    ScreenerFilter,
    ScreenerView,
)
from askless_engines.data.instrument import Name

router = create_api_router("/v1", "Screeners")


@router.get("/screeners")
async def list_screeners(
    context: Staff, filters: Annotated[ScreenerFilter, Query()]
) -> Page[ScreenerView]:
    return await context.read(service.list_screeners, filters)


@router.get("/screeners/{name}")
async def get_screener(context: Staff, name: ScreenerName) -> ScreenerView:
    return await context.read(service.get_screener, name)


@router.put("/screeners/{name}")
@declare_errors(
    CalibrationNotFoundError,
    CalibrationNotReadyError,
    NameConflictError,
    SkipsAlertingItemsError,
    UnmetBoundsError,
)
async def publish_screener(
    context: Admin, name: AnyScreenerName, publication: Publication
) -> ScreenerView:
    """Point the screener at a calibration. Sessions in progress keep the one that they have."""
    await context.prepare(publishing.check_publication, publication)
    return await context.write(publishing.publish_screener, name, publication)


@router.delete("/screeners/{name}")
async def retire_screener(context: Admin, name: ScreenerName) -> ScreenerView:
    """Reject new sessions, and let those in progress finish. Publishing again restores it."""
    return await context.write(publishing.retire_screener, name)


@router.get("/screeners/{name}/comparison")
@declare_errors(CalibrationNotFoundError, CalibrationNotReadyError)
async def compare_screener(
    context: Admin, name: ScreenerName, calibration: Annotated[Name, Query(examples=[EXAMPLE_ID])]
) -> ScreenerComparison:
    """Show what publishing `calibration` as this screener would change."""
    return await context.read(comparison.compare_with_calibration, name, calibration)


@router.get("/screeners/{name}/publications")
async def list_publications(
    context: Admin, name: ScreenerName, paging: PagingQuery
) -> Page[PublicationView]:
    """List publications, newest first. To roll back, publish an earlier calibration again."""
    return await context.read(service.list_publications, name, paging)


@router.get("/pending-publications")
async def list_pending_publications(
    context: Admin, paging: PagingQuery
) -> Page[PendingPublicationView]:
    """List the publications that wait or have waited for a calibration, newest first."""
    return await context.read(pending.list_pending_publications, paging)


@router.post("/pending-publications/{calibration_id}/cancel")
@declare_errors(AlreadyFinishedError)
async def cancel_pending_publication(
    context: Admin, calibration_id: PendingCalibrationId
) -> PendingPublicationView:
    """Cancel a waiting publication. Its calibration continues."""
    return await context.write(pending.cancel_pending_publication, calibration_id)
