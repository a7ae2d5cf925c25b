"""Files that count options from 1 where the instrument counts from 0, and the other way round."""

import numpy as np
import pytest

from tests.reading.helpers import ANSWERS, build_instrument, build_table
from tests.reading.writers import PHQ9

FROM_ONE = {"1": 0, "2": 1, "3": 2, "4": 3}
MILD = np.minimum(ANSWERS, 2)
ONE_TO_FIVE = build_instrument({1: "Never", 2: "Rarely", 3: "Sometimes", 4: "Often", 5: "Always"})


def repeat_codes(*counts):
    """Return three columns that each have `counts[0]` 1s, `counts[1]` 2s, and so on."""
    return np.repeat(range(1, len(counts) + 1), counts)[:, None] * [1, 1, 1]


def test_one_based_codes_are_refused(reader):
    assert reader.read_error(build_table(np.add(ANSWERS, 1))).details["mapping"] == {
        "values": FROM_ONE
    }


def test_one_based_codes_without_maximum_are_refused(reader):
    assert reader.read_suggested(build_table(MILD + 1), "possible_offset") == MILD.tolist()


def test_one_out_of_range_code_shifts_every_column(reader):
    answers = MILD.copy()
    answers[7, 3] = 3
    assert reader.read_suggested(build_table(answers + 1), "unknown_value") == answers.tolist()


@pytest.mark.parametrize(
    ("answers", "code"), [(ANSWERS, "unknown_value"), (MILD, "possible_offset")]
)
def test_only_one_based_columns_are_shifted(reader, answers, code):
    shifted = np.add(answers, [0, 0, 0, 0, 0, 0, 0, 1, 1])
    assert reader.read_suggested(build_table(shifted), code) == np.asarray(answers).tolist()


@pytest.mark.parametrize("mapping", [{"missing": [4]}, {"values": {"4": 3}}, {"values": {"1": 0}}])
def test_mapping_that_masks_offset_is_refused(reader, mapping):
    assert reader.read_error(build_table(np.add(ANSWERS, 1)), **mapping).details["problems"]


def test_partial_shift_is_completed(reader):
    rows = build_table(np.add(ANSWERS, 1))
    assert reader.read_suggested(rows, "unknown_value", values={"1": 0, "2": 1}) == ANSWERS


def test_identity_mapping_confirms_codes(reader):
    assert (
        reader.read_answers(build_table(MILD + 1), values={"1": 1, "2": 2, "3": 3})
        == (MILD + 1).tolist()
    )


def test_mixed_coding_has_no_suggestion(reader):
    error = reader.read_error(build_table([*ANSWERS, *np.add(ANSWERS, 1)]))
    assert (error.code, error.details["mapping_fixes"]) == ("mixed_coding", False)


def test_zero_based_codes_are_refused(reader):
    instrument = build_instrument({1: "Low", 2: "Mid", 3: "High"})
    rows = [[0, 1, 2], [1, 1, 0], [2, 2, 1]]
    assert reader.read_suggested([["a", "b", "c"], *rows], "unknown_value", instrument) == rows


@pytest.mark.parametrize("rows", [1, 2, 40])
def test_file_without_zeros_gets_both_mappings(reader, rows):
    numbers = MILD[:rows] + 1
    error = reader.read_error(build_table(numbers))
    assert '{"values": {"0": 0, "1": 1, "2": 2, "3": 3}}' in error.message
    shifted, confirming = error.details["mapping"], error.details["confirming_mapping"]
    assert reader.read_answers(build_table(numbers), **shifted) == (numbers - 1).tolist()
    assert reader.read_answers(build_table(numbers), **confirming) == numbers.tolist()


def test_confirming_mapping_keeps_other_suggestions(reader):
    rows = build_table(MILD + 1, [f"Q3_{n}" for n in range(1, 10)])
    error = reader.read_error(rows)
    assert "may count options from 1" in error.message
    assert reader.read_answers(rows, **error.details["confirming_mapping"]) == (MILD + 1).tolist()


def test_confirming_mapping_covers_all_items(reader):
    from_zero = build_instrument({0: "Low", 1: "Mid", 2: "High"}, items="d").items
    instrument = ONE_TO_FIVE.model_copy(update={"items": ONE_TO_FIVE.items + from_zero})
    rows = build_table([[2, 3, 4, 1]], "abcd")
    confirming = reader.read_error(rows, instrument).details["confirming_mapping"]
    assert reader.read_answers(rows, instrument, **confirming) == [[1, 2, 3, 1]]


def test_one_zero_confirms_short_file(reader):
    rows = [[2, 3, 1, 2, 2, 1, 3, 1, 0], [3, 3, 2, 3, 1, 2, 2, 1, 1]]
    responses, summary = reader.read_file(build_table(rows))
    assert (responses.answers.tolist(), summary.warnings) == (rows, ())


def test_outlier_zero_does_not_confirm_long_file(reader):
    numbers = MILD + 1
    numbers[3, 4] = 0
    assert reader.read_suggested(build_table(numbers), "possible_offset") == (numbers - 1).tolist()


def test_binary_item_zeros_do_not_confirm_other_items(reader):
    yes_no = build_instrument({1: "Yes", 0: "No"}, items=["treated"]).items
    instrument = PHQ9.model_copy(update={"items": PHQ9.items + yes_no})
    rows = build_table(np.c_[MILD[:4] + 1, [1, 0, 0, 1]], instrument.item_ids)
    expected = np.c_[MILD[:4], [0, 1, 1, 0]].tolist()
    assert reader.read_suggested(rows, "possible_offset", instrument) == expected


@pytest.mark.parametrize(
    "counts",
    [
        (22, 41, 26, 10),
        (11, 10, 10, 4),
        (0, 4, 3, 3),
        (2, 6, 4, 0),
        (25, 9, 4, 2),
        (1, 1),
        (2, 1, 0, 1),
        (0, 0, 1),
    ],
)
def test_file_without_maximum_gets_both_mappings(reader, counts):
    numbers = repeat_codes(*counts)
    rows = build_table(numbers, "abc")
    assert reader.read_suggested(rows, "possible_offset", ONE_TO_FIVE) == numbers.tolist()
    confirming = reader.read_error(rows, ONE_TO_FIVE).details["confirming_mapping"]
    assert reader.read_answers(rows, ONE_TO_FIVE, **confirming) == (numbers - 1).tolist()


def test_one_highest_answer_confirms_one_based_items(reader):
    numbers = repeat_codes(0, 0, 1, 1, 1)
    assert reader.read_answers(build_table(numbers, "abc"), ONE_TO_FIVE) == (numbers - 1).tolist()


def test_bipolar_scale_may_be_zero_based(reader):
    instrument = build_instrument({-1: "Worse", 0: "Same", 1: "Better"})
    rows = [[0, 1, 0], [1, 0, 1]] * 5
    assert reader.read_suggested(build_table(rows, "abc"), "possible_offset", instrument) == rows


@pytest.mark.parametrize(
    ("options", "numbers", "positions"),
    [({1: "Yes", 0: "No"}, [1, 1, 1], [0, 0, 0]), ({0: "1", 1: "2", 2: "3"}, [3, 3, 3], [2, 2, 2])],
)
def test_codes_with_one_interpretation_are_read(reader, options, numbers, positions):
    assert (
        reader.read_answers(build_table([numbers] * 20, "abc"), build_instrument(options))
        == [positions] * 20
    )
