"""A report's tables and figures, and translation sheets, as files."""

from urllib.parse import quote

from fastapi import Response

from askless.context import Context
from askless.http.declarations import describe_text_response
from askless.http.errors import FigureNotFoundError, TableNotFoundError
from askless.instruments.translations.sheets import MEDIA_TYPES, SheetFormat
from askless.instruments.translations.transfer import export_sheet
from askless_engines.report import Report
from askless_engines.report.formatting import to_csv


class CsvResponse(Response):
    media_type: str = "text/csv"


class SvgResponse(Response):
    media_type: str = "image/svg+xml"


TABLE_RESPONSES = describe_text_response(CsvResponse.media_type, "Item,Asked\r\nphq1,0.15\r\n")
FIGURE_RESPONSES = describe_text_response(
    SvgResponse.media_type, '<svg xmlns="http://www.w3.org/2000/svg" role="img">...</svg>'
)


def build_download_headers(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{quote(filename)}"'}


def build_table_response(report: Report, name: str) -> CsvResponse:
    if name not in report.tables:
        raise TableNotFoundError(name)
    return CsvResponse(to_csv(report.tables[name]), headers=build_download_headers(f"{name}.csv"))


async def build_sheet_response(
    context: Context, instrument_id: str, language: str, sheet_format: SheetFormat
) -> Response:
    content = await context.offload(export_sheet, instrument_id, language, sheet_format)
    headers = build_download_headers(f"{instrument_id}-{language}.{sheet_format}")
    return Response(content, headers=headers, media_type=MEDIA_TYPES[sheet_format])


async def render_figure_response(
    context: Context, report: Report, name: str, *, narrow: bool = False
) -> SvgResponse:
    if name not in report.figures:
        raise FigureNotFoundError(name)
    svg = await context.runtime.figure_renderer.render_svg(report.figures[name], narrow=narrow)
    policy = "default-src 'none'; style-src 'unsafe-inline'; sandbox"
    return SvgResponse(svg, headers={"Content-Security-Policy": policy})
