"""The staff's workflows, in Chromium."""

import pytest
from playwright.sync_api import expect

from askless.auth.accounts.links import create_setup_link
from tests.web.browser import MARKUP, check_page, complete_questionnaire

PASSWORD = "correct horse battery"


@pytest.fixture
def backend():
    return "sqlite"


def click_and_navigate(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def fill_new_password(page):
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Repeat the password").fill(PASSWORD)


def test_setup_link_to_first_result(service, new_page):
    with service.database.begin_write() as tx:
        link = create_setup_link(tx)
    page = new_page()
    page.goto(link.path)
    check_page(page, "welcome")
    page.get_by_label("Your name").fill("Administrator")
    page.get_by_label("Username").fill("admin")
    fill_new_password(page)
    click_and_navigate(page, "Create the account")
    other_tab = page.context.new_page()
    other_tab.goto("/worklist")
    page.get_by_label("Subject", exact=True).fill("SYN-0001")
    click_and_navigate(page, "Start")
    expect(other_tab.get_by_role("heading")).to_have_text("You are signed out")
    check_page(other_tab, "idle")
    page.go_back()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    page.go_forward()
    complete_questionnaire(page, "Not at all")
    click_and_navigate(page, "Finish")
    click_and_navigate(page, "Staff sign-in", "link")
    check_page(page, "sign-in")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    click_and_navigate(page, "Sign in")
    click_and_navigate(page, "SYN-0001", "link")
    expect(page.get_by_role("heading", name="Screen negative")).to_be_visible()
    expect(page.get_by_role("heading", name="What was not asked")).to_be_visible()
    check_page(page, "result-negative")


def test_hand_over_series_and_acknowledge_alert(new_page, clinic):
    clinic.complete_session(clinic.start_session(subject=MARKUP))
    clinic.complete_session(clinic.start_session(subject="SYN-0002"), phq9=None)
    page, phone = new_page("clinic", "north", "Duty nurse"), new_page()
    page.goto("/start")
    page.get_by_label("Subject", exact=True).fill(MARKUP)
    page.get_by_label("Followed by").select_option("gad7")
    page.get_by_label("On their own phone").check()
    check_page(page, "start")
    click_and_navigate(page, "Start")
    check_page(page, "handover")
    assert page.get_by_alt_text("QR code").evaluate("image => image.naturalWidth") > 0
    phone.goto(page.get_by_label("The patient's link", exact=True).input_value())
    complete_questionnaire(phone, "More than half the days")
    check_page(phone, "patient-between")

    click_and_navigate(page, "Worklist", "link")
    check_page(page, "worklist")
    page.locator("#alerts").get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_role("heading", level=2).first).to_have_text("Alert: needs review")
    expect(page.get_by_role("region", name="Earlier results")).to_contain_text("Screen negative")
    check_page(page, "result-alert")
    page.get_by_label("What was done?").fill(f"Phoned {MARKUP}")
    click_and_navigate(page, "Acknowledge the alert")
    expect(page.get_by_text("Acknowledged by Duty nurse")).to_contain_text(f"Phoned {MARKUP}")

    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_have_count(0)
    for text in ("Alert, acknowledged", "Screen positive", "a screen, not a diagnosis"):
        expect(page.get_by_text(text).first).to_be_visible()
    page.emulate_media(media="screen")
    click_and_navigate(page, "Find a subject", "link")
    page.get_by_label("Subject", exact=True).fill(MARKUP)
    click_and_navigate(page, "Find")
    expect(page.get_by_role("link", name=MARKUP)).to_have_count(3)
    check_page(page, "subjects")


def test_void_session_without_javascript(new_page, clinic):
    session = clinic.start_session(subject="SYN-0003")
    page = new_page("clinic", "north", java_script_enabled=False)
    page.goto("/worklist/in-progress")
    click_and_navigate(page, "SYN-0003", "link")
    page.get_by_text("Wrong patient?").click()
    page.get_by_label("Why is it void?").fill("Given to a sibling")
    click_and_navigate(page, "Void the session")
    assert clinic.get_session(session)["voiding"]["note"] == "Given to a sibling"


def test_worklist_polls_warns_offline_and_hides_when_idle(clinic_page, clinic):
    page = clinic_page
    page.clock.install()
    page.goto("/worklist")
    clinic.complete_session(clinic.start_session(subject="SYN-0004"), phq9=1)
    page.clock.fast_forward("00:21")
    expect(page.locator("#alerts")).to_contain_text("SYN-0004")
    page.context.set_offline(True)
    page.clock.fast_forward("00:21")
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    page.context.set_offline(False)
    page.clock.fast_forward("31:00")
    expect(page.get_by_role("heading")).to_have_text("This page is hidden")


def test_idle_reply_to_a_form_continues_on_the_worklist(clinic_page, clinic):
    page = clinic_page
    page.clock.install()
    page.goto(f"/sessions/{clinic.start_session()['id']}")
    page.get_by_text("Hand over again").click()
    click_and_navigate(page, "Hand over")
    page.clock.fast_forward("31:00")
    click_and_navigate(page, "Continue", "link")
    assert page.url.endswith("/worklist")


def test_create_site_account_and_key(admin_page, new_page):
    page, colleague = admin_page, new_page()
    page.goto("/admin/sites")
    page.get_by_label("Name").fill("east")
    check_page(page, "sites")
    click_and_navigate(page, "Add the site")
    check_page(page, "site")

    click_and_navigate(page, "People", "link")
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("Username").fill("nurse")
    page.get_by_label("Site").select_option("east")
    click_and_navigate(page, "Create the invitation")
    check_page(page, "invitation")
    colleague.goto(page.get_by_label("Link").input_value())
    fill_new_password(colleague)
    click_and_navigate(colleague, "Save and sign in")
    expect(colleague.get_by_text("Site east.")).to_be_visible()
    click_and_navigate(colleague, MARKUP, "link")
    check_page(colleague, "account")
    colleague.goto("/admin/people")
    check_page(colleague, "forbidden")
    click_and_navigate(page, "Done", "link")
    check_page(page, "people")
    click_and_navigate(page, MARKUP, "link")
    check_page(page, "person")

    click_and_navigate(page, "API keys", "link")
    page.get_by_label("What is it for?").fill("Record system")
    click_and_navigate(page, "Create the key")
    check_page(page, "key")
    click_and_navigate(page, "Done", "link")
    check_page(page, "keys")
