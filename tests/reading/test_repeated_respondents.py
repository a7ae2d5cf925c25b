"""Repeat visits that no `respondent` column declares."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from askless.tabular import table
from askless_engines.data.skip_logic import detect_skip_logic
from tests.reading.helpers import build_table, prepend_column
from tests.reading.writers import IDS, generate_answers

CODE = "possible_repeated_respondents"


def generate_visits(respondents, seed=0):
    """Return PHQ-9 answers, with a latent severity that is stable within each person."""
    rng = np.random.default_rng(seed)
    severity = rng.normal(size=respondents.max() + 1)[respondents] + rng.normal(
        0, 0.5, len(respondents)
    )
    return np.digitize(severity[:, None] + rng.normal(0, 0.8, (len(respondents), 9)), [0, 0.9, 1.6])


ORDERS = {
    "by_person": np.repeat(range(60), 8),
    "by_visit": np.tile(range(150), 2),
    "shuffled": np.random.default_rng(0).permutation(np.repeat(range(60), 5)),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("record_id", "{}"),
        ("MRN", "{:07}"),
        ("Proband", "{}"),
        ("col0", "u{}@example.org"),
        ("clinicPatientNo", "P{}"),
        ("screening", "01-02-{:03}"),
        ("Family name", "N{}"),
    ],
)
def test_repeated_identifier_is_refused(reader, order, name, pattern):
    respondents = ORDERS[order]
    rows = prepend_column(
        name, map(pattern.format, respondents), build_table(generate_visits(respondents))
    )
    error = reader.read_error(rows)
    assert (error.code, error.details["mapping"]) == (CODE, {"respondent": name})
    assert reader.read_summary(rows, respondent=name).respondents == respondents.max() + 1
    assert error.details["confirming_mapping"] == {"independent_rows": True}
    assert reader.read_summary(rows, independent_rows=True).respondents is None


def test_kept_identifier_is_refused(reader):
    respondents = ORDERS["by_person"]
    rows = prepend_column("id", respondents, build_table(generate_visits(respondents)))
    assert reader.read_error(rows, keep=["id"]).code == CODE


@pytest.mark.parametrize("is_sorted", [True, False])
def test_site_age_date_and_total_are_not_identifiers(reader, is_sorted):
    sites = np.random.default_rng(1).integers(40, size=600)
    answers = generate_visits(sites)
    order = np.argsort(answers.sum(axis=1)) if is_sorted else np.arange(600)
    sites, totals, rows = sites[order], answers[order].sum(axis=1), build_table(answers[order])
    dates = [f"2024-{site // 28 + 1:02}-{site % 28 + 1:02}" for site in sites]
    ages = 30 + totals + np.random.default_rng(2).integers(9, size=600)
    columns = {
        **dict.fromkeys(["site_id", "ClinicID", "patient_site"], sites),
        **dict.fromkeys(["facility_id", "staff_id", "GP", "Nurse", "entered_by"], sites),
        **dict.fromkeys(["patient_age", "Alter"], ages),
        **dict.fromkeys(["visit_date", "fecha"], dates),
        **dict.fromkeys(["phq_total", "Summe", "V12"], totals),
        "patient_dx": totals // 4,
        "result": [f"{total} points" for total in totals],
    }
    for name, cells in columns.items():
        assert reader.read_summary(prepend_column(name, cells, rows)).rows == 600, name


def test_repeated_identifier_with_unrelated_rows_warns(reader):
    rows = prepend_column("id", ORDERS["by_visit"], build_table(generate_answers(300)))
    assert "`respondent`" in reader.read_summary(rows).warnings[-1]


def test_subsets_inherit_duplicates(reader):
    responses, summary = reader.read_file(build_table(generate_answers(200).tolist() * 3))
    assert summary.duplicate_rows == 600 - summary.respondents == pytest.approx(400, abs=3)
    assert responses.take(np.array([0, 200, 1])).respondent_indices.tolist() == [0, 0, 1]


def test_subsets_inherit_skip_logic(reader):
    answers = generate_answers(600).astype(object)
    answers[answers[:, :2].sum(axis=1) < 2, 2:] = ""
    responses, summary = reader.read_file(build_table(answers))
    assert "skip logic" in summary.skip_logic
    assert summary.skip_logic in summary.warnings
    assert detect_skip_logic(responses.take(slice(10))).cause == summary.skip_logic


@pytest.mark.parametrize("order", ORDERS)
def test_repeats_are_found_in_a_sample_of_identifiers(reader, monkeypatch, order):
    monkeypatch.setattr(table, "MAX_SAMPLED_TEXTS", 40)
    respondents = ORDERS[order]
    ids = [f"P{number}" for number in respondents]
    rows = prepend_column("id", ids, build_table(generate_visits(respondents)))
    error = reader.read_error(rows)
    assert (error.code, error.details["mapping"]) == (CODE, {"respondent": "id"})
    responses, _ = reader.read_file(rows, respondent="id")
    assert responses.respondents.tolist() == ids


def test_only_unused_identifiers_are_sampled(reader, monkeypatch):
    monkeypatch.setattr(table, "MAX_SAMPLED_TEXTS", 40)
    ids = [f"P{number}" for number in range(3_000)]
    rows = prepend_column("id", ids, build_table(generate_answers(3_000)))
    assert reader.read_summary(rows).warnings == ()
    assert reader.read_file(rows, keep=["id"])[0].columns["id"].tolist() == ids
    builder = table.CellsBuilder(is_sampled=True)
    for chunk in (ids[:40], ids[40:], ids[:2]):
        builder.add_cells(chunk)
    assert builder.build().map_texts(str, object).tolist() == [*ids[:40], *[""] * 2_960, *ids[:2]]


def test_identifiers_are_sampled_in_spss_files(reader, monkeypatch):
    monkeypatch.setattr(table, "MAX_SAMPLED_TEXTS", 40)
    respondents, path = ORDERS["by_visit"], reader.directory / "visits.sav"
    frame = pd.DataFrame(generate_visits(respondents), columns=IDS).assign(id=respondents)
    pyreadstat.write_sav(frame, path)
    error = reader.read_error(path)
    assert error.code == CODE
    assert 'Column "id" has 40 values in 80 tested rows' in error.message
    assert reader.read_summary(path, respondent="id").respondents == 150
