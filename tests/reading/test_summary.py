import json

import numpy as np
import pytest

from tests.reading.helpers import ANSWERS, TABLE, format_csv, prepend_column, replace_cell
from tests.reading.writers import IDS, generate_answers


def read_kept_column(reader, cells, separator=",", **mapping):
    text = format_csv(prepend_column("x", cells * (40 // len(cells))), delimiter=separator)
    return reader.read_file(text, keep=["x"], **mapping)[0].columns["x"][: len(cells)].tolist()


def test_summary_counts_options_blanks_and_scores(reader):
    summary = reader.read_summary(replace_cell(1, 0, ""))
    rest = np.array(ANSWERS[1:])
    assert (summary.rows, summary.complete_rows) == (40, 39)
    assert summary.mean_score == pytest.approx(rest.sum(axis=1).mean())
    assert [o.count for o in summary.items[0].options] == np.bincount(rest[:, 0]).tolist()
    assert summary.items[0].missing == 1
    assert [s.score for s in summary.scores for _ in range(s.count)] == sorted(rest.sum(axis=1))
    assert summary.warnings == ()


def test_negative_rest_correlation_warns(reader):
    answers = np.array(ANSWERS)
    answers[:, 4] = 3 - answers[:, 4]
    summary = reader.read_summary([IDS, *answers.tolist()])
    expected = np.corrcoef(answers[:, 4], answers.sum(axis=1) - answers[:, 4])[0, 1]
    assert summary.items[4].rest_correlation == pytest.approx(expected, abs=1e-3)
    assert [warning[:31] for warning in summary.warnings] == ["Item phq5 correlates negatively"]


def test_unused_columns_are_never_quoted(reader):
    rows = prepend_column("email", [f"secret{n}@example.org" for n in range(40)])
    rows = [["Report for secret"], *prepend_column("id", ["secret"] * 40, rows)]
    responses, summary = reader.read_file(rows, respondent="id")
    assert (responses.columns, summary.ignored_columns) == ({}, ("email",))
    assert "secret" not in summary.model_dump_json()
    for raised in ([row[:-1] for row in rows], rows[2:], [*rows, ["secret"] * 12]):
        error = reader.read_error(raised)
        assert "secret" not in error.message + json.dumps(error.details)


def test_shared_rules_skip_kept_columns(reader):
    assert read_kept_column(reader, [7, 9], missing=[7, 9], values={"7": 0}) == [7, 9]


def test_column_rules_apply_to_kept_columns(reader):
    recoded = read_kept_column(reader, [1, 2, 9, 1], values={"x": {"2": 0}}, missing={"x": [9]})
    np.testing.assert_array_equal(recoded, [1, 0, np.nan, 1])


def test_missing_code_in_kept_column_warns(reader):
    summary = reader.read_summary(prepend_column("dx", [1, 2, 2, 9] * 10), keep=["dx"])
    assert '"dx" has "9"' in summary.warnings[0]


def test_kept_text_ignores_case_and_spacing(reader):
    assert read_kept_column(reader, ["No one", "no  ONE ", "None", "NA"]) == [
        "No one",
        "No one",
        "None",
        None,
    ]


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        (["y", "Yes.", "NO", "no.", "N"], ["Yes", "Yes", "NO", "NO", "NO"]),
        (["1", "0", "Yes", "n", "1.0"], [1, 0, 1, 0, 1]),
        (["Y", "N"], ["Y", "N"]),
        (["N", "S", "Y", "No"], ["N", "S", "Y", "No"]),
    ],
)
def test_yes_no_spellings_are_unified(reader, cells, stored):
    assert read_kept_column(reader, cells) == stored


def test_respondent_ids_are_normalized(reader):
    ids = ["007", "7", "7.0", "70", "p1", "P1", "1.1", "1.10", "9" * 20, "9" * 19 + "8"]
    responses, _ = reader.read_file(prepend_column("id", ids * 4), respondent="id")
    assert responses.respondent_indices[:10].tolist() == [0, 0, 0, 1, 2, 2, 3, 4, 5, 6]


def test_rounded_ids_are_refused(reader):
    rows = prepend_column("id", ["4.85778E+11"] * 40)
    assert "rounded" in reader.read_error(rows, respondent="id").message


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "2"], [1.5, 2]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["TRUE", "false"], [1, 0]),
    ],
)
def test_decimal_mark_is_inferred_per_column(reader, cells, numbers):
    assert read_kept_column(reader, cells, ";") == numbers


def test_ambiguous_number_requires_decimal(reader):
    error = reader.read_error(prepend_column("x", ["1,234"] * 40), keep=["x"])
    assert error.code == "ambiguous_number"
    assert read_kept_column(reader, ["1,234"], decimal=",") == [1.234]
    assert read_kept_column(reader, ["1,234"], decimal=".") == [1234]


def test_text_in_numeric_kept_column_is_refused(reader):
    rows = prepend_column("dx", [0, 1] * 19 + [1, "pending"], TABLE)
    assert reader.read_error(rows, keep=["dx"]).details["mapping"]["missing"] == {"dx": ["pending"]}


def test_duplicate_rows_count_once_without_respondent(reader):
    rows = prepend_column("id", range(600), [IDS, *generate_answers(200).tolist() * 3])
    summary = reader.read_summary(rows)
    assert (summary.rows, summary.respondents) == (600, pytest.approx(200, abs=3))
    assert "far more than by chance" in summary.warnings[0]
    named = reader.read_summary(rows, respondent="id")
    assert (named.respondents, named.warnings) == (600, ())
