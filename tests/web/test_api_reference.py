"""The API reference, in a browser that fails on any request to another host."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def backend():
    return "sqlite"


def test_reference_example_starts_session(new_page, clinic):
    page = new_page()
    policy = page.goto("/docs").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    page.get_by_role("button", name="Authorize").first.click()
    page.locator(".modal-ux input").fill(clinic.secret)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()

    operation = page.locator("#operations-Sessions-start_session")
    operation.locator(".opblock-summary-control").click()
    expect(operation).to_contain_text("idempotency_key_reused")
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text("in_progress")
    assert page.evaluate("localStorage.length") == 0
