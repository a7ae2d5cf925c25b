"""Fixtures for Chromium and for form clients, against a running server."""

import pytest
from playwright.sync_api import expect

from askless.web import cookies
from tests.web.browser import DESKTOP, launch_chromium
from tests.web.clients import create_form_client, create_sign_in

TIMEOUT_MS = 600_000  # long enough for a job, which runs at low priority, on a loaded machine
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="package")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def new_page(browser, service):
    """Return a function that opens a page in a new browser context, signed in if given a role.

    The test fails if a page requests an origin other than the service's and `other_origins`,
    violates its content security policy, opens a dialog or throws.
    """
    contexts, violations, origins = [], [], {service.url}

    def check_request_origin(request):
        if not request.url.startswith(("data:", *(f"{origin}/" for origin in origins))):
            violations.append(f"request to {request.url}")

    def check_console_message(message):
        if "Content Security Policy" in message.text:
            violations.append(message.text)

    def dismiss_dialog(dialog):
        violations.append(dialog.message)
        dialog.dismiss()

    def open_page(role=None, site="default", name=None, other_origins=(), **options):
        origins.update(other_origins)
        context = browser.new_context(base_url=service.url, **{"viewport": DESKTOP} | options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_MS)
        context.on("request", check_request_origin)
        context.on("console", check_console_message)
        context.on("weberror", lambda error: violations.append(error.error))
        context.on("dialog", dismiss_dialog)
        if role:
            secret = create_sign_in(service, role, site, name)
            context.add_cookies([{"name": cookies.SIGN_IN, "value": secret, "url": service.url}])
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert not violations


@pytest.fixture
def admin_page(new_page):
    return new_page("admin")


@pytest.fixture
def clinic_page(new_page):
    return new_page("clinic", site="north")


@pytest.fixture
def admin_forms(service):
    return create_form_client(service, "admin")


@pytest.fixture
def clinic_forms(service):
    return create_form_client(service, "clinic", site="north")
