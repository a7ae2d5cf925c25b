"""An unsaved instrument can be restored after its author's sign-in ends."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from askless.auth.accounts.sign_ins import sign_in
from askless.auth.accounts.tables import accounts, sign_ins
from askless.web import cookies
from tests.harness import assert_success
from tests.web.browser import MARKUP, check_page, click_button, click_link
from tests.web.clients import create_sign_in


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def page(admin_page):
    """Return the editor's page, with an unsaved change."""
    admin_page.clock.install()
    admin_page.goto("/admin/instruments/gad7/edit")
    admin_page.get_by_label("Title").fill(MARKUP)
    return admin_page


def replace_sign_in(service):
    """End the sign-in, and return the cookie of a new one for the same account."""
    with service.database.begin_write() as tx:
        tx.execute(sign_ins.delete())
        return sign_in(tx, tx.execute(select(accounts.c.id)).scalar_one())


def reopen_instrument_list(page, service, secret):
    page.context.add_cookies([{"name": cookies.SIGN_IN, "value": secret, "url": service.url}])
    page.goto("/admin/instruments")


def wait_for_idle_timeout(page):
    page.clock.fast_forward("31:00")
    expect(page.get_by_role("heading")).to_have_text("This page is hidden")


def is_draft_offered(page):
    page.wait_for_load_state()
    return page.get_by_role("button", name="Carry on writing").is_visible()


def test_input_event_renews_sign_in(page):
    page.evaluate("requested = []; fetch = async (path) => requested.push(path); null")
    for _ in range(2):
        page.clock.fast_forward("20:00")
        page.keyboard.insert_text("dictated")
    assert page.evaluate("window.requested") == ["/still-here"] * 2
    wait_for_idle_timeout(page)


def test_unsaved_draft_is_restored_after_sign_in(page, service, admin):
    wait_for_idle_timeout(page)
    reopen_instrument_list(page, service, replace_sign_in(service))
    assert is_draft_offered(page)
    check_page(page, "instrument-unsaved")
    click_button(page, "Carry on writing")
    expect(page.get_by_label("Title")).to_have_value(MARKUP)
    assert not is_draft_offered(page)
    click_button(page, "Save the instrument")
    expect(page.get_by_text("The instrument is saved")).to_be_visible()
    changes = {"id": "gad7-v2", "replaces": "gad7", "title": MARKUP}
    original = assert_success(admin.get("/v1/instruments/gad7"))
    assert assert_success(admin.get("/v1/instruments/gad7-v2")) == original | changes
    click_link(page, "Instruments")
    expect(page.get_by_role("heading", name="Instruments")).to_be_visible()
    assert not is_draft_offered(page)


def test_draft_is_offered_only_to_its_author_until_discarded(page, service):
    next_secret = replace_sign_in(service)
    click_button(page, "Save the instrument")
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    reopen_instrument_list(page, service, create_sign_in(service, "admin"))
    assert not is_draft_offered(page)
    reopen_instrument_list(page, service, next_secret)
    assert is_draft_offered(page)
    click_button(page, "Discard it")
    assert not is_draft_offered(page)
    page.reload()
    assert not is_draft_offered(page)
