import json
import pickle

import pytest

from askless_engines.data.instrument import EMPTY_INSTRUMENT
from tests.reading.helpers import ANSWERS, TABLE, prepend_column
from tests.reading.writers import IDS, TEXTS


@pytest.mark.parametrize(
    ("header", "matched_by"),
    [
        ([f" PHQ_{n} " for n in range(1, 10)], "id"),
        ([f"dpq0{n}0" for n in range(1, 10)], "alias"),
        (TEXTS, "text"),
    ],
)
def test_columns_match_by_id_alias_or_text(reader, header, matched_by):
    responses, summary = reader.read_file([row[::-1] for row in [header, *ANSWERS]])
    assert responses.answers.tolist() == ANSWERS
    assert {item.matched_by for item in summary.items} == {matched_by}


def test_unmatched_item_requires_null_column(reader):
    rows = [row[:8] for row in TABLE]
    error = reader.read_error(rows)
    assert "Item phq9 matches no column" in error.message
    assert error.details["columns"] == IDS[:8]
    assert error.details["mapping"] == {"columns": {"phq9": None}}
    summary = reader.read_summary(rows, columns={"phq9": None})
    assert (summary.rows, summary.complete_rows, summary.mean_score) == (40, 0, None)


@pytest.mark.parametrize("other_name", ["phq9", "PHQ-9", "DPQ090", TEXTS[8]])
def test_two_candidate_columns_are_refused(reader, other_name):
    rows = prepend_column(other_name, [sum(row) + 10 for row in ANSWERS])
    assert len(reader.read_error(rows).details["problems"][0]["candidates"]) == 2
    assert reader.read_suggested(rows, "ambiguous_columns") == ANSWERS


def test_one_column_cannot_hold_two_items(reader):
    error = reader.read_error(TABLE, columns={"phq1": "phq1", "phq2": "phq1"})
    assert error.code == "ambiguous_columns"


def test_mapping_overrides_names(reader):
    swapped = reader.read_answers(TABLE, columns={"phq1": "phq2", "phq2": "phq1"})
    assert swapped == [[row[1], row[0], *row[2:]] for row in ANSWERS]


@pytest.mark.parametrize("name", ["Q3_{}", "phq9_{}", "phq0{}", "item {} score"])
def test_numbered_series_overrides_single_match(reader, name):
    rows = [[name.format(n) for n in range(1, 10)], *ANSWERS]
    rows = prepend_column("PHQ9", map(sum, ANSWERS), rows)
    assert reader.read_suggested(rows, "unmatched_item") == ANSWERS


def test_similar_text_is_suggested(reader):
    header = [*TEXTS[:2], "Trouble sleeping, or sleeping too much", *TEXTS[3:]]
    assert reader.read_suggested([header, *ANSWERS], "unmatched_item") == ANSWERS


def test_suggestions_are_combined(reader):
    rows = [[f"Q{n}" for n in range(1, 10)], *([v + 1 for v in row] for row in ANSWERS)]
    rows.append([-99, *[1] * 8])
    assert reader.read_suggested(rows, "unmatched_item") == [*ANSWERS, [-1, *[0] * 8]]
    assert "-99" in {
        problem.get("value") for problem in reader.read_error(rows).details["problems"]
    }


@pytest.mark.parametrize(
    ("mapping", "code"),
    [
        ({"columns": {"phq10": "phq1"}}, "unknown_item"),
        ({"columns": {"phq1": "Q1"}}, "unknown_column"),
        ({"keep": ["diagnosis"]}, "unknown_column"),
        ({"respondent": "id"}, "unknown_column"),
        ({"missing": {"age": [999]}}, "unknown_column"),
        ({"values": {"dx": {"2": 0}}}, "unknown_column"),
    ],
)
def test_unknown_names_in_mapping_are_refused(reader, mapping, code):
    assert reader.read_suggested(TABLE, code, **mapping) == ANSWERS


def test_plain_table_stores_only_kept_columns(reader):
    rows = [["name", "age", "improved"], ["Jo", 31, 1], ["Al", "", 0], ["Bo", -99, 1]]
    assert reader.read_error(rows, EMPTY_INSTRUMENT).details["mapping"] == {
        "keep": ["age", "improved"]
    }
    responses, summary = reader.read_file(
        rows, EMPTY_INSTRUMENT, keep=["age", "improved"], missing=[-99]
    )
    assert list(responses.columns) == ["age", "improved"]
    assert (summary.rows, summary.complete_rows, summary.mean_score) == (3, 1, None)


def test_error_survives_pickling(reader):
    error = reader.read_error([row[:8] for row in TABLE])
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.code, copy.message) == (error.code, error.message)
    assert copy.details == json.loads(json.dumps(error.details))
