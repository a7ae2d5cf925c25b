"""Render reports as HTML."""

from base64 import b64encode
from typing import Literal

from markupsafe import Markup

from askless.audit.service import record_audit_entry
from askless.calibrations.service import build_calibration_report, get_calibration
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.instruments.service import get_instrument
from askless.studies.service import get_study_report
from askless.web.forms.choices import get_dataset_names
from askless.web.rendering import WEB_DIRECTORY, templates
from askless_engines.drawing import to_svg
from askless_engines.report import Figure, Report, Table

FigureLayout = Literal["wide", "narrow"]

MAX_DISPLAYED_ROWS = 200
_STYLESHEETS = ("static/base.css", "static/components.css", "console/static/console.css")


def render_report(
    report: Report,
    download_url: str | None,
    max_rows: int | None = MAX_DISPLAYED_ROWS,
    *,
    embed_figures: bool = False,
) -> Markup:
    """Render `report`, with at most `max_rows` rows of each table.

    `download_url` is the URL of its tables and figures, with `{}` for the file's path. The browser
    loads the figures from there, so the text does not wait for them. With `embed_figures` they
    are drawn now, which the serving process must offload.
    """
    html = templates.get_template("console/report.html").render(
        report=report,
        download_url=download_url,
        max_rows=max_rows,
        embed_figures=embed_figures,
        build_image_uri=_build_image_uri,
        find_numeric_columns=_find_numeric_columns,
    )
    return Markup(html)


def render_calibration_report(tx: Transaction, calibration_id: str) -> Markup:
    report = _build_report_body(tx, calibration_id)
    return render_report(report, f"/admin/calibrations/{calibration_id}/{{}}")


def render_study_report(tx: Transaction, study_id: str) -> Markup:
    return render_report(get_study_report(tx, study_id), f"/admin/studies/{study_id}/{{}}")


def export_calibration_report(database: Database, caller: Caller, calibration_id: str) -> str:
    """Return the complete report as a self-contained HTML document, and audit the export."""
    with database.begin_read(caller) as tx:
        report = _build_report_body(tx, calibration_id)
        calibration = get_calibration(tx, calibration_id)
        instrument = get_instrument(tx, calibration.instrument)
        dataset_names = get_dataset_names(tx, [calibration.dataset])
    styles = "\n".join((WEB_DIRECTORY / path).read_text("utf-8") for path in _STYLESHEETS)
    document = templates.get_template("console/standalone_report.html").render(
        calibration=calibration,
        instrument=instrument,
        dataset_names=dataset_names,
        report=render_report(report, download_url=None, max_rows=None, embed_figures=True),
        styles=Markup(styles),
        exported_at=get_current_time(),
        exported_by=caller.name,
    )
    with database.begin_write(caller) as tx:
        record_audit_entry(tx, "calibration.export", calibration_id)
    return document


def _build_report_body(tx: Transaction, calibration_id: str) -> Report:
    """Build a calibration's report without its verdict, which the page shows at its top."""
    return build_calibration_report(tx, calibration_id).model_copy(update={"verdict": None})


def _build_image_uri(figure: Figure, *, narrow: bool = False) -> str:
    return f"data:image/svg+xml;base64,{b64encode(to_svg(figure, narrow=narrow).encode()).decode()}"


def _find_numeric_columns(table: Table) -> set[str]:
    """Return the names of the columns that have rows and no text cell."""
    columns = zip(table.columns, zip(*table.rows, strict=True), strict=False)
    return {name for name, cells in columns if not any(isinstance(cell, str) for cell in cells)}
