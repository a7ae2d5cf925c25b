"""Follow-up in Chromium: from enrolment, through the e-mail and a phone, to the chart."""

from io import BytesIO

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.clock import advance_time
from tests.follow_up.helpers import store_phq9
from tests.harness import wait_until
from tests.mail_server import list_link_paths
from tests.web.browser import (
    MARKUP,
    PHONE,
    check_page,
    click_button,
    click_link,
    complete_questionnaire,
)

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def find_subject(page, subject):
    page.goto("/subjects")
    page.get_by_label("Subject", exact=True).fill(subject)
    with page.expect_navigation():
        click_button(page, "Find")


def test_enrolment_leads_through_mail_to_chart(mailbox, service, clinic_page, new_page, worker):
    page, phone = clinic_page, new_page(viewport=PHONE, has_touch=True)
    find_subject(page, "SYN-7")
    click_link(page, "Schedule follow-up")
    page.get_by_label("GAD-7").check()
    page.get_by_label("Patient's e-mail address").fill("patient@home.example")
    check_page(page, "enrol")
    click_button(page, "Enrol")
    expect(page.get_by_text("The schedule is saved.")).to_be_visible()

    for index, label in enumerate(("Nearly every day", "More than half the days", "Not at all")):
        if index:
            advance_time(service, days=14)
        wait_until(lambda count=index: len(mailbox.messages) > count)
        link, stop_link = list_link_paths(mailbox.messages[index])
        phone.goto(link)
        complete_questionnaire(phone, label)
        expect(phone.get_by_role("heading", name="Thank you")).to_be_visible()
    phone.goto(stop_link)
    check_page(phone, "stop-mail")
    click_button(phone, "Stop the e-mails")
    expect(phone.get_by_role("heading", name="The e-mails have stopped")).to_be_visible()

    find_subject(page, "syn-7")
    expect(page.locator(".history td strong")).to_have_text(["0", "14", "21"])
    expect(page.locator(".history tbody tr").first).to_contain_text("Remission: yes")
    heights = [mark.bounding_box()["y"] for mark in page.locator(".chart .exact circle").all()]
    assert heights[0] < heights[1] < heights[2]
    expect(page.get_by_text("Stopped by the patient")).to_be_visible()
    check_page(page, "history")
    click_button(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_history_draws_inexact_scores_and_prints(service, clinic, clinic_page):
    page, schedule = clinic_page, {"subject": MARKUP, "screeners": ["gad7"], "every_days": 14}
    store_phq9(clinic, 16, "2025-03-01T10:00:00Z", MARKUP)
    store_phq9(clinic, 7, "2025-06-01T10:00:00Z", MARKUP)
    clinic.complete_session(clinic.start_session(subject=MARKUP), phq9=None)  # has no estimate
    advance_time(service, days=40)
    clinic.complete_session(clinic.start_session(subject=MARKUP))
    clinic.start_session(subject=MARKUP.upper())
    clinic.post("/v1/schedules", json=schedule | {"count": 3})
    advance_time(service, days=15)
    clinic.complete_session(clinic.start_session(subject=MARKUP, full_form=True), 3)
    with service.run_worker():
        wait_until(lambda: "missed" in clinic.get("/v1/schedules").text.replace("missed_", ""))
    page.goto("/worklist")
    for heading in ("Reliably worse", "Missed assessments", "Links to send"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    check_page(page, "worklist-follow-up")
    page.locator("#deteriorated").get_by_role("button", name="History").click()
    expect(page.locator(".chart .exact")).to_have_count(3)
    expect(page.locator(".chart .estimate")).to_have_count(1)
    expect(page.locator(".chart .range")).to_have_count(1)
    expect(page.locator(".chart svg .alert")).to_have_count(1)
    check_page(page, "history-inexact")
    sheets = PdfReader(BytesIO(page.pdf(format="A4"))).pages
    assert all("bold" in sheet.extract_text() for sheet in sheets)
    assert "Moderately severe" in sheets[0].extract_text()
    page.goto("/outcomes?since=2024-01-01&follow_up_days=3650")
    expect(page.get_by_role("row", name="Reliably deteriorated")).to_contain_text("1 of 1")
    check_page(page, "outcomes")
