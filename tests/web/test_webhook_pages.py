"""The webhook pages, and the delivery status on the worklist."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from askless.notifications.tables import notifications, webhooks
from askless.sessions.tables import alerts
from tests.harness import assert_success
from tests.notifications.helpers import (
    WEBHOOK_PATH,
    get_only_row,
    set_webhook,
    shift_clock,
    update_rows,
)
from tests.web.browser import check_page, click_button, click_link
from tests.web.clients import read_field
from tests.webhook_receiver import run_receiver

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])
PAGE_PATH = "/admin/webhooks/north"


def parse_delivery_notices(client):
    """Return each delivery problem on the worklist, with the sites that its notice links to."""
    notices = re.findall(r'<p id="delivery-(\w+)">(.*?)</p>', client.get("/worklist").text, re.S)
    return {problem: re.findall(r"/admin/webhooks/(\w+)", text) for problem, text in notices}


@sqlite_only
def test_page_shows_secret_once_and_links_failures_to_sessions(admin_page, admin, service):
    """No worker runs, so nothing is sent."""
    page = admin_page
    page.goto("/admin/webhooks")
    click_link(page, "Set one up")
    page.get_by_label("Address").fill(f"{service.url}/receiver")
    click_button(page, "Save")
    assert page.get_by_label("Signing secret", exact=True).input_value().startswith("whsec_")
    check_page(page, "webhook-secret")
    session = admin.complete_session(admin.start_session())
    update_rows(service, notifications, attempts=3, last_error="HTTP 404")
    page.goto("/admin/webhooks")
    expect(page.get_by_text("1 failing")).to_be_visible()
    check_page(page, "webhooks")
    click_link(page, "default")
    expect(page.get_by_text("HTTP 404")).to_be_visible()
    assert "whsec_" not in page.content()
    check_page(page, "webhook")
    link = page.get_by_label("Failing deliveries").get_by_role("link")
    expect(link).to_have_attribute("href", f"/sessions/{session['id']}")
    page.get_by_text("Remove the webhook").click()
    click_button(page, "Remove it")
    expect(page.get_by_text("Set one up")).to_be_visible()


@sqlite_only
def test_test_button_shows_result_and_last_success(admin_page, admin, clinic, worker):
    page = admin_page
    last_success = page.locator(".description-list div", has_text="Last success")
    with run_receiver() as receiver:
        receiver.status = 401
        set_webhook(admin, receiver.url)
        page.goto(PAGE_PATH)
        click_button(page, "Send a test message")
        expect(page.get_by_text("The receiver answered 401.")).to_be_visible()
        expect(last_success).to_contain_text("None yet")
        receiver.status = 204
        click_button(page, "Send a test message")
        expect(last_success.locator("time")).to_be_visible()
    check_page(page, "webhook-tested")


def test_form_masks_password_and_keeps_it_when_resubmitted(service, clinic, admin_forms):
    url = "https://askless:hunter2@receiver.test/hook"
    pages = [admin_forms.submit(PAGE_PATH, url=url), admin_forms.get(PAGE_PATH)]
    assert admin_forms.submit(PAGE_PATH, url=read_field(pages[-1], "url")).status_code == 303
    assert get_only_row(service, webhooks).url == url
    pages.append(admin_forms.submit(PAGE_PATH, url=url.replace("https", "htps")))
    assert pages[-1].status_code == 422
    pages.append(admin_forms.get("/admin/webhooks"))
    assert all(":***@" in page.text and "hunter2" not in page.text for page in pages)


def test_reloading_rotation_form_keeps_new_secret(service, admin, clinic, admin_forms):
    url = set_webhook(admin, "https://receiver.test/hook")["url"]
    form_id = read_field(admin_forms.get(PAGE_PATH), "form_id")
    first, reloaded = (
        admin_forms.submit(PAGE_PATH, url=url, new_secret="on", form_id=form_id) for _ in range(2)
    )
    assert read_field(reloaded, "secret") == read_field(first, "secret")
    assert get_only_row(service, webhooks).secret == read_field(first, "secret")


def test_worklist_reports_delivery_problems(service, admin, clinic, admin_forms, clinic_forms):
    assert parse_delivery_notices(clinic_forms) == {"no_channel": []}
    assert parse_delivery_notices(admin_forms) == {"no_channel": ["default", "north"]}
    set_webhook(admin, "https://receiver.test/hook")
    clinic.complete_session(clinic.start_session())
    assert parse_delivery_notices(clinic_forms) == {}
    shift_clock(service, timedelta(minutes=2))  # no worker is running
    assert parse_delivery_notices(clinic_forms) == {"overdue": []}
    assert parse_delivery_notices(admin_forms) == {"overdue": ["north"], "no_channel": ["default"]}
    assert assert_success(admin.get(WEBHOOK_PATH))["overdue"] == 1
    assert "1 overdue" in admin_forms.get("/admin/webhooks").text
    assert "1 message overdue" in admin_forms.get(PAGE_PATH).text
    update_rows(service, notifications, attempts=1, last_error="HTTP 404")
    assert parse_delivery_notices(clinic_forms) == {"failing": []}
    assert parse_delivery_notices(admin_forms) == {"failing": ["north"], "no_channel": ["default"]}


@sqlite_only
def test_worklist_refresh_updates_delivery_notice(service, admin, clinic, clinic_page):
    page = clinic_page
    set_webhook(admin, "https://receiver.test/hook")
    clinic.complete_session(clinic.start_session(), phq9=1)
    page.clock.install()
    page.goto("/worklist")
    notice = page.get_by_text("Alert notifications are failing")
    expect(notice).to_have_count(0)
    update_rows(service, notifications, attempts=1, last_error="HTTP 404")
    page.clock.fast_forward("00:21")
    expect(notice).to_be_visible()
    check_page(page, "worklist-failing")


def test_worklist_shows_when_alert_was_raised(service, clinic, clinic_forms):
    clinic.complete_session(clinic.start_session(), phq9=1)
    shift_clock(service, timedelta(hours=3))
    raised_at = get_only_row(service, alerts).raised_at.isoformat("T", "seconds")
    assert f'Raised <time datetime="{raised_at}">' in clinic_forms.get("/worklist/alerts").text
