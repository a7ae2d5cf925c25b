"""The REST routes of a screener's monitoring report."""

from typing import Annotated

from fastapi import Query

from askless.calibrations.errors import CalibrationNotFoundError
from askless.http.declarations import declare_errors
from askless.http.path_parameters import ScreenerName
from askless.http.routing import Admin, create_api_router
from askless.jobs.errors import ResourceLimitError
from askless.monitoring.schemas import MonitoringWindow
from askless.monitoring.service import build_monitoring_report
from askless_engines.report import Report

router = create_api_router("/v1/screeners", "Screeners")


@router.get("/{name}/monitoring")
@declare_errors(CalibrationNotFoundError, ResourceLimitError)
async def monitor_screener(
    context: Admin, name: ScreenerName, window: Annotated[MonitoringWindow, Query()]
) -> Report:
    """Report volume, length, abandonment, exposure, drift and full-form sessions' error rates."""
    return await context.offload(build_monitoring_report, name, window)
