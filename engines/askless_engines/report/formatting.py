"""Formats tables as CSV, and cells for display."""

import csv
import io
import re
from collections.abc import Iterable

from askless_engines.report import Cell, Table

CSV_LINE_END = csv.excel.lineterminator
NO_VALUE = "\N{EN DASH}"
# Spreadsheets evaluate a cell with this prefix as a formula, some after stripping whitespace.
_FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def escape_formula(cell: Cell) -> Cell:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. Numbers are unchanged."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell


def to_csv(table: Table) -> str:
    """Format `table` as CSV, with unrounded numbers, proportions from 0 to 1, and None empty."""
    return format_csv((table.columns, *table.rows))


def format_csv(rows: Iterable[Iterable[Cell]]) -> str:
    """Format `rows` as CSV, escaping formulas."""
    text = io.StringIO()
    csv.writer(text).writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()


def format_cell(cell: Cell, percent: bool = False) -> str:
    """Round `cell` for display. A nonzero value is never displayed as 0."""
    if cell is None:
        return NO_VALUE
    if isinstance(cell, str):
        return cell
    if percent:
        return format_percentage(cell)
    if isinstance(cell, int):
        return f"{cell:,}"
    if 0 < abs(cell) < 0.001:
        return f"{cell:.1e}"
    decimals = 3 if abs(cell) < 1 else 2 if abs(cell) < 100 else 1
    return f"{cell:z,.{decimals}f}"


def format_magnitude(value: float) -> str:
    """Format a non-negative `value` for a sentence, as in a table but without an exponent."""
    if value < 0.001:
        return "<0.001" if value else "0"
    return format_cell(float(value))


def format_rows(table: Table) -> list[list[str]]:
    """Format every cell of `table` for display."""
    percent = [column in table.percent for column in table.columns]
    return [list(map(format_cell, row, percent)) for row in table.rows]


def format_percentage(proportion: float) -> str:
    """Format `proportion` for a sentence or a cell. Only exactly 0 and 1 give 0% and 100%."""
    if proportion in (0, 1):
        return f"{proportion:.0%}"
    if 0 < proportion < 0.0001:
        return "<0.01%"
    if 0.9999 < proportion < 1:
        return ">99.99%"
    decimals = 2 if 0 < proportion < 0.01 or 0.99 < proportion < 1 else 1
    return f"{proportion:z.{decimals}%}"


def format_estimate(proportion: float, low: float, high: float) -> str:
    """Format `proportion` with its confidence interval, for a sentence."""
    rate_text, low_text, high_text = map(format_percentage, (proportion, low, high))
    return f"{rate_text} (95% interval {low_text} to {high_text})"


def format_limit(proportion: float) -> str:
    """Format a requested `proportion` as a percentage, without trailing zeros."""
    return f"{100 * proportion:g}%"
