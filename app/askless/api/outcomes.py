"""The REST routes of a subject's history and of the outcomes report."""

from typing import Annotated

from fastapi import Query

from askless.database.paging import Page
from askless.http.declarations import declare_errors, describe_text_response
from askless.http.downloads import CsvResponse, build_download_headers
from askless.http.routing import Staff, create_api_router
from askless.jobs.errors import ResourceLimitError
from askless.outcomes.schemas import OutcomesReport, OutcomesRequest
from askless.outcomes.service import build_outcomes_report, format_report_csv
from askless.sessions import history
from askless.sessions.errors import SubjectAtSeveralSitesError, SubjectInSeveralSystemsError
from askless.sessions.history import HistoryEntry, HistoryQuery
from askless.sites.errors import SiteNotFoundError

router = create_api_router("/v1", "Follow-up")

OutcomesQuery = Annotated[OutcomesRequest, Query()]


@router.get("/history")
@declare_errors(SubjectAtSeveralSitesError, SubjectInSeveralSystemsError)
async def get_history(
    context: Staff, query: Annotated[HistoryQuery, Query()]
) -> Page[HistoryEntry]:
    """List each score of each of a subject's completed sessions, oldest first."""
    return await context.read(history.get_history, query)


@router.get("/reports/outcomes")
@declare_errors(SiteNotFoundError, ResourceLimitError)
async def report_outcomes(context: Staff, request: OutcomesQuery) -> OutcomesReport:
    """Count screening, follow-up and change by site. A clinic's key gets only its own site's."""
    return await context.offload(build_outcomes_report, request)


@router.get(
    "/reports/outcomes.csv",
    response_class=CsvResponse,
    responses=describe_text_response("text/csv", "site,since,until,...\r\ndefault,,,...\r\n"),
)
@declare_errors(SiteNotFoundError, ResourceLimitError)
async def export_outcomes(context: Staff, request: OutcomesQuery) -> CsvResponse:
    """Return the outcomes report with one row for each measure."""
    report = await context.offload(build_outcomes_report, request)
    return CsvResponse(format_report_csv(report), headers=build_download_headers("outcomes.csv"))
