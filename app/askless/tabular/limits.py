"""Limits on a file's size. They are checked before the work that they bound."""

from askless.tabular.errors import FileImportError

MAX_FILE_BYTES = 200 * 2**20
# A workbook uses about 30 bytes of XML per cell, so it needs a higher limit than a CSV file.
MAX_UNPACKED_BYTES = 2**30
MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 50_000_000
MAX_SHEETS = 100
MAX_NESTING = 20
SAMPLE_ROW_COUNT = 100


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        message = f"The file has more than {limit:,} {unit}, which is the limit."
        raise FileImportError("file_too_large", f"{message} Export only what you need.")


def check_shape(row_count: int, column_count: int) -> None:
    check_limit(row_count, MAX_ROWS, "rows")
    check_limit(column_count, MAX_COLUMNS, "columns")
    check_limit(row_count * column_count, MAX_CELLS, "cells")
