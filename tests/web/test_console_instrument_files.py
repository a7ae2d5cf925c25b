"""An instrument goes out as a file, and comes in from one through the editor."""

import json

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.web.browser import click_button, click_link, download_file, select_file

SLEEP = {
    "resourceType": "Questionnaire",
    "title": "Sleep",
    "item": [
        {
            "linkId": "nights",
            "text": "Bad nights",
            "type": "integer",
            "answerOption": [{"valueInteger": 0}, {"valueInteger": 1}],
        },
        {"linkId": "remarks", "text": "Anything else?", "type": "string"},
    ],
}


@pytest.fixture
def backend():
    return "sqlite"


def upload_draft(page, kind, content):
    page.goto("/admin/instruments/new/file")
    page.get_by_label(kind).check()
    select_file(page, content, "form.json")
    click_button(page, "Make a draft")


def save_instrument(page, name):
    page.get_by_label("Short name").fill(name)
    click_button(page, "Save the instrument")
    expect(page.get_by_text("The instrument is saved")).to_be_visible()


def test_exported_instrument_round_trips(admin_page, admin):
    admin_page.goto("/admin/instruments/phq9")
    upload_draft(
        admin_page,
        "An Askless instrument",
        download_file(admin_page, click_link, "Export as a file"),
    )
    save_instrument(admin_page, "copy")
    original = assert_success(admin.get("/v1/instruments/phq9"))
    assert assert_success(admin.get("/v1/instruments/copy")) == original | {"id": "copy"}


def test_fhir_draft_lists_omitted_items(admin_page, admin):
    upload_draft(admin_page, "A FHIR Questionnaire", json.dumps(SLEEP))
    expect(admin_page.locator(".notice.warning")).to_contain_text("'remarks' is left out")
    save_instrument(admin_page, "sleep")
    assert [item["id"] for item in assert_success(admin.get("/v1/instruments/sleep"))["items"]] == [
        "nights"
    ]


def test_wrong_file_type_is_rejected(admin_forms):
    for source in ("fhir", "askless"):
        for content in ("a,b\n1,2", "[]", '{"resourceType": "Patient"}', "[" * 5000):
            file = {"file": ("form.json", content)}
            page = admin_forms.submit("/admin/instruments/new/file", file, source=source)
            assert page.status_code == 422
            assert "Check its kind" in page.text


def test_editor_blocks_unload_only_with_unsaved_changes(admin_page):
    def is_unload_blocked():
        return admin_page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    admin_page.goto("/admin/instruments/phq9/edit")
    assert not is_unload_blocked()
    admin_page.get_by_label("Short name").fill("mine")
    assert is_unload_blocked()
    save_instrument(admin_page, "mine")
