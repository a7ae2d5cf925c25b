import pytest

from tests.reading.helpers import (
    ANSWERS,
    TABLE,
    build_instrument,
    count_exclusions,
    format_csv,
    prepend_column,
    replace_cell,
)
from tests.reading.writers import IDS, LABELS, TEXTS, generate_answers

WITH_IDS = prepend_column("id", [f"P{n}" for n in range(40)])
QUESTIONS = [f"Q3_{n}" for n in range(1, 10)]
STEM = "Over the last 2 weeks, how often have you been bothered by these problems?"


@pytest.mark.parametrize(
    "above",
    [[["PHQ-9"]], [["Questionnaire", "PHQ-9"], []], [["sep=,"]], [["Report", *[""] * 8], [""] * 9]],
)
def test_title_rows_are_skipped(reader, above):
    responses, summary = reader.read_file([*above, *TABLE])
    assert (responses.answers.tolist(), summary.header_row) == (ANSWERS, len(above) + 1)


def test_empty_rows_and_columns_are_skipped(reader):
    rows = [["", *row[:4], "", *row[4:], ""] for row in TABLE]
    responses, summary = reader.read_file([*rows[:9], [], [""] * 12, [" "], *rows[9:], []])
    assert responses.answers.tolist() == ANSWERS
    assert (count_exclusions(summary), summary.file_rows) == ({"empty": 4}, 44)


@pytest.mark.parametrize("header", [["", *IDS], IDS])
def test_r_row_names_do_not_shift_columns(reader, header):
    assert (
        reader.read_answers([header, *([n, *row] for n, row in enumerate(ANSWERS, 1))]) == ANSWERS
    )


def test_unnamed_last_column_is_not_row_names(reader):
    rows = [WITH_IDS[0], *([*row, 1] for row in WITH_IDS[1:])]
    assert reader.read_error(rows).code == "ragged_rows"


def test_trailing_separator_does_not_shift_columns(reader):
    assert reader.read_answers([WITH_IDS[0], *([*row, ""] for row in WITH_IDS[1:])]) == ANSWERS


@pytest.mark.parametrize("row", [["P", *[1] * 8], ["Smith", "Jo", *[1] * 9], ["P", *[1] * 9, ""]])
def test_ragged_row_is_refused_without_suggested_skip(reader, row):
    rows = [*WITH_IDS[:5], row, *WITH_IDS[5:]]
    error = reader.read_error(rows)
    assert (error.code, error.details["mapping"]) == ("ragged_rows", {})
    assert "row 6" in error.message
    assert reader.read_answers(rows, skip_rows=error.details["problems"][0]["rows"]) == ANSWERS


def test_many_short_rows_suggest_padding(reader):
    rows = [[*IDS, "comment"], *ANSWERS[:30], *([*row, "seen"] for row in ANSWERS[30:])]
    assert reader.read_suggested(rows, "ragged_rows") == ANSWERS


@pytest.mark.parametrize(
    "below",
    [
        [["Total", *[2] * 9]],
        [["Mean", *[1] * 9], ["SD", *[0.9] * 9], ["Max", *[3] * 9]],
        [["Average score per item", *[1] * 9], ["Total (n=40)", *[2] * 9]],
        [["Gesamt", *[2] * 9]],
        [["Suma", *[2] * 9], ["Media", *[1] * 9]],
        [["Source: clinic records", " 2024"], ["Confidential"]],
        [["Exported by:", "Jo", *[""] * 8]],
    ],
)
def test_footer_rows_are_excluded(reader, below):
    responses, summary = reader.read_file([*WITH_IDS, *below])
    assert (responses.answers.tolist(), count_exclusions(summary)) == (
        ANSWERS,
        {"footer": len(below)},
    )


@pytest.mark.parametrize("label", ["Max", "Mode", "All"])
def test_statistic_below_numeric_ids_is_excluded(reader, label):
    assert reader.read_answers([*prepend_column("id", range(40)), [label, *[3] * 9]]) == ANSWERS


def test_legend_is_excluded(reader):
    key = [[value, label, *[""] * 8] for value, label in enumerate(LABELS)]
    responses, summary = reader.read_file([*WITH_IDS, ["Total", *[30] * 9], [], *key])
    assert (responses.answers.tolist(), count_exclusions(summary)) == (
        ANSWERS,
        {"empty": 1, "footer": 5},
    )


