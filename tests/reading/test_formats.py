import csv
import gzip
import json
import zipfile

import pandas as pd
import pyreadstat
import pytest

from tests.reading.helpers import (
    ANSWERS,
    TABLE,
    build_instrument,
    format_csv,
    prepend_column,
    replace_cell,
)
from tests.reading.writers import IDS, TEXTS, WRITERS, write_answers, write_workbook

FRAME = pd.DataFrame(ANSWERS, columns=IDS)
RECORDS = FRAME.to_dict("records")


@pytest.mark.parametrize("kind", WRITERS)
def test_format_is_detected_from_content(reader, tmp_path, kind):
    path = write_answers(tmp_path, ANSWERS, kind).rename(tmp_path / "export")
    responses, summary = reader.read_file(path)
    assert (responses.answers.tolist(), summary.format) == (ANSWERS, kind)


@pytest.mark.parametrize("kind", ["xlsx", "sav", "dta", "xpt", "json"])
def test_truncated_file_is_refused(reader, tmp_path, kind):
    data = write_answers(tmp_path, ANSWERS, kind).read_bytes()
    assert reader.read_error(data[:-200]).code == "unreadable_file"


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_csv_dialects_are_equivalent(reader, separator, line_end, quoting):
    text = format_csv(
        [TEXTS, *ANSWERS], delimiter=separator, lineterminator=line_end, quoting=quoting
    )
    assert reader.read_answers(text) == ANSWERS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_are_equivalent(reader, encoding):
    table = prepend_column("site", ["Clínica de São José"] * 40, [TEXTS, *ANSWERS])
    responses, _ = reader.read_file(format_csv(table).encode(encoding), keep=["site"])
    assert responses.answers.tolist() == ANSWERS
    assert responses.columns["site"][0] == "Clínica de São José"


@pytest.mark.parametrize(("spelling", "separator"), [("{}.0", ","), ("{},0", ";"), (" {} ", ",")])
def test_number_formats_are_equivalent(reader, spelling, separator):
    rows = [[spelling.format(value) for value in row] for row in ANSWERS]
    assert reader.read_answers(format_csv([IDS, *rows], delimiter=separator)) == ANSWERS


def test_unclosed_quote_is_refused(reader):
    rows = [[*row, "ok"] for row in TABLE]
    text = format_csv(replace_cell(5, 9, "MARK", rows)).replace("MARK", '"oops')
    assert "Row 6 " in reader.read_error(text).message


@pytest.mark.parametrize(
    "text",
    [
        *(FRAME.to_json(orient=shape) for shape in ("columns", "index", "split", "table")),
        json.dumps(FRAME.to_dict("list")),
        json.dumps(TABLE),
        json.dumps({"count": 40, "responses": RECORDS}),
        json.dumps({"result": {"responses": RECORDS}}),
        json.dumps({"meta": {"count": 40}, "page": {"rows": RECORDS}}),
        json.dumps({"fields": [{"name": name} for name in IDS], "records": RECORDS}),
        json.dumps({"columns": IDS, "rows": ANSWERS}),
        json.dumps({"P": {}} | {f"P{n}": record for n, record in enumerate(RECORDS)}),
        FRAME.rename(index="P{}".format).to_json(),
        json.dumps([{"id": 1, "answers": record} for record in RECORDS]),
    ],
    ids=lambda text: text[:20],
)
def test_json_shapes_are_equivalent(reader, text):
    assert reader.read_answers(text) == ANSWERS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_is_detected_in_any_encoding(reader, encoding):
    assert reader.read_answers(json.dumps(RECORDS).encode(encoding)) == ANSWERS


def test_json_answer_lists_are_keyed_by_item(reader):
    listed = [[{"item": item, "value": value} for item, value in r.items()] for r in RECORDS]
    rotated = [{"answers": each[n % 9 :] + each[: n % 9]} for n, each in enumerate(listed)]
    assert reader.read_answers(json.dumps(rotated)) == ANSWERS


def test_two_json_lists_require_sheet(reader):
    text = json.dumps({"before": RECORDS, "after": RECORDS[:20]})
    assert reader.read_error(text).code == "ambiguous_sheets"
    assert reader.read_answers(text, sheet="after") == ANSWERS[:20]


