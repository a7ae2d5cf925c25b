"""The flag on the worklist, and the monitoring pages of a screener's calibrations."""

import threading

import pytest
from playwright.sync_api import expect

from askless.monitoring.error_checks import check_error_rates
from tests.monitoring.helpers import complete_missed_cases, publish_fixed_calibration
from tests.web.browser import check_page, click_link, download_file


@pytest.mark.parametrize("backend", ["sqlite"])
def test_flag_leads_to_the_report_which_outlives_its_calibration(service, admin, admin_page):
    page = admin_page
    complete_missed_cases(admin, 3)
    check_error_rates(service.database, threading.Event())
    page.goto("/worklist")
    check_page(page, "worklist-flag")
    click_link(page, "See the evidence")
    expect(page.get_by_text("It makes more errors than its limit allows")).to_be_visible()
    expect(page.get_by_text("It would have missed 3 of the latest 3 patients")).to_be_visible()
    check_page(page, "watch-flag")

    flagged_id = admin.get("/v1/screeners/phq9").json()["calibration"]
    for path in ("screeners/phq9", f"calibrations/{flagged_id}/publish"):
        other_page = page.context.new_page()
        other_page.goto(f"/admin/{path}")
        expect(other_page.get_by_text("It broke its limits on live patients")).to_be_visible()
        expect(other_page.get_by_label("Verdict")).to_have_count(0)

    publish_fixed_calibration(admin)
    page.reload()
    expect(page.get_by_text("Other calibrations of this screener have 3 full")).to_be_visible()
    click_link(page, "See its sessions")
    click_link(page, "Last week")
    expect(page.get_by_text("that is no longer live")).to_be_visible()
    expect(page.get_by_text("It makes more errors than its limit allows")).to_have_count(0)
    check_page(page, "watch-earlier")
    table = download_file(page, click_link, "Download as CSV: Full forms")
    assert "Can measure errors,3" in table