def test_spanning_header_keeps_other_names(reader):
    header = [["Respondent ID", STEM, *[""] * 8, "dx"], ["", *TEXTS, ""]]
    rows = [[n // 2, *row, n % 2] for n, row in enumerate(ANSWERS)]
    responses, summary = reader.read_file([*header, *rows], respondent="Respondent ID", keep=["dx"])
    assert (responses.answers.tolist(), summary.respondents) == (ANSWERS, 20)
    assert responses.columns["dx"].tolist() == [0, 1] * 20


@pytest.mark.parametrize("last", ["Max", "Average", "2024-03-01 10:15:00", "Jo Smith"])
def test_last_respondent_is_not_a_footer(reader, last):
    table = prepend_column("first", ["Average", *["Good"] * 39])
    assert reader.read_answers([*table, [last, 2, *[""] * 8]])[-1] == [2, *[-1] * 8]


def test_partial_last_response_is_not_a_note(reader):
    rows = [IDS, [LABELS[0], *[LABELS[3]] * 8], [LABELS[3], *[""] * 8]]
    assert reader.read_answers(rows) == [[0, *[3] * 8], [3, *[-1] * 8]]


def test_row_without_answers_is_suggested_for_skipping(reader):
    totals = [31, 28, 40, 9, 17, 22, 3, 12, 2]
    assert reader.read_suggested([*TABLE, totals], "unknown_value") == ANSWERS


def test_repeated_header_is_excluded(reader):
    assert reader.read_answers([*TABLE, *TABLE]) == ANSWERS * 2


def test_row_equal_to_numeric_header_is_data(reader):
    instrument = build_instrument({1: "Low", 2: "Mid", 3: "High"}, items="123")
    assert reader.read_answers([[1, 2, 3]] * 3, instrument) == [[0, 1, 2]] * 2


@pytest.mark.parametrize("convert", [int, LABELS.__getitem__])
def test_headerless_file_keeps_first_row(reader, convert):
    assert (
        reader.read_suggested([list(map(convert, row)) for row in ANSWERS], "unmatched_item")
        == ANSWERS
    )


def test_row_numbers_continue_across_chunks(reader):
    rows = [["Title"], IDS, [], *generate_answers(6_000).tolist()]
    problem = reader.read_error(replace_cell(5_000, 2, "x", rows)).details["problems"][0]
    assert (problem["column"], problem["first_row"]) == ("phq3", 5_001)


@pytest.mark.parametrize("header_rows", [2, 3])
@pytest.mark.parametrize("statuses", [(0, 1, 8), ("IP Address", "Survey Preview", "Spam")])
@pytest.mark.parametrize("names", [QUESTIONS, IDS])
def test_qualtrics_previews_and_spam_are_excluded(reader, header_rows, statuses, names):
    header = [
        ["StartDate", "Status", "ResponseId", *names],
        ["Start Date", "Response Type", "Response ID", *(f"{STEM} - {text}" for text in TEXTS)],
        ['{"ImportId":"x"}'] * 12,
    ]
    real, preview, spam = statuses
    rows = [["2024-03-01", real, "R_1", *row] for row in ANSWERS]
    excluded_rows = [["2024-03-01", status, "R_2", *[7] * 9] for status in (preview, preview, spam)]
    responses, summary = reader.read_file([*header[:header_rows], *excluded_rows, *rows])
    assert responses.answers.tolist() == ANSWERS
    assert count_exclusions(summary) == {"preview": 2, "spam": 1}
    assert [item.column for item in summary.items] == names


def test_other_status_column_excludes_no_row(reader):
    assert reader.read_answers(prepend_column("Status", [1, 8] * 20)) == ANSWERS


@pytest.mark.parametrize("wording", ["{text}", STEM + " [{text}]", "{n}. {text}.", "<b>{text}</b>"])
def test_question_text_matches_with_stem_or_markup(reader, wording):
    header = [wording.format(n=n, text=text.upper()) for n, text in enumerate(TEXTS, 1)]
    rows = [[f" {LABELS[value].lower()}." for value in row] for row in ANSWERS]
    assert reader.read_answers(format_csv([header, *rows])) == ANSWERS


def test_redcap_events_are_grouped_by_record(reader):
    rows = prepend_column("redcap_event_name", ["baseline", "week_6"] * 20)
    rows = prepend_column("record_id", [f"{n // 2:03}" for n in range(40)], rows)
    rows.append(["020", "consent", *[""] * 9])
    assert "`respondent`" in reader.read_summary(rows).warnings[-1]
    responses, summary = reader.read_file(rows, respondent="Record ID")
    assert responses.respondent_indices.tolist() == [n // 2 for n in range(40)]
    assert (summary.respondents, count_exclusions(summary)) == (20, {"no_answers": 1})


def test_status_question_excludes_no_row(reader):
    rows = prepend_column("ResponseId", range(40), prepend_column("status", [1, 2] * 20))
    assert reader.read_answers(prepend_column("RecordedDate", ["2024-03-01"] * 40, rows)) == ANSWERS


def test_reordered_second_table_has_no_suggestion(reader):
    error = reader.read_error([*TABLE, *(row[::-1] for row in TABLE)])
    assert (error.code, error.details["mapping_fixes"]) == ("second_header", False)