def test_lone_surrogate_is_replaced(reader):
    text = json.dumps([record | {"note": "ok \ud83d"} for record in RECORDS])
    assert '"ok ?"' in reader.read_summary(text, keep=["note"]).model_dump_json()


def test_json_true_is_not_one(reader):
    error = reader.read_error(json.dumps([*RECORDS, RECORDS[0] | {"phq1": True}]))
    assert error.details["problems"][0]["value"] == "True"


def test_duplicate_json_key_is_refused(reader):
    text = json.dumps(RECORDS).replace('"phq2"', '"phq1": 3, "phq2"', 1)
    assert reader.read_error(text).code == "ambiguous_columns"


def test_gzip_and_zip_are_decompressed(reader, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("survey.csv", format_csv(TABLE))
        archive.writestr("__MACOSX/._survey.csv", "")
    assert reader.read_answers(tmp_path / "export.zip") == ANSWERS
    assert reader.read_answers(gzip.compress(format_csv(TABLE).encode())) == ANSWERS


@pytest.mark.parametrize("content", [b"", b" \n\n", b"phq1\n", b"[]", b"%PDF-1.7\n\0\1", b"PK\3\4"])
def test_file_without_responses_is_refused(reader, content):
    assert reader.read_error(content).message


def test_best_matching_sheet_is_selected(reader, tmp_path):
    offset = [[], [None, "Clinic export"], *([None, *row] for row in TABLE)]
    write_workbook(tmp_path / "a.xlsx", {"Notes": [["Read me"], ["x"]], "Empty": [], "PHQ": offset})
    responses, summary = reader.read_file(tmp_path / "a.xlsx")
    assert (responses.answers.tolist(), summary.sheet, summary.header_row) == (ANSWERS, "PHQ", 3)
    assert '"Notes"' in summary.notes[0]


def test_two_matching_sheets_require_sheet(reader, tmp_path):
    path = tmp_path / "a.xlsx"
    write_workbook(path, {"2023": TABLE, "2024": TABLE[:21]})
    assert reader.read_suggested(path, "ambiguous_sheets") == ANSWERS
    assert reader.read_answers(path, sheet="2024") == ANSWERS[:20]
    assert reader.read_error(path, sheet="2025").details["sheets"] == ["2023", "2024"]


def test_formula_error_is_unknown_value(reader, tmp_path):
    write_workbook(tmp_path / "a.xlsx", {"Data": replace_cell(3, 0, "#DIV/0!")})
    problem = reader.read_error(tmp_path / "a.xlsx").details["problems"][0]
    assert (problem["value"], problem["first_row"]) == ("#DIV/0!", 4)


def test_declared_missing_codes_are_blank(reader, tmp_path):
    frame = pd.DataFrame({"a": [0, 9, 1], "b": [1, 0, 97], "c": [0, 1, 1], "dx": [1, 2, 2]})
    pyreadstat.write_sav(
        frame,
        tmp_path / "a.sav",
        missing_ranges={"a": [9], "b": [{"lo": 90, "hi": 99}]},
        variable_value_labels={"dx": {1: "yes", 2: "no"}},
    )
    instrument = build_instrument({0: "No", 1: "Yes"})
    responses, summary = reader.read_file(tmp_path / "a.sav", instrument, keep=["dx"])
    assert responses.answers.tolist() == [[0, 1, 0], [-1, 0, 1], [1, -1, 1]]
    assert [(v.value, v.label) for v in summary.kept[0].values] == [(1, "yes"), (2, "no")]


@pytest.mark.parametrize("row", [0, 150])
def test_undecodable_spss_cell_affects_only_its_column(reader, tmp_path, row):
    frame = pd.DataFrame(ANSWERS * 5, columns=IDS).assign(name="abc", seen=1e9)
    frame.loc[row, ["name", "seen"]] = "MARKER", 1e15
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_format={"seen": "DATETIME20"})
    data = (tmp_path / "a.sav").read_bytes().replace(b"MARKER", b"M\xfcller")
    assert reader.read_answers(data, independent_rows=True) == ANSWERS * 5
    assert reader.read_answers(data) == ANSWERS * 5
    for name in ("name", "seen"):
        assert reader.read_error(data, keep=[name]).code == "invalid_encoding"
