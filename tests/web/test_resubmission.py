"""Reloading, going back and submitting one of several forms lose nothing."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.web.browser import check_page
from tests.web.clients import create_form_client, create_sign_in, read_field, read_hidden_fields


def read_form_fields(page, action):
    form = re.search(rf'<form method="post" action="{action}".*?</form>', page.text, re.DOTALL)
    return dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', form[0]))


def read_secret(page):
    return re.search(r'<input id="\w+" value="([^"]+)" readonly', page.text)[1]


@pytest.mark.settings(webhooks_allow_private=True)
@pytest.mark.parametrize("kind", ["start", "handover", "key", "invitation", "reset", "webhook"])
def test_resubmitted_form_shows_same_secret(admin, admin_forms, kind):
    session_path = f"/sessions/{admin.start_session()['id']}"
    person_path = re.search(r"/admin/people/\w+", admin_forms.get("/admin/people").text)[0]
    staff = {"name": "Synthetic", "role": "clinic", "site": "default"}
    webhook = {"url": "http://127.0.0.1:9/events", "new_secret": "true"}
    path, suffix, values = {
        "start": ("/start", "", {"subject": "MRN 7", "screener0": "phq9", "device": "link"}),
        "handover": (session_path, "/handover", {"device": "link"}),
        "key": ("/admin/keys", "", staff),
        "invitation": ("/admin/people", "", staff | {"username": "synthetic"}),
        "reset": (person_path, "/link", {}),
        "webhook": ("/admin/webhooks/default", "", webhook),
    }[kind]
    fields = read_form_fields(admin_forms.get(path), path + suffix) | values
    secret = read_secret(admin_forms.post(path + suffix, data=fields))
    audit_log = assert_success(admin.get("/v1/audit"))
    assert read_secret(admin_forms.post(path + suffix, data=fields)) == secret
    assert assert_success(admin.get("/v1/audit")) == audit_log
    fields = read_form_fields(admin_forms.get(path), path + suffix) | values
    if kind == "invitation":
        fields["username"] = "another"
    assert read_secret(admin_forms.post(path + suffix, data=fields)) != secret


def test_start_form_has_no_default_site_without_a_clinician(service, admin, admin_forms):
    def read_selected_site():
        options = re.search(r'name="site".*?</select>', admin_forms.get("/start").text, re.DOTALL)
        return re.findall(r'value="(\w+)" selected', options[0])

    create_sign_in(service, "clinic", site="north")
    assert read_selected_site() == []
    fields = {"subject": "MRN 7", "screener0": "phq9", "device": "link"}
    fields |= read_hidden_fields(admin_forms.get("/start"))
    assert "Choose the site" in admin_forms.post("/start", data=fields).text
    assert assert_success(admin.get("/v1/sessions"))["items"] == []
    create_sign_in(service, "clinic", site="default")
    assert read_selected_site() == ["default"]


def test_search_address_hides_subject_and_needs_its_sign_in(service, clinic, clinic_forms):
    session = clinic.start_session(subject="MRN-4711")
    address = clinic_forms.submit("/subjects", subject="MRN-4711").headers["location"]
    assert "4711" not in address
    assert session["id"] in clinic_forms.get(address).text
    assert read_field(clinic_forms.get(address), "subject") == "MRN-4711"
    assert "4711" not in create_form_client(service, "clinic", site="north").get(address).text


@pytest.mark.parametrize("backend", ["sqlite"])
def test_back_from_search_result_shows_search(clinic, clinic_page):
    clinic.start_session(subject="SYN-0001")
    clinic_page.goto("/subjects")
    clinic_page.get_by_label("Subject", exact=True).fill("SYN-0001")
    clinic_page.get_by_role("button", name="Find").click()
    clinic_page.get_by_role("link", name="SYN-0001").click()
    clinic_page.wait_for_url("**/sessions/*")
    clinic_page.go_back()
    assert clinic_page.get_by_role("link", name="SYN-0001").is_visible()


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("scripts", [True, False])
def test_review_keeps_alert_note_and_counts(clinic, new_page, scripts):
    session = clinic.start_session()
    clinic.submit_response(session, 3, "phq9")
    clinic.complete_session(session, phq9=None)
    page = new_page("clinic", "north", java_script_enabled=scripts)
    page.goto(f"/sessions/{session['id']}")
    page.get_by_label("What was done?").fill("Phoned")
    page.get_by_label("What did you find or do?").fill("Asked in person")
    with page.expect_navigation():
        page.get_by_role("button", name="Record the review").click()
    page.reload()
    assert page.get_by_label("What was done?").input_value() == "Phoned"
    if scripts:
        check_page(page, "result-reviewed")
    page.get_by_role("button", name="Acknowledge the alert").click()
    expect(page.get_by_role("heading", name="Alert, acknowledged")).to_be_visible()
    stored = clinic.get_session(session)
    assert [review["note"] for review in stored["reviews"]] == ["Asked in person"]
    assert (stored["alerts"][0]["note"], stored["awaiting_review"]) == ("Phoned", False)
