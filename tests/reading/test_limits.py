import gzip
import json

import pandas as pd
import pyreadstat
import pytest
from openpyxl import Workbook
from pydantic import ValidationError

from askless.datasets.reading.mapping import MAX_KEPT_COLUMNS, MAX_KEPT_TEXT, Mapping
from askless.tabular import files, limits
from askless.tabular.formats import workbook
from tests.reading.helpers import ANSWERS, TABLE, prepend_column
from tests.reading.writers import IDS, WRITERS, write_answers


def test_oversized_file_is_refused(reader, tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    assert reader.read_error(tmp_path / "big.csv").code == "file_too_large"


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("limit", "amount"), [("MAX_ROWS", 40), ("MAX_CELLS", 360)])
def test_limits_are_exact_in_every_format(reader, tmp_path, monkeypatch, kind, limit, amount):
    path = write_answers(tmp_path, ANSWERS, kind)
    monkeypatch.setattr(limits, limit, amount)
    assert reader.read_summary(path).rows == 40
    monkeypatch.setattr(limits, limit, amount - 1)
    assert f"more than {amount - 1} " in reader.read_error(path).message


def test_too_many_columns_are_refused(reader):
    assert "columns" in reader.read_error("x," * limits.MAX_COLUMNS + "x\n").message


@pytest.mark.parametrize("cell", ["XFD1048576", "ZZ900000"])
def test_sparse_sheet_is_refused(reader, tmp_path, cell):
    book = Workbook()
    book.active["A1"], book.active[cell] = "phq1", 1
    book.save(tmp_path / "sparse.xlsx")
    assert reader.read_error(tmp_path / "sparse.xlsx").code == "file_too_large"


def test_formatted_empty_cell_is_ignored(reader, tmp_path):
    book = Workbook()
    for row in TABLE:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "formatted.xlsx")
    assert reader.read_answers(tmp_path / "formatted.xlsx") == ANSWERS


def test_decompressed_size_is_limited(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 10_000)
    assert "unpacked" in reader.read_error(gzip.compress(b"0," * 10_000)).message
    assert "unpacked" in reader.read_error(write_answers(tmp_path, ANSWERS, "xlsx")).message


def test_zsav_is_read(reader, tmp_path):
    pyreadstat.write_sav(pd.DataFrame(ANSWERS, columns=IDS), tmp_path / "a.zsav", compress=True)
    assert reader.read_answers(tmp_path / "a.zsav") == ANSWERS


@pytest.mark.parametrize("depth", [limits.MAX_NESTING + 1, 100_000])
def test_deeply_nested_json_is_rejected(reader, depth):
    assert "nesting" in reader.read_error("[" + '{"a":' * depth + "1" + "}" * depth + "]").message


def test_sparse_json_is_refused(reader):
    assert "cells" in reader.read_error(json.dumps([{f"k{n}": 1} for n in range(8_000)])).message


def test_long_text_is_refused_only_if_kept(reader):
    rows = prepend_column("notes", ["x" * (MAX_KEPT_TEXT + 1)] * 40)
    assert reader.read_answers(rows) == ANSWERS
    assert reader.read_error(rows, keep=["notes"]).code == "text_too_long"


def test_kept_columns_are_limited():
    with pytest.raises(ValidationError):
        Mapping(keep=[f"c{n}" for n in range(MAX_KEPT_COLUMNS + 1)])
