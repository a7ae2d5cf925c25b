"""Printed results and displayed times, in Chromium."""

import re
from io import BytesIO

import pytest
from pypdf import PdfReader

from tests.harness import assert_success

ITEM_COUNT = 70


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def long_session(admin):
    options = [{"value": value, "label": str(value)} for value in (0, 1)]
    items = [
        {"id": f"i{index}", "text": f"Wording {index}?", "options": options, "always_ask": True}
        for index in range(ITEM_COUNT)
    ]
    assert_success(admin.post("/v1/instruments", json={"id": "long", "title": "L", "items": items}))
    request = {"engine": "fixed", "instrument": "long", "target": {"cutoffs": [10]}}
    admin.publish_screener("long", admin.run_job("/v1/calibrations", request)["id"])
    return admin.complete_session(admin.start_session("long", subject="MRN-4711"))


def print_sheets(page):
    """Return the text of each sheet of the page's PDF."""
    return [sheet.extract_text() for sheet in PdfReader(BytesIO(page.pdf(format="A4"))).pages]


@pytest.mark.parametrize("has_javascript", [True, False])
def test_every_printed_sheet_has_the_subject(new_page, long_session, has_javascript):
    page = new_page("clinic", java_script_enabled=has_javascript)
    page.goto(f"/sessions/{long_session['id']}")
    assert not page.locator(".sheet-header").is_visible()
    sheets = print_sheets(page)
    assert len(sheets) >= 3
    assert all("MRN-4711" in sheet for sheet in sheets)
    assert re.findall(r"Wording\s(\d+)", "".join(sheets)) == list(map(str, range(ITEM_COUNT)))


def test_printed_alert_omits_its_form(new_page, admin):
    session = admin.complete_session(admin.start_session(), phq9=1)
    page = new_page("clinic")
    page.goto(f"/sessions/{session['id']}")
    page.get_by_label("What was done?").fill("Unsaved note")
    text = "".join(print_sheets(page))
    assert "Alert: needs review" in text
    assert not re.search("Unsaved|Acknowledge", text)


@pytest.mark.parametrize(
    ("options", "zone"),
    [({"timezone_id": "Asia/Kolkata"}, "GMT+5:30"), ({"java_script_enabled": False}, "UTC")],
)
def test_times_show_their_zone(new_page, admin, options, zone):
    session = admin.complete_session(admin.start_session(), phq9=1)
    page = new_page("admin", **options)
    for path in ("/worklist", f"/sessions/{session['id']}", "/admin/audit", "/admin/keys"):
        page.goto(path)
        times = page.locator("time").all_text_contents()
        assert times
        assert all(time.endswith(f" {zone}") for time in times), times
