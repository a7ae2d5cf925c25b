"""Enter in a field presses that field's own button, or none."""

import re

import pytest
from playwright.sync_api import expect

from askless.web.rendering import templates
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import UPLOAD, click_button, click_text, select_file
from tests.web.clients import PatientClient, read_field

EDITOR = "/admin/instruments/phq9/edit"
# Presses Enter for real, and records the buttons that would have submitted the form.
RECORD_SUBMITTERS = """window.submitters = [];
addEventListener("submit", (event) => {
  submitters.push(event.submitter.textContent);
  event.preventDefault();
  event.stopPropagation();
}, true);
document.querySelectorAll("details").forEach((details) => (details.open = true));"""


@pytest.fixture
def backend():
    return "sqlite"


def press_enter_in_each_input(page, selector="main input:visible"):
    """Return the labels of the buttons that Enter pressed."""
    page.evaluate(RECORD_SUBMITTERS)
    inputs = page.locator(selector).all()
    assert inputs
    for each in inputs:
        each.press("Enter")
    return page.evaluate("submitters")


def test_enter_in_language_field_adds_the_language(admin_page, admin):
    admin_page.goto(EDITOR)
    click_text(admin_page, "Add a translation")
    admin_page.get_by_label("Language of the wording so far").fill("en")
    admin_page.get_by_label("Language to add").fill("fr")
    admin_page.get_by_label("Language to add").press("Enter")
    expect(admin_page.get_by_label("Title (fr)")).to_be_visible()
    assert admin.get("/v1/instruments/phq9-v2").status_code == 404


def test_enter_never_saves_an_instrument(admin_page):
    admin_page.goto("/admin/instruments/new/blank")
    assert press_enter_in_each_input(admin_page) == ["Add the language"] * 2


def test_enter_saves_nothing_without_javascript(new_page, admin):
    page = new_page("admin", java_script_enabled=False)
    page.goto(EDITOR)
    click_text(page, "Add a translation")
    click_text(page, "1. Little interest or pleasure in doing things")
    page.locator("#item-0").get_by_label("Always ask it").press("Enter")
    page.get_by_label("Language of the wording so far").fill("en")
    page.get_by_label("Language to add").fill("fr")
    page.get_by_label("Language to add").press("Enter")
    click_button(page, "Add the language")
    expect(page.get_by_label("Title (fr)")).to_be_visible()
    assert admin.get("/v1/instruments/phq9-v2").status_code == 404


def test_enter_in_void_option_does_not_acknowledge_the_alert(service, clinic_forms, clinic_page):
    fields = {"screener0": "phq9", "screener1": "gad7", "subject": "MRN 7", "device": "link"}
    url = read_field(clinic_forms.submit("/start", **fields), "link")
    PatientClient(service.create_client(), url).complete_session(phq9=1)
    clinic_page.goto("/worklist")
    clinic_page.locator("#alerts a").first.click()
    expect(clinic_page.get_by_role("button", name="Acknowledge the alert")).to_be_visible()
    assert press_enter_in_each_input(clinic_page, "[name=series]") == []


def test_enter_does_not_confirm_an_erasure(admin_page, admin):
    admin.complete_session(admin.start_session(subject="MRN 7"), 3)
    admin_page.goto("/admin/erasure")
    admin_page.get_by_label("Subject reference").fill("MRN 7")
    admin_page.get_by_label("Subject reference").press("Enter")
    expect(admin_page.get_by_role("button", name="Erase for good")).to_be_visible()
    assert press_enter_in_each_input(admin_page) == []


def test_enter_in_upload_form_only_previews(admin_page):
    admin_page.goto(UPLOAD)
    select_file(admin_page, format_as_csv(generate_phq9_answers(60)))
    admin_page.get_by_label("Instrument").select_option("phq9")
    click_button(admin_page, "Preview")
    expect(admin_page.get_by_role("button", name="Save the dataset")).to_be_visible()
    selector = "main input:visible:not([type=file])"
    assert set(press_enter_in_each_input(admin_page, selector)) == {"Preview"}


def test_each_form_with_several_buttons_declares_what_enter_does():
    """The first button of these is harmless: Next for a patient, and Preview for an upload."""
    safe_templates = {"patient/question.html", "console/upload_preview.html"}
    owners = {
        "clinic/result_review.html": "clinic/result.html",
        "console/instrument_preview.html": "console/instrument_editor.html",
    }
    sources = {
        name: templates.loader.get_source(templates, name)[0] for name in templates.list_templates()
    }
    secondary_button = re.compile(r'<button[^>]* (formaction|name="(action|approval))')
    unguarded = {
        name
        for name, source in sources.items()
        if secondary_button.search(source)
        and re.search(r"ui\.(input|choice|select)|fields\.control|type=\"radio", source)
        and "submits_on_enter=false" not in sources[owners.get(name, name)]
    }
    assert unguarded == safe_templates
