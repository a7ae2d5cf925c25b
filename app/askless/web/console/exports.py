"""Pages that export sessions as CSV, and export and import calibration files."""

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from askless.context import Context
from askless.exports import calibrations
from askless.exports.sessions import SessionExportRequest, export_sessions
from askless.http.bodies import MAX_CALIBRATION_BYTES
from askless.http.downloads import build_download_headers
from askless.web.forms import choices
from askless.web.forms.controls import PERIOD_CONTROLS, Control
from askless.web.forms.form import Form, FormData, get_uploaded_file, parse_form
from askless.web.rendering import PAGE_HEADERS, redirect_to, render_form
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router()

_LAYOUT_CHOICES = {"wide": "A row for each session", "long": "A row for each item of each session"}
_INSTRUMENT_ID_CONTROL = Control(
    "instrument_id",
    "Another short name for its instrument",
    "Only needed if a different instrument here has the same one.",
)


@router.get("/exports")
async def show_export_form(request: Request, context: AdminPage, screener: str = "") -> Response:
    form = await _build_export_form(context, {"screener": [screener]})
    return render_form(request, "console/export.html", form)


@router.post("/exports")
async def download_sessions(request: Request, context: AdminPage) -> Response:
    form = await _build_export_form(context, await parse_form(request))
    with form.capture_errors():
        lines = await export_sessions(context, SessionExportRequest(**form.parse_values()))
        headers = PAGE_HEADERS | build_download_headers("sessions.csv")
        return StreamingResponse(lines, media_type="text/csv", headers=headers)
    return render_form(request, "console/export.html", form)


@router.get("/calibrations/{calibration_id}/export")
async def download_calibration(context: AdminPage, calibration_id: Name) -> Response:
    calibration = await calibrations.export_calibration(context, calibration_id)
    headers = build_download_headers(f"calibration-{calibration_id}.json")
    return Response(calibration.model_dump_json(), media_type="application/json", headers=headers)


@router.get("/calibrations/import")
async def show_import_form(request: Request, _context: AdminPage) -> Response:
    return render_form(request, "console/import.html", Form([_INSTRUMENT_ID_CONTROL]))


@router.post("/calibrations/import", max_body_size=MAX_CALIBRATION_BYTES)
async def import_calibration(request: Request, context: AdminPage) -> Response:
    form = Form([_INSTRUMENT_ID_CONTROL], await parse_form(request))
    with form.capture_errors(
        instrument_exists="instrument_id", name_conflict="instrument_id", invalid_calibration="file"
    ):
        instrument_id = form.validate_field("instrument_id", Name) if form.parse_values() else None
        file = await get_uploaded_file(request)
        content = await file.read()
        imported = await context.offload(calibrations.import_calibration, content, instrument_id)
        flash = "Imported. Test it on your own patients' responses before you publish it."
        return redirect_to(request, f"/admin/calibrations/{imported.id}", flash)
    return render_form(request, "console/import.html", form)


async def _build_export_form(context: Context, data: FormData) -> Form:
    screeners = await context.read(choices.list_screener_choices)
    controls = [
        Control("screener", "Screener", choices=screeners),
        *PERIOD_CONTROLS,
        Control("layout", "Layout", choices=_LAYOUT_CHOICES, default="wide"),
    ]
    return Form(controls, data)
