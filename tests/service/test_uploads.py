"""Uploads through the API."""

import gzip

import numpy as np
import pytest
from openpyxl import Workbook

from askless.datasets.storage import load_responses
from tests.harness import assert_error_response, assert_success
from tests.reading.helpers import ANSWERS, TABLE, format_csv, prepend_column, replace_cell
from tests.reading.writers import IDS, WRITERS, generate_answers, write_answers
from tests.reference import get_reference_path

MEAN = pytest.approx(np.sum(ANSWERS, axis=1).mean())


@pytest.fixture
def backend():
    """Reading does not depend on the database, and the dataset tests cover storing on both."""
    return "sqlite"


def get_export_path(name):
    return get_reference_path(f"exports/{name}")


def preview_file(admin, *args, **kwargs):
    return assert_success(admin.post_dataset(*args, path_suffix="/preview", **kwargs), 200)


def import_instrument(admin, route, path, **fields):
    files = {"file": (path.name, path.read_bytes())}
    instrument = assert_success(admin.post(f"/v1/instruments/{route}", files=files, data=fields))
    return assert_success(admin.post("/v1/instruments", json=instrument), 201)


def count_reaching_cutoff(summary, cutoff):
    return sum(each["count"] for each in summary["scores"] if each["score"] >= cutoff)


def test_every_format_is_stored(admin, tmp_path):
    for kind in WRITERS:
        dataset = assert_success(admin.post_dataset(write_answers(tmp_path, ANSWERS, kind)), 201)
        assert (dataset["rows"], dataset["complete_rows"], dataset["mean_score"]) == (40, 40, MEAN)


def test_real_phq9_exports_read_as_published(admin):
    problem = assert_error_response(
        admin.post_dataset(get_export_path("DPQ_D.XPT")), 422, "unknown_value"
    )
    assert 'Column "DPQ010" has "9" 9 times, first in row 1396' in problem["detail"]
    for mapping in (problem["mapping"], {"missing": [7, 9]}):
        sas = preview_file(admin, get_export_path("DPQ_D.XPT"), mapping=mapping)
        assert (sas["file_rows"], sas["complete_rows"], count_reaching_cutoff(sas, 10)) == (
            5_334,
            4_799,
            297,
        )
    spss = assert_success(
        admin.post_dataset(get_export_path("spss_nhanes_DPQ_G.sav"), mapping={"missing": [7, 9]}),
        201,
    )
    assert spss["complete_rows"] == 4_925
    text = preview_file(admin, get_export_path("text_labels_phq9.csv"))
    assert (text["rows"], round(text["mean_score"], 3), count_reaching_cutoff(text, 10)) == (
        682,
        9.903,
        321,
    )


def test_imported_instruments_read_their_exports(admin):
    for name, items, rows in [
        ("spss_efc_cope_usermissing.sav", 9, 908),
        ("qualtrics_panas_mcsd.csv", 33, 10),
    ]:
        instrument = import_instrument(admin, "draft", get_export_path(name), id=f"drafted{items}")
        summary = preview_file(admin, get_export_path(name), instrument["id"])
        assert (len(summary["items"]), summary["file_rows"]) == (items, rows)
    dictionary = get_export_path("redcap_dictionary_bridge2ai.csv")
    gad = import_instrument(admin, "redcap", dictionary, form="q_generic_gad7_anxiety")
    assert [item["scored"] for item in gad["items"]] == [True] * 7 + [False]


def test_error_carries_suggested_mapping(admin):
    names = [f"Q3_{n}" for n in range(1, 10)]
    text = format_csv([names, *np.add(ANSWERS, 1).tolist()])
    problem = assert_error_response(admin.post_dataset(text), 422, "unmatched_item")
    assert (problem["columns"], problem["matches"]) == (names, dict(zip(IDS, names, strict=True)))
    assert (
        assert_success(admin.post_dataset(text, mapping=problem["mapping"]), 201)["mean_score"]
        == MEAN
    )


def test_preview_and_error_store_nothing(admin):
    assert preview_file(admin, format_csv(TABLE))["mean_score"] == MEAN
    assert_error_response(
        admin.post_dataset(format_csv(replace_cell(1, 0, "often"))), 422, "unknown_value"
    )
    assert assert_success(admin.get("/v1/datasets"))["items"] == []


def test_unused_columns_are_not_returned_or_stored(admin, settings):
    rows = prepend_column("email", [f"marker{n}@example.org" for n in range(40)])
    response = admin.post_dataset(format_csv(rows))
    assert assert_success(response, 201)["rows"] == 40
    stored = [path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file()]
    assert not any(b"marker" in content for content in [response.content, *stored])


def test_damaged_and_oversized_files_get_a_problem_document(admin, tmp_path):
    book = Workbook()
    book.active["A1"], book.active["XFD1048576"] = "phq1", 1
    book.save(tmp_path / "sparse.xlsx")
    assert admin.post_dataset(tmp_path / "sparse.xlsx").json()["code"] == "file_too_large"
    assert_error_response(
        admin.post_dataset(gzip.compress(b"phq1\n1\n")[:-9]), 422, "unreadable_file"
    )
    assert_error_response(admin.post_dataset(b"\n"), 422, "no_rows")


def test_repeat_visits_require_respondent_or_independent_rows(admin):
    text = format_csv(prepend_column("patient", [*range(40)] * 2, [*TABLE, *ANSWERS]))
    problem = assert_error_response(admin.post_dataset(text), 422, "possible_repeated_respondents")
    assert preview_file(admin, text, mapping=problem["mapping"])["respondents"] == 40
    independent = preview_file(admin, text, mapping=problem["confirming_mapping"])
    assert (independent["respondents"], independent["duplicate_rows"]) == (None, 0)


def test_split_inherits_duplicates_and_skip_logic(service, admin):
    answers = generate_answers(400).astype(object)
    answers[answers[:, :2].sum(axis=1) < 2, 2:] = ""
    dataset = assert_success(admin.post_dataset(format_csv([IDS, *answers.tolist() * 3])), 201)
    assert dataset["skip_logic"]
    parts = assert_success(admin.post(f"/v1/datasets/{dataset['id']}/split")).values()
    assert {part["skip_logic"] for part in parts} == {dataset["skip_logic"]}
    assert sum(part["duplicate_rows"] for part in parts) == dataset["duplicate_rows"] > 0
    with service.database.begin_read() as tx:
        assert load_responses(tx, dataset["id"]).is_inspected
