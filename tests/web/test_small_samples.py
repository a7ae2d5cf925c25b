"""The engine `auto` and extrapolated bounds, from the console to the API."""

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import check_page


@pytest.fixture
def dataset_id(admin):
    return admin.create_dataset(format_as_csv(generate_phq9_answers(400)))


def test_queued_calibration_is_auto_until_ready(service, admin, dataset_id):
    request = {"dataset": dataset_id, "target": {"cutoffs": [10]}}
    queued = assert_success(admin.post("/v1/calibrations", json=request), 202)
    with_options = admin.post("/v1/calibrations", json=request | {"options": {"classes": 2}})
    assert (queued["engine"], assert_success(with_options, 202)["engine"]) == ("auto", "lscat")
    assert assert_success(admin.get("/v1/engines"))["items"][0]["name"] == "auto"
    with service.run_worker():
        ready = admin.wait_for_job(f"/v1/calibrations/{queued['id']}")
    assert ready["engine"] == ready["engine_comparison"][0]["engine"] == "lscat"
    assert ready["stopping"]["bound_method"] == "exact"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_console_switches_to_labelled_extrapolation(admin_page, admin, dataset_id, worker):
    page = admin_page
    page.goto(f"/admin/calibrations/new?dataset={dataset_id}")
    expect(page.locator("[name=engine][value=auto]")).to_be_checked()
    page.get_by_label("Cutoff", exact=True).fill("10")
    check_page(page, "calibrate-auto")
    page.get_by_role("button", name="Calibrate").click()
    switch_button = page.get_by_role("button", name="Calibrate with extrapolated limits")
    expect(switch_button).to_be_visible()
    check_page(page, "small-sample")
    exact = assert_success(admin.get(f"/v1/calibrations/{page.url.rpartition('/')[2]}"))
    switch_button.click()
    return_button = page.get_by_role("button", name="Calibrate with exact limits")
    expect(return_button).to_be_visible()

    calibration_id = page.url.rpartition("/")[2]
    calibration = assert_success(admin.get(f"/v1/calibrations/{calibration_id}"))
    promised_length = exact["bound_comparison"]["extrapolated_items"]
    assert calibration["performance"]["items"]["mean"] == promised_length
    assert "extrapolated" in calibration["verdict"]["headline"]
    page.get_by_role("link", name="Publish", exact=True).click()
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("extrapolated")
    admin.publish_screener("small", calibration_id)
    for path in ("/admin/calibrations", "/admin/screeners/small"):
        page.goto(path)
        expect(page.get_by_text("Extrapolated", exact=True)).to_have_count(1)
