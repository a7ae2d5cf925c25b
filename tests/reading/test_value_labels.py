"""SPSS and Stata files whose codes have value labels."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from tests.reading.helpers import ANSWERS
from tests.reading.writers import IDS, LABELS

REVERSED = 3 - np.array(ANSWERS)


@pytest.fixture(params=["sav", "dta"])
def write_labelled(request, tmp_path):
    def write_file(answers, labels, columns=IDS):
        path, frame = tmp_path / f"a.{request.param}", pd.DataFrame(answers, columns=IDS)
        writer = getattr(pyreadstat, f"write_{request.param}")
        writer(frame, path, variable_value_labels=dict.fromkeys(columns, labels))
        return path

    return write_file


def test_value_labels_override_codes(reader, write_labelled):
    mild = np.minimum(ANSWERS, 2)
    responses, summary = reader.read_file(write_labelled(mild + 1, dict(enumerate(LABELS, 1))))
    assert responses.answers.tolist() == mild.tolist()
    assert "value labels" in summary.notes[0]
    descending = write_labelled(3 - np.array(ANSWERS), dict(enumerate(reversed(LABELS))))
    assert reader.read_answers(descending) == ANSWERS


def test_stale_value_labels_are_refused(reader, write_labelled):
    path = write_labelled(ANSWERS, dict(enumerate(LABELS, 1)))
    assert reader.read_error(path).details["problems"][0]["value"] == "0"
    assert reader.read_answers(path, values={str(n): n for n in range(4)}) == ANSWERS


def test_foreign_labels_on_other_codes_are_refused(reader, write_labelled):
    mild = np.minimum(ANSWERS, 2)
    path = write_labelled(mild + 1, {1: "nie", 2: "selten", 3: "oft", 4: "immer"})
    assert reader.read_suggested(path, "unknown_value") == mild.tolist()


def test_nonresponse_label_overrides_option_value(reader, write_labelled):
    path = write_labelled(ANSWERS, {0: "Not at all", 3: "Don't know"})
    expected = np.where(np.equal(ANSWERS, 3), -1, ANSWERS)
    assert (
        reader.read_suggested(path, "unknown_value")
        == expected[(expected >= 0).any(axis=1)].tolist()
    )


@pytest.mark.parametrize(
    "labels",
    [
        {3: "Never", 2: "Sometimes", 1: "Often", 0: "Always"},
        {3: "Nunca", 2: "Varios días", 1: "Más de la mitad", 0: "Casi todos los días"},
        {3: "Never", 0: "Daily"},
        {3: "Not at all"},
    ],
)
def test_descending_labels_determine_direction(reader, write_labelled, labels):
    assert reader.read_suggested(write_labelled(REVERSED, labels), "unknown_value") == ANSWERS


def test_labels_without_direction_have_no_suggestion(reader, write_labelled):
    path = write_labelled(REVERSED, dict(enumerate(["stale", "często", "czasem", "wcale"])))
    error = reader.read_error(path)
    assert (error.details["mapping"], error.details["mapping_fixes"]) == ({}, False)
    assert 'with the label "wcale"' in error.message
    assert reader.read_answers(path, values={"wcale": 0, "2": 1, "1": 2, "0": 3}) == ANSWERS


def test_alphabetical_labels_have_no_suggestion(reader, write_labelled):
    labels = {1: "Never", 2: "Often", 3: "Rarely", 4: "Sometimes"}
    path = write_labelled(np.array([1, 3, 4, 2])[ANSWERS], labels)
    assert reader.read_error(path).details["mapping"] == {}


def test_labels_on_one_column_apply_to_its_neighbors(reader, write_labelled):
    path = write_labelled(REVERSED, dict(enumerate(reversed(LABELS))), columns=IDS[:1])
    assert reader.read_suggested(path, "unknown_value") == ANSWERS


@pytest.mark.parametrize(
    "labels",
    [
        dict(enumerate([*LABELS[:2], "More than half of the days", "3 = Nearly everyday"])),
        {0: LABELS[0], 3: LABELS[3]},
        {0: "0", 1: "1", 2: "2", 3: "3", 9: "keine Angabe"},
    ],
)
def test_labels_that_agree_with_codes_need_no_mapping(reader, write_labelled, labels):
    assert reader.read_answers(write_labelled(ANSWERS, labels)) == ANSWERS


def test_summary_lists_code_label_and_option(reader, write_labelled):
    summary = reader.read_summary(write_labelled(REVERSED, dict(enumerate(reversed(LABELS)))))
    counts = np.bincount(np.array(ANSWERS)[:, 0])
    assert [(c.code, c.label, c.value, c.count) for c in summary.items[0].codes] == [
        (str(3 - value), LABELS[value], value, counts[value]) for value in range(4)
    ]


def test_yes_no_labels_on_four_options_have_no_suggestion(reader, write_labelled):
    path = write_labelled(np.minimum(ANSWERS, [3] * 8 + [1]), {0: "No", 1: "Yes"}, ["phq9"])
    assert not reader.read_error(path).details["mapping_fixes"]


@pytest.mark.parametrize("maximum", [2, 3])
def test_option_values_as_labels_are_suggested(reader, write_labelled, maximum):
    """R saves a factor of the scores as codes from 1, with the scores as their labels."""
    answers = np.minimum(ANSWERS, maximum)
    path = write_labelled(answers + 1, {value + 1: str(value) for value in range(maximum + 1)})
    assert reader.read_suggested(path, "unknown_value") == answers.tolist()
