"""Template branches that the main workflows do not reach, over plain HTTP."""

import re

import pytest

from askless.datasets.service import get_dataset, get_instrument_or_empty
from askless.web.rendering import templates
from tests.harness import assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers
from tests.web.browser import UPLOAD
from tests.web.clients import PatientClient, read_field
from tests.web.sample_files import generate_outcome_csv

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def test_long_session_lists_are_paginated(clinic, clinic_forms):
    for _ in range(52):
        session = clinic.start_session(subject="7", subject_system="urn:synthetic")
    assert "All results of this subject" in clinic_forms.get(f"/sessions/{session['id']}").text
    assert "Next page" in clinic_forms.get("/worklist/all").text
    page = clinic_forms.get(clinic_forms.submit("/subjects", subject="7").headers["location"])
    assert "Older sessions" in page.text
    assert "<small>urn:synthetic</small>" in page.text
    assert read_field(page, "cursor")


def test_invalid_start_form_keeps_every_screener(admin, clinic_forms):
    admin.publish_screener("third", admin.start_session()["calibration"])
    screeners = {"screener0": "phq9", "screener1": "gad7", "screener2": "third"}
    page = clinic_forms.submit("/start", device="link", **screeners)
    assert page.status_code == 422
    assert "Name the subject and choose a screener." in page.text
    assert re.findall(r'value="(\w+)" selected', page.text) == ["phq9", "gad7", "third"]
    assert " open><summary>More screeners" in page.text


def test_result_links_to_other_part_that_needs_review(service, clinic, clinic_forms):
    fields = {"subject": "7", "screener0": "phq9", "screener1": "gad7", "device": "link"}
    link = read_field(clinic_forms.submit("/start", **fields), "link")
    PatientClient(service.create_client(), link).complete_session(phq9=1)
    second = assert_success(clinic.get("/v1/sessions"))["items"][0]
    page = clinic_forms.get(f"/sessions/{second['id']}")
    assert "The phq9 session given with this one needs review." in page.text


def test_invalid_void_note_is_kept(clinic, clinic_forms):
    page = clinic_forms.submit(f"/sessions/{clinic.start_session()['id']}/void", note="x" * 2001)
    assert page.status_code == 422
    assert re.search(r" open>\s*<summary>Wrong patient.*x{2001}", page.text, re.DOTALL)


def test_back_shows_declined_answer(service, clinic):
    patient = PatientClient(service.create_client(), clinic.start_session("gad7")["url"])
    patient.submit("answer", value="declined")
    assert 'value="declined" required checked' in patient.submit("back").text


def test_key_list_shows_expiry(admin_forms):
    admin_forms.submit("/admin/keys", name="K", role="clinic", site="default", expires_in_days=3)
    assert "<small>Until <time" in admin_forms.get("/admin/keys").text


def test_study_pages_explain_missing_inputs(admin, admin_forms):
    assert "A study needs a dataset" in admin_forms.get("/admin/studies/new").text
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(100)))
    calibration_id = admin.get("/v1/screeners/phq9").json()["calibration"]
    page = admin_forms.get(f"/admin/studies/new?calibration={calibration_id}")
    assert read_field(page, "calibration") == calibration_id
    page = admin_forms.get(f"/admin/studies/new?kind=short_form&dataset={dataset}")
    assert "This study needs an outcome" in page.text


def test_study_shows_erased_validation_dataset(admin, admin_forms):
    dataset, validation_dataset = (
        admin.create_dataset(format_as_csv(generate_phq9_answers(300, seed))) for seed in (1, 2)
    )
    request = {"kind": "engines", "target": {"cutoffs": [10]}, "dataset": dataset}
    request["validation_dataset"] = validation_dataset
    study = assert_success(admin.post("/v1/studies", json=request), 202)
    admin_forms.submit(f"/admin/datasets/{validation_dataset}/erase")
    assert "tested on An erased dataset" in admin_forms.get(f"/admin/studies/{study['id']}").text


def test_failed_calibration_shows_its_error(admin, admin_forms, worker):
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(300).clip(max=1)))
    request = {"dataset": dataset, "target": {"cutoffs": [20]}}
    calibration = admin.run_job("/v1/calibrations", request)
    page = admin_forms.get(f"/admin/calibrations/{calibration['id']}")
    assert "It could not be finished" in page.text


def test_erasure_reports_subject_in_kept_column(admin, admin_forms):
    content = format_as_csv([["p1", *[0] * 9]], ["code", *PHQ9_ITEMS])
    admin.create_dataset(content, mapping={"keep": ["code"]})
    admin.start_session(subject="p1")
    page = admin_forms.submit("/admin/erasure", subject="p1", confirmed="yes")
    assert "in the column “code”" in page.text


def test_wide_file_uses_one_datalist(admin_forms):
    extra_columns = [f"x{index}" for index in range(2300)]
    rows = [[*row, *[""] * len(extra_columns)] for row in generate_phq9_answers(5)]
    file = ("a.csv", format_as_csv(rows, [*PHQ9_ITEMS, *extra_columns]))
    page = admin_forms.submit(UPLOAD, {"file": file}, instrument="phq9")
    assert page.text.count('list="columns"') == len(PHQ9_ITEMS)
    assert "and 2280 more" in page.text


def test_import_summary_shows_warnings_and_duplicates(service, admin):
    dataset_id = admin.create_dataset(generate_outcome_csv(), mapping={"keep": ["diagnosis"]})
    with service.database.begin_read() as tx:
        dataset, instrument = get_dataset(tx, dataset_id), get_instrument_or_empty(tx, "phq9")
    findings = {"warnings": ("A warning.",), "skip_logic": "A gate.", "duplicate_rows": 7}
    (kept,) = dataset.kept
    labelled_value = kept.values[0].model_copy(update={"label": "No"})
    findings["kept"] = (kept.model_copy(update={"values": (labelled_value,)}),)
    html = templates.get_template("console/import_summary.html").render(
        summary=dataset.model_copy(update=findings), instrument=instrument
    )
    for text in ("A warning.", "A gate.", "0 (No)", "Copied rows</span><strong>7"):
        assert text in html
