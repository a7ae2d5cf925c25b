"""The page of the outcomes report, and its CSV file."""

from datetime import timedelta

from fastapi import Request, Response

from askless.core.clock import get_current_time
from askless.http.downloads import CsvResponse, build_download_headers
from askless.outcomes.schemas import OutcomesRequest, iter_measure_rows
from askless.outcomes.service import build_outcomes_report, format_report_csv
from askless.sites.service import list_site_titles
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, parse_query
from askless.web.rendering import render_form
from askless.web.routing import StaffPage, create_page_router

router = create_page_router()

DEFAULT_PERIOD = timedelta(days=365)
_CONTROLS = (
    Control("since", "From", kind="date"),
    Control("until", "To", kind="date"),
    Control("follow_up_days", "Follow-up days", kind="number", default=365),
)


@router.get("/outcomes")
async def show_outcomes(request: Request, context: StaffPage) -> Response:
    controls, report = list(_CONTROLS), None
    if context.caller.role == "admin":
        controls.append(Control("site", "Site", choices=await context.read(list_site_titles)))
    form = Form(controls, parse_query(request) or None)
    if not request.query_params:
        form.data["since"] = [(get_current_time() - DEFAULT_PERIOD).date().isoformat()]
    with form.capture_errors():
        report = await context.offload(
            build_outcomes_report, OutcomesRequest(**form.parse_values())
        )
        if form.get_text("format") == "csv":
            headers = build_download_headers("outcomes.csv")
            return CsvResponse(format_report_csv(report), headers=headers)
    return render_form(
        request, "clinic/outcomes.html", form, report=report, iter_measure_rows=iter_measure_rows
    )
