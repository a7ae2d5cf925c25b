"""Monitoring, export, import and erasure pages, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv
from tests.web.browser import (
    MARKUP,
    UPLOAD,
    check_page,
    click_button,
    click_link,
    click_text,
    download_file,
    get_url_id,
    select_file,
)

REDCAP_DICTIONARY = """\
Variable / Field Name,Form Name,Section Header,Field Type,Field Label,\
"Choices, Calculations, OR Slider Labels",Branching Logic (Show field only if...)
m1,mood,,radio,I felt low,"0, Never | 1, Often",
s1,sleep,,yesno,I slept badly,,
"""


@pytest.fixture
def backend():
    return "sqlite"


def test_upload_split_and_erase_sample(admin_page, admin):
    page = admin_page
    for section in ("studies", "datasets"):
        page.goto(f"/admin/{section}")
        check_page(page, f"{section}-empty")
    sample = download_file(page, click_link, "Download a synthetic PHQ-9 sample")
    page.goto(f"{UPLOAD}?instrument=phq9")
    select_file(page, sample)
    click_button(page, "Preview")
    click_button(page, "Save the dataset")
    click_link(page, "Split")
    page.get_by_label("Held back").fill("20")
    check_page(page, "split")
    click_button(page, "Split 5,000 rows")
    expect(page.get_by_text("Split in two")).to_be_visible()
    assert assert_success(admin.get(f"/v1/datasets/{get_url_id(page)}"))["rows"] == pytest.approx(
        4000, abs=30
    )
    click_link(page, "responses.csv")
    click_link(page, "Erase this dataset")
    expect(page.get_by_text("responses.csv (validation)")).to_be_visible()
    check_page(page, "erase-dataset")
    click_button(page, "Erase for good")
    expect(page.get_by_text("Erased 3 datasets")).to_be_visible()


def test_monitor_collect_export_and_erase_sessions(admin_page, admin):
    page = admin_page
    for subject, value in ((MARKUP, 0), (MARKUP, 3), ("other", 1)):
        admin.complete_session(admin.start_session(subject=subject), value)
    page.goto("/admin/screeners/phq9")
    click_link(page, "See how it is doing")
    expect(page.get_by_role("heading", name="In short")).to_be_visible()
    check_page(page, "watch")
    assert download_file(page, click_text, "CSV")

    page.goto("/admin/datasets/new/sessions?screener=phq9")
    check_page(page, "dataset-from-sessions")
    click_button(page, "Make the dataset")
    expect(page.locator("h1")).to_have_text("Sessions of phq9")
    page.goto("/admin/exports")
    check_page(page, "export")
    assert len(download_file(page, click_button, "Download").splitlines()) == 4

    page.goto("/admin/erasure")
    page.get_by_label("Subject reference").fill(MARKUP)
    check_page(page, "erase-subject")
    click_button(page, "See what would be erased")
    expect(page.get_by_text("2 sessions at default")).to_be_visible()
    check_page(page, "erase-subject-confirm")
    click_button(page, "Erase for good")
    expect(page.get_by_text("Have a clinician acknowledge").first).to_be_visible()
    check_page(page, "erase-subject-alert")
    page.get_by_label("Erase the unacknowledged alerts too").check()
    click_button(page, "Erase for good")
    expect(page.get_by_text("Erased 2 sessions and 2 dataset rows")).to_be_visible()

    page.goto("/admin/audit")
    page.get_by_label("Action").select_option(label="Erased a session")
    click_button(page, "Search")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.locator("tbody tr").first).to_contain_text("Test admin")
    check_page(page, "audit")


def test_erasure_lists_remaining_uploaded_rows(admin_page, admin):
    page = admin_page
    admin.complete_session(admin.start_session(subject="p1"))
    admin.create_dataset(
        format_as_csv([["p1", *[0] * 9]], ["id", *PHQ9_ITEMS]), mapping={"respondent": "id"}
    )
    page.goto("/admin/erasure")
    page.get_by_label("Subject reference").fill("p1")
    click_button(page, "See what would be erased")
    click_button(page, "Erase for good")
    expect(page.get_by_text("Erased 1 session and 0 dataset rows")).to_be_visible()
    expect(page.get_by_text("responses.csv has 1 row with this reference")).to_be_visible()
    check_page(page, "erase-subject-remaining")


def test_calibration_export_import_round_trip(admin_page, admin):
    page, builtin_id = admin_page, assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    page.goto(f"/admin/calibrations/{builtin_id}")
    check_page(page, "calibration-shipped")
    exported = download_file(page, click_link, "Export as a file")
    page.goto("/admin/calibrations/import")
    select_file(page, exported[:-9], label="Calibration file")
    click_button(page, "Import")
    expect(page.locator(".field-error")).to_contain_text("not a calibration")
    check_page(page, "import")
    select_file(page, exported, label="Calibration file")
    click_button(page, "Import")
    expect(page.get_by_text("Imported.")).to_be_visible()
    assert get_url_id(page) != builtin_id
    assert assert_success(
        admin.get(f"/v1/calibrations/{get_url_id(page)}/export")
    ) == assert_success(admin.get(f"/v1/calibrations/{builtin_id}/export"))


def test_instrument_is_drafted_from_redcap_dictionary(admin_page, admin):
    page = admin_page
    page.goto("/admin/instruments/new/file")
    page.get_by_label("A REDCap data dictionary").check()
    select_file(page, REDCAP_DICTIONARY)
    click_button(page, "Make a draft")
    expect(page.locator(".field-error")).to_contain_text("Choose one")
    check_page(page, "instrument-file")
    select_file(page, REDCAP_DICTIONARY)
    page.locator("#form").select_option("sleep")
    click_button(page, "Make a draft")
    page.get_by_label("Short name").fill("sleep")
    click_button(page, "Save the instrument")
    expect(page.get_by_text("The instrument is saved")).to_be_visible()
    assert assert_success(admin.get("/v1/instruments/sleep"))["items"][0]["text"] == "I slept badly"
