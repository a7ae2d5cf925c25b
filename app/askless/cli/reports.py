"""Printing a report: its tables, split to fit the terminal's width, its verdict and findings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.table import Column
from rich.table import Table as RichTable

from askless.cli.output_files import OutputWriter
from askless.cli.terminal import (
    build_text,
    create_console,
    escape_text,
    print_bullet,
    print_json,
    print_stderr,
    print_stdout,
)
from askless_engines.report import Report, Table
from askless_engines.report.formatting import format_rows

_MAX_ROWS = 30
_MAX_COLUMN_WIDTH = 32
_MAX_NUMBER_WIDTH = 16
_COLUMN_GAP = 3


def emit_report(
    report: Report, writer: OutputWriter, output_directory: Path | None, *, as_json: bool
) -> None:
    """Save `report` if `output_directory` is given, then print it even if saving failed.

    Saving is first because printing to a closed pipe ends the command.
    """
    try:
        if output_directory:
            writer.save_report(output_directory, report)
    finally:
        if as_json:
            print_json(report.model_dump(mode="json"))
        else:
            print_report(report)
    if report.figures and not (output_directory or as_json):
        print_stderr("To keep the figures and full tables, add --save DIRECTORY.", "dim")


def print_report(report: Report) -> None:
    """Print the tables first, so that the verdict and the findings stay on screen."""
    for table in report.tables.values():
        _print_table(table)
    if report.verdict:
        print_stdout()
        print_stdout(f"Verdict: {report.verdict.headline}", "bold")
        print_stdout(report.verdict.summary)
        print_stdout(f"What to do next: {report.verdict.next_step}")
    print_stdout()
    print_stdout("Findings", "bold")
    for finding in report.summary:
        print_bullet(finding)


def _print_table(table: Table) -> None:
    console = create_console()
    rows = format_rows(table.model_copy(update={"rows": table.rows[:_MAX_ROWS]}))
    print_stdout()
    print_stdout(table.title, "bold")
    if table.note:
        print_stdout(table.note, "dim")
    widths = [
        _compute_column_width(heading, [row[index] for row in rows])
        for index, heading in enumerate(table.columns)
    ]
    label_indices = _select_label_columns(table, widths, console.width)
    for indices in _group_columns(label_indices, widths, console.width):
        columns = (_build_column(table, index, widths[index]) for index in indices)
        rich_table = RichTable(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            rich_table.add_row(*(build_text(row[index]) for index in indices))
        console.print("", rich_table)
    if omitted_count := len(table.rows) - len(rows):
        print_stdout(f"and {omitted_count:,} more rows", "dim")


def _build_column(table: Table, index: int, width: int) -> Column:
    return Column(
        build_text(table.columns[index]),
        justify="left" if _is_text_column(table, index) else "right",
        overflow="fold",
        width=width,
    )


def _compute_column_width(heading: str, cells: Sequence[str]) -> int:
    """Return a width at which headings and long texts wrap, but numbers do not."""
    widths = (cell_len(escape_text(text)) for text in (*heading.split(), *cells))
    return min(_MAX_COLUMN_WIDTH, max(widths, default=1))


def _select_label_columns(table: Table, widths: Sequence[int], max_width: int) -> list[int]:
    """Return the indices of the columns that identify a row.

    They are the first column and the text columns directly after it, while a number still fits.
    """
    indices = [0]
    for index in range(1, len(widths)):
        is_too_wide = _sum_widths([*indices, index], widths) > max_width - _MAX_NUMBER_WIDTH
        if is_too_wide or not _is_text_column(table, index):
            break
        indices.append(index)
    return indices


def _group_columns(
    label_indices: list[int], widths: Sequence[int], max_width: int
) -> Iterator[list[int]]:
    """Yield groups of column indices that fit in `max_width`. Each repeats `label_indices`."""
    group = label_indices
    for index in range(len(label_indices), len(widths)):
        if group != label_indices and _sum_widths([*group, index], widths) > max_width:
            yield group
            group = label_indices
        group = [*group, index]
    yield group


def _sum_widths(indices: Sequence[int], widths: Sequence[int]) -> int:
    """Return the width of the columns at `indices`, including the gaps between them."""
    return sum(widths[index] for index in indices) + _COLUMN_GAP * (len(indices) - 1)


def _is_text_column(table: Table, index: int) -> bool:
    return all(isinstance(row[index], str | None) for row in table.rows)
