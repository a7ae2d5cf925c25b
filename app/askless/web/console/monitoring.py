"""A screener's monitoring report."""

from typing import Annotated

from fastapi import Query, Request, Response

from askless.calibrations.service import get_calibration
from askless.http.downloads import build_table_response, render_figure_response
from askless.http.path_parameters import FigureName, TableName
from askless.monitoring.schemas import MonitoringWindow, PublishedCalibration
from askless.monitoring.service import build_monitoring_report
from askless.screeners.service import get_screener
from askless.web.console.reports import render_report
from askless.web.rendering import render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/screeners/{name}/watch")

WindowQuery = Annotated[MonitoringWindow, Query()]


@router.get("")
async def show_monitoring_report(
    request: Request, context: AdminPage, name: Name, window: WindowQuery
) -> Response:
    screener = await context.read(get_screener, name)
    report = await context.offload(build_monitoring_report, name, window)
    calibration_id = report.result["calibration"]
    query = f"days={window.days}&calibration={calibration_id}"
    download_url = f"/admin/screeners/{name}/watch/{{}}?{query}"
    history = [PublishedCalibration(**each) for each in report.result["calibrations"]]
    calibrations = await context.read(
        lambda tx: {each.id: get_calibration(tx, each.id) for each in history}
    )
    # The report changes with every session, so figures that were loaded later could contradict it.
    report_html = await context.compute(render_report, report, download_url, embed_figures=True)
    has_drift = (report.result["drift"] or {}).get("flagged")
    return render_page(
        request,
        "console/monitoring.html",
        screener=screener,
        days=window.days,
        report=report_html,
        has_drift=has_drift,
        is_flagged=report.result["flag"] is not None,
        calibration_id=calibration_id,
        history=history,
        calibrations=calibrations,
    )


@router.get("/tables/{table}.csv")
async def download_monitoring_table(
    context: AdminPage, name: Name, table: TableName, window: WindowQuery
) -> Response:
    return build_table_response(await context.offload(build_monitoring_report, name, window), table)


@router.get("/figures/{figure}.svg")
async def download_monitoring_figure(
    context: AdminPage, name: Name, figure: FigureName, window: WindowQuery
) -> Response:
    report = await context.offload(build_monitoring_report, name, window)
    return await render_figure_response(context, report, figure)
