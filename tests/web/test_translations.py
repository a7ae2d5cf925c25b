"""Languages on the start form, the patient's pages and the console."""

import io
import re

import openpyxl
import pytest
from playwright.sync_api import expect

from askless.sites.service import DEFAULT_HELP
from tests.harness import assert_success
from tests.translations import GARDEN, publish_instrument, translate_instrument
from tests.web.browser import MARKUP, PHONE, answer_question, check_page, click_button, click_link
from tests.web.clients import PatientClient

ARABIC = "نص تجريبي"


@pytest.fixture
def backend():
    return "sqlite"


def list_offered_languages(page):
    select = re.search(r'<select[^>]* name="language".*?</select>', page.text, re.DOTALL)[0]
    return re.findall(r'<option value="([^"]+)"', select)


def test_start_form_accepts_only_common_languages(admin, clinic, clinic_forms):
    translate_instrument(admin, "gad7", "es")
    assert list_offered_languages(clinic_forms.get("/start")) == ["en"]
    assert list_offered_languages(clinic_forms.get("/start?screener=gad7")) == ["en", "es"]
    form = {"subject": "7", "device": "link", "screener0": "gad7", "language": "es"}
    refreshed = clinic_forms.submit("/start", **form, refresh="true")
    assert list_offered_languages(refreshed) == ["en", "es"]
    rejected = clinic_forms.submit("/start", **form, screener1="phq9")
    assert (rejected.status_code, list_offered_languages(rejected)) == (422, ["en"])
    assert "Not every question exists in Spanish" in rejected.text
    translate_instrument(admin, "phq9", "es")
    assert clinic_forms.submit("/start", **form, screener1="phq9").is_success
    sessions = assert_success(clinic.get("/v1/sessions"))["items"]
    assert [session["language"] for session in sessions] == ["es", "es"]


def test_fallback_page_is_english_with_help_in_both_languages(service, admin, clinic):
    publish_instrument(admin, GARDEN)
    for language in ("es", "en"):
        url = clinic.start_session("garden", language=language)["url"]
        patient = PatientClient(service.create_client(), url)
        assert '<html lang="en" dir="ltr">' in patient.page.text
        assert "<button>Next</button>" in patient.page.text
        page = patient.submit("answer", value=1)
        assert all(text in page.text for text in DEFAULT_HELP.values())


def test_language_without_phrases_has_symbols_for_buttons(service, admin, clinic):
    options = [{"value": value, "label": str(value)} for value in range(3)]
    items = [{"id": "a", "text": {"fr": "Combien de pommes"}, "options": options}]
    publish_instrument(admin, {"id": "apples", "title": "Pommes", "items": items})
    patient = PatientClient(service.create_client(), clinic.start_session("apples")["url"])
    assert "<button>→</button>" in patient.page.text
    assert not re.search("Next|Question|Prefer", patient.page.text)
    translate_instrument(admin, "apples", "fr")
    assert "<button>Essai été page:next</button>" in patient.reload_page().text


def test_right_to_left_translation_from_sheet_to_patient(admin_page, new_page, admin):
    publish_instrument(admin, GARDEN)
    page = admin_page
    page.goto("/admin/instruments/garden")
    click_link(page, "Translations")
    page.get_by_label("Language code").fill("ar")
    with page.expect_download() as download:
        click_button(page, "Download the sheet")
    workbook = openpyxl.load_workbook(io.BytesIO(download.value.path().read_bytes()))

    def upload_workbook():
        workbook.save(output := io.BytesIO())
        file = {"name": "ar.xlsx", "mimeType": "application/zip", "buffer": output.getvalue()}
        page.get_by_label("Filled sheet").set_input_files(file)
        click_button(page, "Upload")

    upload_workbook()
    expect(page.get_by_text("No translation is given")).to_be_visible()
    check_page(page, "translations")
    special = {"page:next": "التالي", "option:a:1": "غالبا", "item:b": MARKUP}
    for key, source, translation, _ in workbook.active.iter_rows(min_row=2):
        placeholders = " من ".join(re.findall(r"\{\w+\}", source.value))
        translation.value = special.get(key.value, f"{ARABIC} {placeholders}".strip() + ".")
    upload_workbook()
    expect(page.get_by_text(MARKUP)).to_be_visible()
    assert "غالبا" in page.request.get("/admin/instruments/garden/export").text()

    page.goto("/start")
    options = page.get_by_label("Language").locator("option")
    expect(options).to_have_text(["English"])
    page.get_by_label("Screener", exact=True).select_option("garden")
    expect(options).to_have_text(["English", "Arabic · العربية"])
    page.get_by_label("Language").select_option("ar")
    page.get_by_label("Followed by").select_option("gad7")
    expect(page.get_by_label("Language")).to_have_value("")

    phone = new_page(viewport=PHONE)
    phone.goto(admin.start_session("garden", language="ar")["url"])
    expect(phone.locator("html")).to_have_attribute("lang", "ar")
    assert phone.get_by_label("غالبا").bounding_box()["x"] > PHONE["width"] / 2
    answer_question(phone, "غالبا", "التالي")
    expect(phone.locator("h1")).to_have_text(MARKUP)
    expect(phone.locator("section.help p:visible")).to_have_text(f"{ARABIC}.")
    check_page(phone, "patient-rtl")
    phone.goto("/p/unknown")
    expect(phone.locator(".card[lang=ar]")).to_have_attribute("dir", "rtl")
