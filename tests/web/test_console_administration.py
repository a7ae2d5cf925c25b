"""Renaming, archiving, keys and the audit log, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success, wait_until
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import MARKUP, UPLOAD, check_page, click_button, click_link, get_url_id


@pytest.fixture
def backend():
    return "sqlite"


def submit_field(page, label, text, button_name):
    page.get_by_label(label, exact=True).fill(text)
    with page.expect_navigation():
        click_button(page, button_name)


def get_error_text(page):
    return page.locator(".field-error").inner_text()


def get_row_text(page, text):
    return page.get_by_role("row").filter(has_text=text).first.inner_text()


def test_renamed_site_shows_on_every_page(admin_page, clinic_page, clinic):
    page, title = admin_page, f"Harbour {MARKUP}"
    session = clinic.complete_session(clinic.start_session(subject="MRN-1"), phq9=1)
    stale_tab = page.context.new_page()
    stale_tab.goto("/admin/keys")
    page.goto("/admin/sites")
    click_link(page, "Rename north")
    submit_field(page, "New name", "Default", "Rename")
    assert "Another site has the name 'default'" in get_error_text(page)
    check_page(page, "site-rename")
    submit_field(page, "New name", title, "Rename")
    check_page(page, "sites-renamed")

    result_path = f"/sessions/{session['id']}"
    admin_paths = "sites/north", "keys", "people", "webhooks", "webhooks/north", "erasure"
    for path in ("/start", "/worklist", result_path, *(f"/admin/{each}" for each in admin_paths)):
        page.goto(path)
        text = page.locator("main").text_content()
        assert title in text, path
        assert not re.search(r"\bnorth\b", text), path
    for path in ("/worklist", "/account", result_path):
        clinic_page.goto(path)
        assert title in clinic_page.locator("main").inner_text(), path

    stale_tab.get_by_label("Site", exact=True).select_option(label="north")
    submit_field(stale_tab, "What is it for?", "Kiosk", "Create the key")
    page.goto("/admin/keys")
    assert title in get_row_text(page, "Kiosk")


def test_case_variants_are_rejected_beside_their_field(admin_page, admin):
    page = admin_page
    page.goto("/admin/sites")
    submit_field(page, "Name", "DEFAULT", "Add the site")
    assert "only in letter case" in get_error_text(page)
    page.goto("/admin/keys")
    submit_field(page, "What is it for?", "Admin Key", "Create the key")
    assert "only in letter case" in get_error_text(page)
    for username in ("ana", "ANA"):
        page.goto("/admin/people")
        page.get_by_label("Name", exact=True).fill("Ana")
        page.get_by_label("Username").fill(username)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert "is taken" in get_error_text(page)
    page.goto("/admin/instruments/gad7/edit")
    page.locator("[name=id]").fill("PHQ9")
    with page.expect_navigation():
        click_button(page, "Save the instrument")
    assert "letter case" in get_error_text(page)


def test_archive_and_restore_instrument(admin_page):
    page, stale_tab = admin_page, admin_page.context.new_page()
    stale_tab.goto("/admin/calibrations/new?instrument=gad7")
    page.goto("/admin/instruments/gad7")
    click_button(page, "Archive")
    expect(page.get_by_text("Patients still get it through the screener gad7")).to_be_visible()
    page.reload()
    check_page(page, "instrument-archived")
    with stale_tab.expect_navigation():
        click_button(stale_tab, "Calibrate")
    assert "is archived" in stale_tab.get_by_role("alert").inner_text()
    assert page.goto("/admin/calibrations/new?instrument=gad7").status == 409
    for path in (UPLOAD, "/admin/instruments"):
        page.goto(path)
        assert "gad7" not in page.locator("main").text_content(), path

    click_link(page, "Archived")
    expect(page.get_by_role("cell", name="gad7")).to_be_visible()
    check_page(page, "instruments-archived")
    page.get_by_role("rowheader").get_by_role("link").click()
    click_button(page, "Restore")
    expect(page.get_by_text("gad7 is restored")).to_be_visible()
    click_link(page, "Archived")
    expect(page.get_by_text("No instrument is archived")).to_be_visible()


def test_calibration_name_shows_wherever_it_is_listed(admin_page, admin):
    page, name = admin_page, f"Autumn {MARKUP}"
    page.goto("/admin/calibrations/new?instrument=phq9")
    submit_field(page, "Name for the calibration", "Spring", "Calibrate")
    assert page.locator("h1").inner_text() == "Spring"
    calibration = get_url_id(page)
    page.goto("/admin/calibrations/new?instrument=phq9")
    submit_field(page, "Name for the calibration", "spring", "Calibrate")
    assert "Another calibration has the name 'Spring'" in get_error_text(page)

    path = f"/admin/calibrations/{calibration}"
    page.goto(path)
    click_link(page, "Rename")
    check_page(page, "calibration-rename")
    submit_field(page, "Name for the calibration", name, "Save")
    admin.publish_screener("plain", calibration)
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(50)))
    study_form = f"/admin/studies/new?kind=simulation&dataset={dataset}"
    for each in ("/admin/calibrations", f"{path}/publish", "/admin/screeners/plain", study_form):
        page.goto(each)
        assert name in page.locator("main").text_content(), each
    assert "Autumn" in page.request.get(f"{path}/report.html").text()
    page.goto(f"{path}/rename")
    submit_field(page, "Name for the calibration", "", "Save")
    assert page.locator("h1").inner_text() == "Calibration of phq9"


def test_keys_page_shows_prefix_and_last_use(service, admin_page):
    page = admin_page
    page.goto("/admin/keys")
    submit_field(page, "What is it for?", "Kiosk", "Create the key")
    secret = page.locator("#key").input_value()
    page.goto("/admin/keys")
    assert f"{secret[:12]}…" in get_row_text(page, "Kiosk")
    assert "Never" in get_row_text(page, "Kiosk")
    assert secret[:13] not in page.content()
    assert_success(service.create_client(secret).get("/v1/screeners"))
    wait_until(lambda: page.reload() and "Never" not in get_row_text(page, "Kiosk"))
    expect(page.locator("[data-label='Last used'] time")).to_be_visible()
    check_page(page, "keys-used")


def test_audit_page_describes_accounts_exports_and_erasures(new_page, admin_page, admin, clinic):
    page = admin_page
    new_page("clinic", name="Ana Ruiz")
    page.goto("/admin/people")
    click_link(page, "Ana Ruiz")
    page.get_by_label("Role").select_option("admin")
    submit_field(page, "Name", MARKUP, "Save")
    session = clinic.complete_session(clinic.start_session(subject="MRN-1"))
    assert clinic.get("/v1/exports/sessions.csv?since=2020-01-01").is_success
    assert_success(admin.post("/v1/erasures", json={"subject": "MRN-1"}))

    page.goto("/admin/audit")
    change = get_row_text(page, "Changed an account")
    assert f"Name: from Ana Ruiz to {MARKUP}" in change
    assert "Role: from Clinician to Administrator" in change
    assert f"{MARKUP} (" in change
    assert "1 session at north" in get_row_text(page, "Erased a subject")
    assert "MRN-1" not in page.content()
    check_page(page, "audit-details")
    submit_field(page, "Record id", session["id"], "Search")
    export = get_row_text(page, "Exported sessions")
    assert "1 session of every screener at north" in export
    assert "Started from 2020-01-01 (UTC)" in export
