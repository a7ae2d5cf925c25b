"""The report of a calibration or a study, as data that any interface can render."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from askless_engines.frozen import Frozen
from askless_engines.report.verdict import Verdict

Cell = str | int | float | None


class Table(Frozen):
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    note: str = ""
    """How to read the table, for someone who has not read the papers."""
    percent: tuple[str, ...] = ()
    """The columns that hold proportions, which are displayed as percentages."""


class Series(Frozen):
    label: str
    mark: Literal["line", "points", "bars", "dashed"] = "line"
    x: tuple[str, ...] | tuple[float, ...]
    y: tuple[float | None, ...]
    low: tuple[float | None, ...] | None = None
    high: tuple[float | None, ...] | None = None


class Chart(Frozen):
    kind: Literal["chart"] = "chart"
    title: str
    note: str = ""
    x_label: str
    y_label: str
    series: tuple[Series, ...]
    x_percent: bool = False
    y_percent: bool = False
    y_range: tuple[float, float] | None = None
    guides: dict[str, float] = {}
    """Labelled vertical lines, such as a cutoff."""


class Heatmap(Frozen):
    kind: Literal["heatmap"] = "heatmap"
    title: str
    note: str = ""
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: tuple[tuple[float | None, ...], ...]
    value_label: str


class Box(Frozen):
    label: str
    parent: int | None = None
    """The index of the parent box; None for the root."""
    edge: str = ""
    shade: float = Field(0, ge=0, le=1)


class TreeDrawing(Frozen):
    kind: Literal["tree"] = "tree"
    title: str
    note: str = ""
    boxes: tuple[Box, ...]


Figure = Annotated[Chart | Heatmap | TreeDrawing, Field(discriminator="kind")]


class Report(Frozen):
    verdict: Verdict | None = None
    """Whether the screener that it describes meets its error bounds; null if there is none."""
    result: dict[str, Any] = {}
    """The statistics, as plain JSON for programs to read."""
    summary: tuple[str, ...] = Field((), examples=[["It asks 4.2 of 9 items on average."]])
    """The findings in plain sentences, most important first."""
    tables: dict[str, Table] = Field(
        {},
        examples=[
            {
                "item_exposure": {
                    "title": "Item exposure",
                    "columns": ["Item", "Asked"],
                    "rows": [["phq1", 0.15]],
                }
            }
        ],
    )
    figures: dict[str, Figure] = {}

    @field_validator("result", mode="before")
    @classmethod
    def _serialize_result(cls, result: Any) -> Any:
        """Accept a typed result, and store it as plain JSON."""
        return result.model_dump(mode="json") if isinstance(result, BaseModel) else result


def merge_reports(*reports: Report) -> Report:
    """Concatenate the summaries of `reports`, and merge their results, tables and figures."""
    return Report(
        verdict=next((report.verdict for report in reports if report.verdict), None),
        result={key: value for report in reports for key, value in report.result.items()},
        summary=[line for report in reports for line in report.summary],
        tables={name: table for report in reports for name, table in report.tables.items()},
        figures={name: figure for report in reports for name, figure in report.figures.items()},
    )
