"""The REST routes of the session export and of calibration files."""

from typing import Annotated

import orjson
from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import SkipValidation

from askless.calibrations.errors import REQUEST_CODES, CalibrationNotReadyError
from askless.calibrations.schemas import CalibrationView
from askless.database.errors import NameConflictError
from askless.exports import calibrations, sessions
from askless.exports.calibrations import InvalidCalibrationError
from askless.exports.sessions import SessionExportRequest
from askless.http.bodies import MAX_CALIBRATION_BYTES
from askless.http.declarations import declare_errors, describe_text_response
from askless.http.downloads import CsvResponse, build_download_headers
from askless.http.path_parameters import CalibrationId
from askless.http.routing import Admin, Staff, create_api_router
from askless.instruments.errors import InstrumentArchivedError, InstrumentExistsError
from askless.jobs.errors import ResourceLimitError
from askless.screeners.errors import ScreenerNotFoundError
from askless_engines.data.instrument import Name
from askless_engines.runtime.calibration import Calibration

router = create_api_router("/v1", "Exports")


@router.get(
    "/exports/sessions.csv",
    response_class=CsvResponse,
    responses=describe_text_response(
        "text/csv", "needs_review,review_reasons,...\r\n1,alert,...\r\n"
    ),
)
@declare_errors(ScreenerNotFoundError, ResourceLimitError)
async def export_sessions(
    context: Staff, request: Annotated[SessionExportRequest, Query()]
) -> Response:
    """Stream sessions as CSV, oldest first. A clinic's key gets only its own site's."""
    chunks = await sessions.export_sessions(context, request)
    return StreamingResponse(
        chunks, media_type="text/csv", headers=build_download_headers("sessions.csv")
    )


@router.get("/calibrations/{calibration_id}/export")
@declare_errors(CalibrationNotReadyError)
async def export_calibration(
    context: Admin, calibration_id: CalibrationId, response: Response
) -> Calibration:
    """Return a calibration as a file, with its instrument and without any respondent's data."""
    response.headers.update(build_download_headers(f"calibration-{calibration_id}.json"))
    return await calibrations.export_calibration(context, calibration_id)


@router.post("/calibrations/import", status_code=201, max_body_size=MAX_CALIBRATION_BYTES)
@declare_errors(
    InstrumentExistsError,
    InstrumentArchivedError,
    NameConflictError,
    InvalidCalibrationError,
    REQUEST_CODES,
    ResourceLimitError,
)
async def import_calibration(
    context: Admin, calibration: SkipValidation[Calibration], instrument_id: Name | None = None
) -> CalibrationView:
    """Validate and store an exported calibration, without publishing it.

    `instrument_id` stores its instrument under another id.
    """
    return await context.offload(
        calibrations.import_calibration, orjson.dumps(calibration), instrument_id
    )
