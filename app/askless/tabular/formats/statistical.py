"""SPSS, Stata and SAS transport files. Codes that the file declares missing are blank."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pyreadstat import PyreadstatError, ReadstatError, read_dta, read_sav, read_xport

from askless.tabular import limits
from askless.tabular.errors import FileImportError
from askless.tabular.table import RowOptions, Table, TableBody, build_headers, encode_cells
from askless.tabular.text import cell_to_text

_READERS: dict[str, Any] = {"sav": read_sav, "dta": read_dta, "xpt": read_xport}
_XPT_RECORD_BYTES = 80


def open_statistical(data: bytes, file_format: str, encoding: str | None) -> list[Table]:
    message = f"The .{file_format} file is damaged or truncated. Export it again."
    # A transport file has no row count, so only its length shows truncation.
    if file_format == "xpt" and len(data) % _XPT_RECORD_BYTES:
        raise FileImportError("unreadable_file", message)

    def read_file(**options: Any) -> Any:
        try:
            options = {"output_format": "dict", "encoding": encoding} | options
            return _READERS[file_format](io.BytesIO(data), **options)
        except (ReadstatError, PyreadstatError, ValueError, TypeError, OverflowError):
            raise FileImportError("unreadable_file", message) from None

    def read_columns(names: list[str], row_limit: int) -> dict[str, Any]:
        """Read the columns. One with invalid text or an invalid date gets U+FFFD in every cell."""
        try:
            return dict(read_file(usecols=names, row_limit=row_limit)[0])
        except FileImportError:
            # Every byte is valid Latin-1, so this fails only if the structure is damaged.
            options = {"encoding": "latin1", "disable_datetime_conversion": True}
            raw_columns, _ = read_file(usecols=names[:1], row_limit=row_limit, **options)
        if not (middle := len(names) // 2):
            return {names[0]: ["\N{REPLACEMENT CHARACTER}"] * len(raw_columns[names[0]])}
        return read_columns(names[:middle], row_limit) | read_columns(names[middle:], row_limit)

    _, metadata = read_file(metadataonly=True)
    names, row_bytes = metadata.column_names, max(sum(metadata.variable_storage_width.values()), 1)

    def check_size(row_count: int) -> None:
        limits.check_shape(row_count, len(names))
        limits.check_limit(row_count * row_bytes, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")

    def load_columns(indices: Sequence[int], options: RowOptions) -> TableBody:
        # Some files do not state their row count, so reading stops just past the limits.
        row_limits = limits.MAX_CELLS // len(names), limits.MAX_UNPACKED_BYTES // row_bytes
        values = read_columns([names[i] for i in indices], min(limits.MAX_ROWS, *row_limits) + 1)
        check_size(row_count := len(values[names[indices[0]]]))
        sampled = options.sampled_indices
        columns = {i: encode_cells(values.pop(names[i]), i in sampled) for i in indices}
        return TableBody(np.arange(1, row_count + 1), columns)

    check_size(metadata.number_rows or 0)
    titles = list(zip(names, metadata.column_labels, strict=True))
    headers = build_headers(titles, read_columns(names, limits.SAMPLE_ROW_COUNT).values())
    for index, name in enumerate(names):
        pairs = metadata.variable_value_labels.get(name, {}).items()
        labels = {cell_to_text(code): label.strip() for code, label in pairs if label.strip()}
        headers[index] = replace(headers[index], value_labels=labels)
    return [Table(file_format, headers, load_columns)] if headers else []
