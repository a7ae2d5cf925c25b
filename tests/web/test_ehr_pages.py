"""The EHR pages, and failing writes on the worklist."""

import anyio.from_thread
import pytest
from playwright.sync_api import expect

from askless.fhir.write_back import WriteBackChannel
from askless.notifications.dispatcher import deliver_site_notifications
from tests.ehr.server import CLIENT_ID
from tests.web.browser import check_page, click_button, click_link


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.settings(webhooks_allow_private=True)
def test_administrator_registers_tests_and_retries(admin_page, admin, service, ehr):
    page = admin_page
    page.goto("/admin/ehrs")
    page.get_by_label("Name").fill("main")
    page.get_by_label("FHIR base URL").fill(ehr.base_url)
    page.get_by_label("Client id", exact=True).fill(CLIENT_ID)
    page.get_by_label("Write results to this EHR").check()
    click_button(page, "Add the EHR")
    expect(page.get_by_text("Now test the connection")).to_be_visible()
    ehr.register_client(service)
    click_button(page, "Test the connection")
    expect(page.get_by_text("Passed")).to_have_count(3)
    check_page(page, "ehr")

    ehr.set_faults(is_down=True)
    admin.complete_session(admin.start_session(subject="Patient/7", subject_system=ehr.base_url))
    with anyio.from_thread.start_blocking_portal() as portal:  # Playwright has this thread's loop
        portal.call(deliver_site_notifications, service.database, WriteBackChannel(), "default")
    page.goto("/worklist")
    check_page(page, "ehr-worklist")
    click_link(page, "see the cause")
    expect(page.get_by_text("The EHR could not be reached")).to_be_visible()
    check_page(page, "ehrs")
    ehr.set_faults()
    click_button(page, "Try again now")
    with service.run_worker():
        expect(page.get_by_text("have not reached their EHR")).to_be_hidden()
    assert len(ehr.search("QuestionnaireResponse")) == 1
