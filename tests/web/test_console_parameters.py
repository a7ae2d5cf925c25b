"""From a file of published parameters to a running adaptive test, in the console."""

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.reference import build_numbered_instrument
from tests.synthetic import PHQ9_ITEMS
from tests.web.browser import check_page, click_button, click_link, get_url_id, select_file
from tests.web.sample_files import generate_outcome_csv

ITEM_IDS = [f"q{index}" for index in range(12)]
ROWS = [f"{item_id},1.5,{-index / 10},{index / 10 + 0.5}" for index, item_id in enumerate(ITEM_IDS)]
PARAMETER_FILE = "\n".join(["item,a,d1,d2", *ROWS, "unused,1,0,1"])


@pytest.fixture
def backend():
    return "sqlite"


def upload_parameters(page, text):
    select_file(page, text, "bank.csv", "Parameter file")
    click_button(page, "Continue")


def test_parameter_file_becomes_published_cat(admin_page, admin, worker):
    page, instrument = admin_page, build_numbered_instrument(dict.fromkeys(ITEM_IDS, range(3)))
    assert_success(admin.post("/v1/instruments", json=instrument.model_dump(mode="json")))
    page.goto("/admin/calibrations/new")
    check_page(page, "calibration-source")
    click_link(page, "Upload parameters")
    page.get_by_label("Instrument", exact=True).select_option(instrument.id)
    upload_parameters(page, "item,a,b\nother,1,0")
    expect(page.locator(".field-error")).to_contain_text("holds the item ids")
    check_page(page, "parameter-upload")

    upload_parameters(page, PARAMETER_FILE)
    click_button(page, "Calibrate")
    expect(page.locator(".field-error")).to_have_count(3)
    page.get_by_label("Which model").select_option("graded")
    page.get_by_label("thresholds or intercepts").select_option("intercept")
    page.get_by_label("constant 1.7").select_option("normal")
    click_button(page, "Calibrate")
    expect(page.locator(".error-list")).to_contain_text("must be strictly increasing")
    check_page(page, "parameter-questions")
    page.get_by_label("thresholds or intercepts").select_option("threshold")
    click_button(page, "Calibrate")
    expect(page.get_by_role("heading", name="Sum score to T-score")).to_be_visible()
    check_page(page, "parameter-report")
    calibration = assert_success(admin.get(f"/v1/calibrations/{get_url_id(page)}"))
    assert calibration["options"]["parameters"]["q0"] == {"a": 1.5 * 1.7, "b": [0, 0.5]}

    click_link(page, "Publish")
    page.get_by_label("Name of the new screener").fill("bank")
    check_page(page, "parameter-publish")
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    session = admin.get_session(admin.complete_session(admin.start_session("bank"), 1))
    assert session["decision"]["estimate"]["metric"] == "t_score"

    page.goto(f"/admin/calibrations/{calibration['id']}")
    click_link(page, "Calibrate again with changes")
    page.get_by_label("Whether the full score would reach a cutoff").check()
    page.get_by_label("Cutoff", exact=True).fill("12")
    check_page(page, "parameter-cutoff")
    click_button(page, "Calibrate")
    expect(page.get_by_text("It gives the same result as asking every item")).to_be_visible()
    copy = assert_success(admin.get(f"/v1/calibrations/{get_url_id(page)}"))
    assert copy["options"] == calibration["options"]


def test_parameters_are_measured_on_chosen_dataset(admin_page, admin):
    page, dataset_id = admin_page, admin.create_dataset(generate_outcome_csv())
    page.goto("/admin/instruments/phq9")
    click_link(page, "Upload parameters")
    page.get_by_label("Responses to measure it on").select_option(dataset_id)
    upload_parameters(page, "\n".join([",a1,d1,d2,d3", *(f"{id},2,-1,-3,-5" for id in PHQ9_ITEMS)]))
    click_button(page, "Calibrate")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    calibration = assert_success(admin.get(f"/v1/calibrations/{get_url_id(page)}"))
    assert calibration["dataset"] == dataset_id
    assert calibration["options"]["parameters"]["phq1"] == {"a": 2, "b": [0.5, 1.5, 2.5]}
