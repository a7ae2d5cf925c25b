"""Real exports, byte for byte as published."""

import pytest

from askless.instruments.importing.drafting import draft_instrument
from askless.instruments.importing.redcap import import_redcap_form
from askless.tabular.errors import FileImportError
from tests.reference import get_reference_path, load_reference_instrument, reference_responses


def get_export_path(name):
    return get_reference_path(f"exports/{name}")


def count_at_least(summary, cutoff):
    return sum(each.count for each in summary.scores if each.score >= cutoff)


def test_nhanes_xpt_requires_missing_codes(reader):
    assert reader.read_error(get_export_path("DPQ_D.XPT")).details["mapping"] == {"missing": [9]}
    summary = reader.read_summary(get_export_path("DPQ_D.XPT"), missing=[7, 9])
    assert (summary.file_rows, summary.complete_rows, count_at_least(summary, 10)) == (
        5_334,
        4_799,
        297,
    )


def test_nhanes_sav_requires_undeclared_missing_codes(reader):
    path = get_export_path("spss_nhanes_DPQ_G.sav")
    assert reader.read_error(path).details["mapping"] == {"missing": [7, 9]}
    assert reader.read_summary(path, missing=[7, 9]).complete_rows == 4_925


def test_declared_missing_codes_need_no_mapping(reader):
    path = get_export_path("spss_efc_cope_usermissing.sav")
    instrument = draft_instrument(path, path.name, "cope").instrument
    assert [item.values for item in instrument.items] == [(1, 2, 3, 4)] * 9
    assert reader.read_summary(path, instrument).file_rows == 908


def test_question_text_and_labels_need_no_mapping(reader):
    summary = reader.read_summary(get_export_path("text_labels_phq9.csv"))
    assert (summary.rows, round(summary.mean_score, 3), count_at_least(summary, 10)) == (
        682,
        9.903,
        321,
    )


def test_qualtrics_export_has_three_header_rows(reader):
    path = get_export_path("qualtrics_panas_mcsd.csv")
    instrument = draft_instrument(path, path.name, "panas").instrument
    assert (len(instrument.items), instrument.items[0].text) == (33, "Interested")
    assert reader.read_summary(path, instrument).file_rows == 10


def test_redcap_gad7_has_one_unscored_item():
    path = get_export_path("redcap_dictionary_bridge2ai.csv")
    instrument = import_redcap_form(path, path.name, "q_generic_gad7_anxiety", "gad").instrument
    assert [item.scored for item in instrument.items] == [True] * 7 + [False]
    assert instrument.instructions.startswith("Over the last two weeks")


@pytest.mark.parametrize(
    "name",
    [
        *(f"banks/{bank}.csv" for bank in ("tmas50", "promis28", "spi135", "yrbs86")),
        *(f"latent-class/{name}.csv" for name in ("carcinoma", "values", "gss82", "election")),
        "nhanes/phq9_outcomes.csv",
    ],
)
def test_reference_files_match_pandas(reader, name):
    expected = reference_responses(name).answers
    responses, _ = reader.read_file(get_reference_path(name), load_reference_instrument(name))
    assert (responses.answers == expected[(expected >= 0).any(axis=1)]).all()


@pytest.mark.parametrize(
    ("name", "row_count", "mean_score"),
    [
        ("labels-descending.sav", 8, 8.5),
        ("one-column-per-option.csv", 8, 8.5),
        ("flag-named-like-item.csv", 8, 8.5),
        ("redcap-repeating-form.csv", 30, 7.833),
        ("question-in-two-columns.csv", 8, 8.5),
        ("unlabelled-totals.csv", 4, 2.25),
        ("limesurvey-codes.csv", 8, 8.5),
    ],
)
def test_known_fault_files_have_expected_scores(reader, name, row_count, mean_score):
    path = get_reference_path(f"faults/{name}")
    try:
        summary = reader.read_summary(path)
    except FileImportError as error:
        summary = reader.read_summary(path, **error.details["mapping"])
    assert (summary.complete_rows, round(summary.mean_score, 3)) == (row_count, mean_score)


def test_real_repeat_visits_are_refused(reader):
    error = reader.read_error(get_reference_path("banks/phq9_gad7_two_visits.csv"))
    assert error.details["mapping"] == {"respondent": "respondent"}
