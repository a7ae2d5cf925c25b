"""Columns whose name, question text, neighbors and values do not agree."""

import numpy as np
import pytest

from tests.reading.helpers import ANSWERS, TABLE, build_instrument, build_table
from tests.reading.writers import IDS, PHQ9, TEXTS

FLAGS = (np.sum(ANSWERS, axis=1) >= 10).astype(int)
SHORT_TEXTS = [
    *("Little interest in doing things", "Feeling down", "Trouble sleeping or sleeping too much"),
    *("Tired, little energy", "Poor appetite", "Feeling bad about yourself"),
    *("Trouble concentrating", "Moving or speaking slowly", "Better off dead"),
]


def swap_items(row, first, second):
    swapped = list(row)
    swapped[first], swapped[second] = row[second], row[first]
    return swapped


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("phq_suicide", "PHQ-9"),
        ("selfharm", "PHQ 9"),
        ("phq_9_harm", "PHQ9"),
        ("phq_suicide", "phq9"),
    ],
)
@pytest.mark.parametrize("is_first", [True, False])
def test_flag_named_like_item_is_refused(reader, name, flag, is_first):
    rows = build_table(np.c_[ANSWERS, FLAGS], [*IDS[:8], name, flag])
    rows = [[row[-1], *row[:-1]] for row in rows] if is_first else rows
    assert reader.read_suggested(rows, "conflicting_evidence") == ANSWERS


def test_flag_without_alternative_has_no_suggestion(reader):
    rows = build_table(np.c_[np.array(ANSWERS)[:, :8], FLAGS], [*IDS[:8], "PHQ-9"])
    error = reader.read_error(rows)
    assert (error.code, error.details["mapping"]) == ("conflicting_evidence", {})
    assert reader.read_summary(rows, columns={"phq9": "PHQ-9"}).complete_rows == 40


def test_severity_band_named_like_item_is_refused(reader):
    bands = np.digitize(np.sum(ANSWERS, axis=1), [5, 10, 15])
    rows = build_table(np.c_[np.array(ANSWERS)[:, :8], bands], [*IDS[:8], "PHQ-9"])
    assert reader.read_error(rows).code == "conflicting_evidence"


def test_unnumbered_neighbor_is_suggested_for_unmatched_item(reader):
    rows = build_table(ANSWERS, [*IDS[:8], "phq_suicide"])
    assert reader.read_suggested(rows, "unmatched_item") == ANSWERS


@pytest.mark.parametrize("texts", [TEXTS, SHORT_TEXTS])
def test_text_that_contradicts_name_is_suggested(reader, texts):
    rows = [IDS, *(swap_items(row, 2, 8) for row in [texts, *ANSWERS])]
    rows = [
        ["ResponseId", *rows[0]],
        ["Response ID", *rows[1]],
        ['{"ImportId":"x"}'] * 10,
        *([n, *row] for n, row in enumerate(rows[2:])),
    ]
    assert reader.read_suggested(rows, "conflicting_evidence") == ANSWERS


def test_name_and_text_in_one_title_must_agree(reader):
    titles = [
        f"G[{name}]. Bothered by [{text}]"
        for name, text in zip(IDS, swap_items(TEXTS, 0, 1), strict=True)
    ]
    rows = [titles, *(swap_items(row, 0, 1) for row in ANSWERS)]
    assert reader.read_suggested(rows, "conflicting_evidence") == ANSWERS


def test_text_of_another_question_is_refused(reader):
    texts = [*TEXTS[:8], "How difficult have these problems made your work?"]
    assert reader.read_error([IDS, texts, *ANSWERS]).code == "conflicting_evidence"


def test_columns_numbered_from_zero_are_not_shifted(reader):
    names = [f"phq{number}" for number in range(10)]
    assert reader.read_suggested(build_table(ANSWERS, names[:9]), "unmatched_item") == ANSWERS
    error = reader.read_error(build_table(np.c_[ANSWERS, FLAGS], names))
    assert (error.code, error.details["mapping_fixes"]) == ("conflicting_evidence", False)


@pytest.mark.parametrize(
    "names",
    [
        [*IDS[:8], "PHQ 9", "phq10"],
        [*IDS, "phq_difficulty"],
        [*IDS[:8], "sex", "phq9"],
        ["phq1", "phq10", *IDS[1:]],
        [*IDS[:2], "phq_screen_positive", *IDS[2:]],
        [name for item in IDS for name in (item, f"{item}_flag")],
    ],
)
def test_other_columns_beside_items_are_no_conflict(reader, names):
    columns = dict(zip(IDS, np.transpose(ANSWERS), strict=True))
    values = [columns.get(name.replace("PHQ ", "phq"), FLAGS) for name in names]
    assert reader.read_answers(build_table(np.transpose(values), names)) == ANSWERS


def test_item_with_another_id_style_is_no_conflict(reader):
    added = build_instrument({0: "No", 1: "Yes"}, items=["treated"]).items
    instrument = PHQ9.model_copy(update={"items": PHQ9.items + added})
    rows = build_table(np.c_[ANSWERS, FLAGS], [*TABLE[0], "treated"])
    assert reader.read_summary(rows, instrument).complete_rows == 40


@pytest.mark.parametrize(
    ("names", "derived"),
    [
        ([*IDS[:8], "suicide", "phq9"], FLAGS),
        ([*IDS[:8], "suicide", "PHQ9"], np.digitize(np.sum(ANSWERS, axis=1), [5, 10, 15])),
        ([*TEXTS[:8], "Thoughts of self-harm", "PHQ9"], FLAGS),
    ],
)
def test_derived_column_does_not_replace_renamed_item(reader, names, derived):
    rows = build_table(np.c_[ANSWERS, derived], names)
    assert reader.read_suggested(rows, "conflicting_evidence") == ANSWERS


def test_flag_with_short_text_is_refused(reader):
    rows = np.c_[np.array(ANSWERS)[:, :8], FLAGS].tolist()
    error = reader.read_error([IDS, [*TEXTS[:8], "Screen positive"], *rows])
    assert (error.code, error.details["mapping_fixes"]) == ("conflicting_evidence", False)


def test_rarely_endorsed_item_in_sequence_is_no_conflict(reader):
    answers = np.minimum(ANSWERS, [3] * 8 + [1])
    assert reader.read_answers(build_table(answers, [*IDS[:8], "PHQ9"])) == answers.tolist()
