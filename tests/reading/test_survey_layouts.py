"""Layouts that survey tools and spreadsheets produce."""

import numpy as np
import pytest

from tests.reading.helpers import (
    ANSWERS,
    TABLE,
    build_instrument,
    build_table,
    count_exclusions,
    prepend_column,
    replace_cell,
)
from tests.reading.writers import IDS, LABELS, TEXTS, generate_answers

OPTION_NAMES = [f"{item}___{value}" for item in IDS for value in range(4)]
SPANNING_TEXTS = [cell for text in TEXTS for cell in (text, "", "", "")]


def spread_options(selected, unselected=""):
    return [
        [selected[value] if value == answer else unselected for answer in row for value in range(4)]
        for row in ANSWERS
    ]


def split_item(answers, name, first_moved_row):
    """Return a table in which item 4 moves to a last column from `first_moved_row` on."""
    rows = [
        [*row, ""] if n < first_moved_row else [*row[:3], "", *row[4:], row[3]]
        for n, row in enumerate(answers)
    ]
    return [[*TEXTS, name], *rows]


@pytest.mark.parametrize("selected", [LABELS, range(4), range(1, 5), "xxxx"])
@pytest.mark.parametrize(
    "header",
    [
        [SPANNING_TEXTS, LABELS * 9],
        [
            ["In the last two weeks", *[""] * 35],
            [f"{t} - {label}" for t in TEXTS for label in LABELS],
        ],
    ],
)
def test_surveymonkey_column_per_option(reader, header, selected):
    assert reader.read_answers([*header, *spread_options(selected)]) == ANSWERS


def test_irregular_column_per_option_is_not_misread(reader):
    rows = [SPANNING_TEXTS, LABELS * 9, *spread_options(LABELS)]
    assert reader.read_answers([[*row, ""] for row in rows]) == ANSWERS
    assert reader.read_suggested(replace_cell(1, 6, "Other", rows), "unmatched_item") == ANSWERS
    assert reader.read_error([row[::-1] for row in rows]).code == "ambiguous_columns"


def test_surveymonkey_response_row_is_a_header(reader):
    header = [["Respondent ID", *TEXTS], ["", *["Response"] * 9]]
    assert reader.read_answers([*header, *([n, *row] for n, row in enumerate(ANSWERS))]) == ANSWERS


@pytest.mark.parametrize(
    ("names", "selected", "unselected"),
    [
        (OPTION_NAMES, 1, 0),
        ([f"g/{item}/{label.replace(' ', '_')}" for item in IDS for label in LABELS], True, False),
        ([f"{t} (choice={label})" for t in TEXTS for label in LABELS], "Checked", "Unchecked"),
    ],
)
def test_indicator_column_per_option(reader, names, selected, unselected):
    assert reader.read_answers([names, *spread_options([selected] * 4, unselected)]) == ANSWERS


def test_yes_no_column_per_option(reader):
    instrument = build_instrument({0: "No", 1: "Yes"}, items="ab")
    rows = [["a - No", "a - Yes", "b - No", "b - Yes"], ["No", "", "", "Yes"], ["", "Yes", "", ""]]
    assert reader.read_answers(rows, instrument) == [[0, 1], [1, -1]]


def test_two_selected_options_are_refused(reader):
    rows = replace_cell(5, 0, 1, replace_cell(5, 1, 1, [OPTION_NAMES, *spread_options([1] * 4, 0)]))
    problem = reader.read_error(rows).details["problems"][0]
    assert (problem["code"], problem["rows"]) == ("conflicting_answers", [6])


@pytest.mark.parametrize("selected", [LABELS, range(4)])
def test_unnamed_option_columns_are_suggested(reader, selected):
    rows = prepend_column("id", range(40), [SPANNING_TEXTS, *spread_options(selected)])
    assert reader.read_suggested(rows, "ambiguous_columns") == ANSWERS


@pytest.mark.parametrize("name", [TEXTS[3], f"{TEXTS[3]}.1", "Worn out"])
@pytest.mark.parametrize(("row_count", "first_moved_row"), [(40, 10), (400, 300)])
def test_question_in_two_columns_is_suggested(reader, name, row_count, first_moved_row):
    answers = generate_answers(row_count).tolist()
    rows = split_item(answers, name, first_moved_row)
    assert reader.read_suggested(rows, "ambiguous_columns") == answers


def test_translated_form_in_other_columns_is_suggested(reader):
    rows = [[*row, *[""] * 9] if n % 3 else [*[""] * 9, *row] for n, row in enumerate(ANSWERS)]
    header = [*IDS, *(f"{item}_es" for item in IDS)]
    assert reader.read_suggested([header, *rows], "ambiguous_columns") == ANSWERS


def test_listed_columns_take_their_own_rules(reader):
    rows = [
        [*row[:9], "" if row[9] == "" else row[9] + 1] for row in split_item(ANSWERS, "", 10)[1:]
    ]
    mapping = {
        "columns": {"phq4": ["phq4", "v2"]},
        "values": {"v2": {str(v + 1): v for v in range(4)}},
    }
    assert reader.read_answers([[*IDS, "v2"], *rows], **mapping) == ANSWERS


@pytest.mark.parametrize("pattern", ["MOOD[{}]", "mood/{}", "intake/mood/{}"])
def test_group_prefix_is_ignored(reader, pattern):
    assert reader.read_answers(build_table(ANSWERS, map(pattern.format, IDS))) == ANSWERS


