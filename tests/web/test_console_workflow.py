"""The administrator's workflow from a file to a published screener, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import (
    MARKUP,
    UPLOAD,
    check_page,
    click_button,
    click_link,
    download_file,
    get_url_id,
    select_file,
)
from tests.web.sample_files import generate_clinic_export


@pytest.fixture
def backend():
    return "sqlite"


def test_upload_calibrate_publish_and_roll_back(admin_page, admin, worker):
    page, (export, complete_rows) = admin_page, generate_clinic_export()
    builtin_calibration_id = assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    page.goto("/admin")
    check_page(page, "screeners")
    click_link(page, "Upload responses")
    check_page(page, "upload")
    select_file(page, export, f"{MARKUP}.csv")
    page.get_by_label("Instrument that was answered").select_option("phq9")
    click_button(page, "Preview")
    expect(page.get_by_text("Askless needs your help")).to_be_visible()
    expect(page.get_by_label("phq1:").first).to_have_value("Q3_1")
    check_page(page, "upload-refused")

    page.get_by_text("Other columns to keep").click()
    page.get_by_role("checkbox", name="diagnosis").check()
    page.get_by_text("Sheet, encoding, rows and numbers").click()
    page.get_by_label("Rows to leave out").fill("the last")
    click_button(page, "Preview again")
    expect(page.get_by_role("alert")).to_contain_text("Type a plain number")
    page.get_by_label("Rows to leave out").fill("")
    click_button(page, "Preview again")
    expect(page.get_by_text("What would be saved")).to_be_visible()
    check_page(page, "upload-preview")
    assert assert_success(admin.get("/v1/datasets"))["items"] == []
    click_button(page, "Save the dataset")
    expect(page.locator("h1")).to_contain_text("<b>bold</b>.csv")
    check_page(page, "dataset")
    dataset = assert_success(admin.get(f"/v1/datasets/{get_url_id(page)}"))
    assert dataset["mean_score"] == pytest.approx(complete_rows.sum(axis=1).mean(), abs=0.01)
    assert [kept["column"] for kept in dataset["kept"]] == ["diagnosis"]

    click_link(page, "Calibrate")
    expect(page.get_by_label("Cutoff", exact=True)).to_have_value("10")
    page.get_by_label("Cutoff", exact=True).fill("40")
    click_button(page, "Calibrate")
    expect(page.locator(".field-error")).to_contain_text("Nobody can reach the cutoff 40")
    page.get_by_text("Engine, items always asked").click()
    check_page(page, "calibrate")
    page.get_by_label("Cutoff", exact=True).fill("10")
    click_button(page, "Calibrate")
    expect(page.get_by_role("heading", name="In short")).to_be_visible()
    check_page(page, "calibration")
    calibration = assert_success(admin.get(f"/v1/calibrations/{get_url_id(page)}"))
    assert (calibration["stopping"]["max_miss_rate"], calibration["always_ask"]) == (0.02, ["phq9"])

    click_link(page, "Publish")
    page.get_by_label("Name of the new screener").fill("phq9")
    click_button(page, "Publish")
    expect(page.locator(".field-error")).to_contain_text("A screener has this name")
    check_page(page, "publish")
    page.get_by_label("A replacement for phq9").check()
    click_button(page, "Publish")
    check_page(page, "screener")
    assert admin.start_session()["calibration"] == calibration["id"]

    click_link(page, "Roll back to this")
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    assert admin.start_session()["calibration"] == builtin_calibration_id
    for section in ("datasets", "calibrations"):
        page.goto(f"/admin/{section}")
        check_page(page, section)


def test_upload_keeps_mapping_without_javascript(new_page, admin):
    page, export = new_page("admin", java_script_enabled=False), generate_clinic_export()[0]
    page.goto(f"{UPLOAD}?instrument=phq9")
    for button in ("Preview", "Preview again", "Save the dataset"):
        select_file(page, export)
        click_button(page, button)
    expect(page.get_by_text("The dataset is saved")).to_be_visible()
    assert assert_success(admin.get("/v1/datasets"))["items"][0]["complete_rows"] == 399


def test_queued_calibration_shows_progress_and_cancels(admin_page, admin):
    page, dataset = admin_page, admin.create_dataset(format_as_csv(generate_phq9_answers(200)))
    page.goto("/admin/calibrations/new")
    check_page(page, "calibration-source")
    click_button(page, "Continue")
    page.get_by_label("Missed cases, at most").fill("1,5")
    click_button(page, "Calibrate")
    expect(page.get_by_role("progressbar")).to_be_visible()
    check_page(page, "calibration-waiting")
    click_button(page, "Cancel")
    expect(page.get_by_text("It was cancelled")).to_be_visible()
    calibration = assert_success(admin.get(f"/v1/calibrations/{get_url_id(page)}"))
    assert (calibration["status"], calibration["dataset"]) == ("cancelled", dataset)
    click_link(page, "Change the settings and try again")
    expect(page.get_by_label("Missed cases, at most")).to_have_value("1.5")


def test_downloaded_report_is_self_contained(admin_page, admin, worker, new_page):
    calibration = admin.run_calibration(
        admin.create_dataset(format_as_csv(generate_phq9_answers(400))), engine="curtailment"
    )
    report = assert_success(admin.get(f"/v1/calibrations/{calibration['id']}/report"))
    admin_page.goto(f"/admin/calibrations/{calibration['id']}")
    document = download_file(admin_page, click_link, "Download the report")
    assert not re.findall(r'(?:src|href)="(?!data:)', document)
    report_page = new_page()
    report_page.set_content(document)
    assert report_page.evaluate(
        "[...document.images].filter((image) => image.naturalWidth).length"
    ) == len(report["figures"])
    expect(
        report_page.get_by_role("heading", name=report["tables"]["lookup"]["title"])
    ).to_be_visible()
    check_page(report_page, "committee")


def test_create_translate_and_publish_instrument(admin_page, admin):
    page = admin_page
    page.goto("/admin/instruments")
    check_page(page, "instruments")
    click_link(page, "Write an instrument")
    page.get_by_label("Short name").fill("mood")
    page.get_by_label("Title").fill("Mood check")
    page.get_by_label("Question").fill(MARKUP)
    page.get_by_label("Shared list 1", exact=True).fill("0 = Never\n1 = Often")
    click_button(page, "Add an item")
    second_item = page.locator("#item-1")
    second_item.get_by_label("Question").fill("I felt unsafe")
    second_item.get_by_label("Answers that raise an alert").fill("2")
    page.get_by_text("Add a translation").click()
    page.get_by_label("Language of the wording so far").fill("en")
    page.get_by_label("Language to add").fill("es")
    click_button(page, "Add the language")
    page.get_by_label("Title (es)").fill("Ánimo")
    click_button(page, "Save the instrument")
    expect(page.locator(".field-error")).to_contain_text("no option with the value 2")
    check_page(page, "instrument-editor")
    second_item.get_by_label("Answers that raise an alert").fill("1")
    click_button(page, "Save the instrument")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    check_page(page, "instrument")
    instrument = assert_success(admin.get("/v1/instruments/mood"))
    assert instrument["title"] == {"en": "Mood check", "es": "Ánimo"}
    assert [item["alert_values"] for item in instrument["items"]] == [[], [1]]

    click_link(page, "Use it without data")
    page.get_by_label("Cutoff", exact=True).fill("1")
    click_button(page, "Calibrate")
    click_link(page, "Publish")
    page.get_by_label("Name of the new screener").fill("mood")
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    assert admin.complete_session(admin.start_session("mood"), 1)["alerts"][0]["item"] == "q2"


def test_edit_preserves_unchanged_fields(admin_page, admin):
    page, original = admin_page, assert_success(admin.get("/v1/instruments/phq9"))
    page.goto("/admin/instruments/phq9/edit")
    check_page(page, "instrument-edit")
    click_button(page, "Save the instrument")
    expect(page.get_by_text("The instrument is saved")).to_be_visible()
    edit = assert_success(admin.get("/v1/instruments/phq9-v2"))
    assert edit == original | {"id": "phq9-v2", "replaces": "phq9"}
