"""A suggested mapping keeps real answers, and its message states what it changes."""

import numpy as np
import pytest

from tests.reading.helpers import ANSWERS, TABLE, build_instrument, build_table, replace_cell
from tests.reading.writers import IDS, LABELS, generate_answers


@pytest.mark.parametrize("top_rows", [1, 3, 12])
@pytest.mark.parametrize("first_code", [0, 1])
def test_extra_option_has_no_suggestion(reader, top_rows, first_code):
    rows = build_table(np.add([*ANSWERS, *[[4] * 9] * top_rows], first_code))
    details = reader.read_error(rows).details
    assert (details["mapping"], details["mapping_fixes"]) == ({}, False)


def test_rare_extra_option_in_healthy_sample_is_not_blanked(reader):
    answers = generate_answers(2_000)
    answers[(answers.sum(axis=1) > 22)[:, None] & (answers == 3) & (np.arange(9) % 3 == 0)] = 4
    error = reader.read_error(build_table(answers))
    assert error.details["mapping"] == {}
    assert "extra option" in error.message


def test_missing_code_next_to_scale_is_not_blanked_if_common(reader):
    instrument = build_instrument({value: f"Level {'abcdef'[value - 1]}" for value in range(1, 7)})
    rows = build_table([[value] * 3 for value in range(1, 8)] * 5, "abc")
    assert reader.read_error(rows, instrument).details["mapping"] == {}


@pytest.mark.parametrize("word", ["Not sure", "Most days"])
def test_single_unknown_word_is_neither_blanked_nor_guessed(reader, word):
    rows = build_table(np.array(LABELS)[np.minimum(ANSWERS, 2)])
    assert reader.read_error(replace_cell(1, 1, word, rows)).details["mapping"] == {}


def test_message_counts_blanked_answers_and_rows(reader):
    error = reader.read_error(
        replace_cell(3, 1, 99, replace_cell(3, 4, 99, replace_cell(9, 4, 99)))
    )
    change = 'reads "99" as missing in "phq2", "phq5" (3 answers in 2 rows)'
    assert error.details["changes"] == [change]
    assert change in error.message


def test_message_names_every_change(reader):
    names = [f"Q{number}" for number in range(1, 10)]
    rows = [*build_table(np.add(ANSWERS, 1), names), np.linspace(1.1, 1.9, 9).tolist()]
    error = reader.read_error(rows, keep=["age"])
    top = np.equal(ANSWERS, 3)
    assert (
        f'reads "4" as 3 in 9 columns ({top.sum()} answers in {top.any(axis=1).sum()} rows)'
        in error.message
    )
    assert 'reads phq9 from "Q9" (41 answers in 41 rows)' in error.message
    assert "skips row 42 (9 answers in 1 row)" in error.message
    assert "sets `keep` to []" in error.message


@pytest.mark.parametrize(
    "codes",
    [
        ["A1", "A2", "A3", "A4"],
        ["AO01", "AO02", "AO03", "AO04"],
        ["1. Nunca", "2. Varios días", "3. Más de la mitad", "4. Casi siempre"],
        ["4 = Never", "3 = Sometimes", "2 = Often", "1 = Always"],
        ["not_at_all", "several_days", "more_than_half_the", "nearly_every_day"],
        [10, 20, 30, 40],
    ],
)
def test_ordinal_codes_are_suggested(reader, codes):
    assert reader.read_suggested(build_table(np.array(codes)[ANSWERS]), "unknown_value") == ANSWERS


def test_ordinal_codes_need_not_all_occur(reader):
    answers = np.minimum(ANSWERS, 2)
    rows = build_table(np.array(["A1", "A2", "A3"])[answers])
    assert reader.read_suggested(rows, "unknown_value") == answers.tolist()


@pytest.mark.parametrize("label", ["Less than half the days", "Not every day", "A5"])
def test_label_with_another_meaning_has_no_suggestion(reader, label):
    rows = [IDS, *np.array(["A1", "A2", "A3", "A4"])[ANSWERS].tolist()] if label == "A5" else TABLE
    assert not reader.read_error([*rows, [label] * 9]).details["mapping_fixes"]


def test_extra_option_in_one_item_is_not_blanked(reader):
    answers = generate_answers(300)
    answers[np.flatnonzero(answers[:, 8] == 3)[:3], 8] = 4
    assert reader.read_error(build_table(answers)).details["mapping"] == {}


@pytest.mark.parametrize("codes", [[1, 2, 3, 7], [1, 6, 7, 8], [0, 1, 2, 8], [0, 3, 6, 9]])
def test_common_code_is_not_blanked_while_an_option_is_unused(reader, codes):
    """Qualtrics gives a re-created choice the next free code."""
    assert reader.read_error(build_table(np.array(codes)[ANSWERS])).details["mapping"] == {}


@pytest.mark.parametrize("code", [-1, 9, 99])
def test_missing_code_is_suggested_in_healthy_sample(reader, code):
    answers = np.minimum(ANSWERS, 2)
    answers[:10, 4] = -1
    rows = build_table(np.where(answers < 0, code, answers))
    assert reader.read_suggested(rows, "unknown_value") == answers.tolist()