@pytest.mark.parametrize("items", [IDS, TEXTS, [f"Q{number}" for number in range(1, 10)]])
def test_row_per_answer_is_pivoted_by_respondent(reader, items):
    rows = [
        [f"P{n}", item, row[i]] for i, item in enumerate(items) for n, row in enumerate(ANSWERS)
    ]
    header = ["patient", "question", "answer"]
    assert reader.read_suggested([header, *rows], "long_layout") == ANSWERS
    error = reader.read_error([header, *rows, *rows])
    assert (error.code, error.details["mapping_fixes"]) == ("long_layout", False)
    assert "one row per answer" in error.message


def test_redcap_repeating_form_takes_kept_columns_from_base_row(reader):
    names = [f"phq9_{number}" for number in range(1, 10)]
    rows = [
        ["record_id", "redcap_repeat_instrument", "redcap_repeat_instance", "age", "bmi", *names]
    ]
    for record in range(20):
        rows.append([record, "", "", 30 + record, "", *[""] * 9])
        rows.append([record, "vitals", 1, "", 25, *[""] * 9])
        rows += [[record, "phq9", n + 1, "", "", *ANSWERS[2 * record + n]] for n in range(2)]
    mapping = reader.read_error(rows, keep=["age", "bmi"]).details["mapping"]
    responses, summary = reader.read_file(rows, **mapping)
    assert (summary.header_row, responses.answers.tolist()) == (1, ANSWERS)
    assert responses.columns["age"].tolist() == [30 + n // 2 for n in range(40)]
    assert np.isnan(responses.columns["bmi"]).all()


@pytest.mark.parametrize("answers", [ANSWERS, np.eye(9, dtype=int)[[0, 2, 2, 5, 7]].tolist()])
@pytest.mark.parametrize("is_first", [True, False])
def test_unlabelled_totals_row_is_excluded(reader, answers, is_first):
    totals = np.sum(answers, axis=0).tolist()
    rows = [totals, *answers] if is_first else [*answers, totals]
    responses, summary = reader.read_file([IDS, *rows])
    assert (responses.answers.tolist(), count_exclusions(summary)) == (answers, {"footer": 1})


@pytest.mark.parametrize(
    "rows", [[[value] * 9 for value in range(4)], [[0] * 9, TABLE[1], TABLE[1]]]
)
def test_row_that_equals_sum_by_chance_is_kept(reader, rows):
    assert reader.read_answers([IDS, *rows]) == rows


@pytest.mark.parametrize("suffixes", [None, ["", ".1", ".2", ".3"], [""] * 4])
@pytest.mark.parametrize("unselected", ["", 0])
def test_indicators_without_option_names_are_suggested(reader, suffixes, unselected):
    names = [item + suffix for item in IDS for suffix in suffixes] if suffixes else SPANNING_TEXTS
    rows = prepend_column("id", range(40), [names, *spread_options([1] * 4, unselected)])
    assert reader.read_suggested(rows, "ambiguous_columns") == ANSWERS
    assert reader.read_summary(rows, **reader.read_error(rows).details["mapping"]).warnings == ()


def test_indicators_of_another_variable_after_last_item_are_ignored(reader):
    answers = np.minimum(ANSWERS, [3] * 8 + [0])
    indicators = np.eye(3, dtype=int)[np.arange(40) % 3]
    rows = build_table(np.c_[answers, indicators], [*IDS, "arm_a", "arm_b", "arm_c"])
    assert reader.read_answers(rows) == answers.tolist()


def test_option_names_override_column_numbers(reader):
    rows = [row[::-1] for row in spread_options([4, 3, 2, 1])]
    header = [f"{text} - {label}" for text in TEXTS for label in LABELS][::-1]
    assert reader.read_answers([header, *rows]) == ANSWERS


def test_one_based_option_columns_in_another_language_are_shifted(reader):
    rows = [SPANNING_TEXTS, ["nie", "selten", "oft", "immer"] * 9, *spread_options(range(1, 5))]
    assert reader.read_suggested(rows, "unmatched_item") == ANSWERS


@pytest.mark.parametrize(
    ("name", "first_moved_row"), [(f"{TEXTS[3]}.1", 39), ("Feeling tired", 37), ("Worn out", 30)]
)
def test_question_in_two_columns_with_other_blanks_is_suggested(reader, name, first_moved_row):
    answers = np.array(ANSWERS)
    answers[[2, 5, 11, 17], 3], answers[39, 3] = -1, 2
    rows = split_item(np.where(answers < 0, None, answers).tolist(), name, first_moved_row)
    assert reader.read_suggested(rows, "ambiguous_columns") == answers.tolist()


@pytest.mark.parametrize("name", ["screen_negative", "phq9_skipped"])
def test_flag_for_blank_item_is_not_an_answer(reader, name):
    rows = [[*row[:8], "", 1] if n % 4 else [*row, ""] for n, row in enumerate(ANSWERS)]
    expected = [[*row[:8], -1] if n % 4 else row for n, row in enumerate(ANSWERS)]
    assert reader.read_answers([[*IDS, name], *rows]) == expected


@pytest.mark.parametrize("items", [IDS, range(1, 10)])
def test_row_per_answer_is_not_pivoted_by_row_id(reader, items):
    rows = [
        [9 * n + i, item, n, row[i]]
        for n, row in enumerate(ANSWERS)
        for i, item in enumerate(items)
    ]
    header = ["id", "question_id", "patient_id", "value"]
    assert reader.read_suggested([header, *rows], "long_layout") == ANSWERS
