import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from askless.tabular.errors import FileImportError
from tests.reading.helpers import (
    ANSWERS,
    TABLE,
    build_instrument,
    build_table,
    prepend_column,
    replace_cell,
)
from tests.reading.writers import IDS, LABELS


def test_unknown_value_reports_column_count_and_row(reader):
    error = reader.read_error(replace_cell(3, 1, 9, replace_cell(8, 1, 9, replace_cell(9, 4, 7))))
    assert 'Column "phq2" has "9" 2 times, first in row 4' in error.message
    assert error.details["mapping"] == {"missing": [7, 9]}


@pytest.mark.parametrize("blank", ["", " ", "NA", "n/a", "NaN", "NULL", ".", "-", "#N/A", "#NULL!"])
def test_blanks_are_missing(reader, blank):
    assert reader.read_answers(replace_cell(1, 0, blank))[0][0] == -1


@pytest.mark.parametrize("cell", ["None", "-1", "\N{MINUS SIGN}1", "1.5", "1-2", "2?", "1,2", "<1"])
def test_other_cells_are_unknown(reader, cell):
    assert reader.read_error(replace_cell(1, 0, cell)).details["problems"][0]["value"] == cell


def test_option_labels_override_blanks(reader):
    instrument = build_instrument({0: "None", 1: "Some", 2: "N/A"})
    rows = [["a", "b", "c"], ["none", "N/A", ""], ["Some", "NA", "n/a"]]
    assert reader.read_answers(rows, instrument) == [[0, 2, -1], [1, -1, 2]]


@pytest.mark.parametrize("label", ["N/A", "Not applicable"])
def test_ambiguous_na_is_refused(reader, label):
    rows = [["a", "b", "c"], ["NA", "Some", "Some"]]
    assert reader.read_error(rows, build_instrument({0: "Some", 1: label})).code == "unknown_value"


def test_symbols_distinguish_labels(reader):
    instrument = build_instrument({0: "<1 hour", 1: "1 hour", 2: "1-2 hours", 3: "12 hours"})
    rows = [["a", "b", "c"], ["< 1 Hour", "1 \N{EN DASH} 2 hours", "12 hours"]]
    assert reader.read_answers(rows, instrument) == [[0, 2, 3]]


def test_ambiguous_numeric_label_is_refused(reader):
    instrument = build_instrument({0: "1", 1: "2", 2: "3"}, items="ab")
    assert reader.read_error([["a", "b"], [1, 2], [2, 1]], instrument).code == "unknown_value"
    assert reader.read_answers([["a", "b"], [1, 3], [3, 2]], instrument) == [[0, 2], [2, 1]]


@pytest.mark.parametrize(
    "spelling", ["{value} - {label}", "{label} ({value})", "{position}. {label}"]
)
def test_numbered_labels_match(reader, spelling):
    texts = [
        spelling.format(value=v, position=v + 1, label=label) for v, label in enumerate(LABELS)
    ]
    assert reader.read_answers(build_table(np.array(texts)[ANSWERS])) == ANSWERS


def test_typo_and_nonresponse_get_suggestions(reader):
    rows = replace_cell(1, 0, "Severl days", replace_cell(2, 0, "Prefer not to say"))
    assert reader.read_error(rows).details["mapping"] == {
        "values": {"Severl days": 1},
        "missing": ["Prefer not to say"],
    }


def test_foreign_labels_are_not_suggested_as_missing(reader):
    rows = build_table(np.array(["nie", "selten", "oft", "immer"])[ANSWERS])
    assert reader.read_error(rows).details["mapping"] == {}
    assert (
        reader.read_answers(rows, values={"Nie": 0, "Selten": 1, "Oft": 2, "Immer": 3}) == ANSWERS
    )


def test_column_rules_override_shared_rules(reader):
    rows = replace_cell(1, 0, 9, replace_cell(1, 1, 9))
    assert reader.read_answers(rows, missing=[9], values={"phq2": {"9": 3}})[0][:2] == [-1, 3]
    assert reader.read_error(rows, missing={"phq1": [9]}).details["problems"][0]["item"] == "phq2"


def test_rule_to_unknown_option_is_refused(reader):
    assert reader.read_error(replace_cell(1, 0, "x"), values={"x": 5}).code == "unknown_value"


CELLS = st.sampled_from([0, 1, 2, 3, 4, 9, -1, "", "NA", "x", "2.0", "Several days", "Total", '"'])


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8), CELLS), max_size=12))
def test_mapping_fixes_is_accurate(reader, edits):
    rows = TABLE
    for edit in edits:
        rows = replace_cell(*edit, rows)
    mapping = {}
    try:
        reader.read_file(rows)
    except FileImportError as error:
        if not error.details["mapping_fixes"]:
            return
        mapping = error.details["mapping"]
    summary = reader.read_summary(rows, **mapping)
    assert summary.rows + sum(each.count for each in summary.left_out) == 40


def test_pandas_sas_zeros_are_zeros(reader):
    rows = [[value or "5.397605346934028e-79" for value in row] for row in ANSWERS]
    assert reader.read_answers([IDS, *rows]) == ANSWERS


def test_non_answer_column_quotes_three_values(reader):
    rows = prepend_column("email", [f"person{n}@example.org" for n in range(40)])
    details = reader.read_error(rows, columns={"phq1": "email"}).details
    assert (len(details["problems"]), details["mapping_fixes"]) == (3, False)


@pytest.mark.parametrize("top_row_count", [1, 5])
def test_unknown_label_maps_to_unused_option(reader, top_row_count):
    answers = [[min(value, 2) for value in row] for row in ANSWERS] + [[3] * 9] * top_row_count
    words = [*LABELS[:3], "Always"]
    rows = [TABLE[0], *([words[value] for value in row] for row in answers)]
    assert reader.read_suggested(rows, "unknown_value") == answers


def test_recurring_unknown_label_has_no_suggestion(reader):
    rows = [TABLE[0], *([LABELS[value] for value in row] for row in ANSWERS), *[["Often"] * 9] * 2]
    details = reader.read_error(rows).details
    assert (details["mapping"], details["mapping_fixes"]) == ({}, False)
