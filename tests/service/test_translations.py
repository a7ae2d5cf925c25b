"""The language of a session, and uploaded translations."""

import io

import openpyxl
import pytest

from askless.languages.phrases import PHRASES
from askless.languages.tags import format_language, get_text_direction, match_language
from askless.sites.service import DEFAULT_HELP
from tests.harness import assert_error_response, assert_success
from tests.translations import (
    GARDEN,
    download_rows,
    fill_rows,
    format_rows,
    publish_instrument,
    translate_instrument,
    upload_sheet,
)

PATH = "/v1/instruments/garden/translations"


@pytest.fixture
def garden(admin):
    publish_instrument(admin, GARDEN)


def get_languages(api, screener):
    return assert_success(api.get(f"/v1/screeners/{screener}"))["languages"]


def replace_cell(rows, key, column, text):
    return [[*row[:column], text, *row[column + 1 :]] if row[0] == key else row for row in rows]


def format_workbook(rows):
    workbook, output = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Filled")
    for row in rows:
        sheet.append(row)
    workbook.save(output)
    return output.getvalue()


@pytest.mark.parametrize(
    ("requested", "expected"),
    [("es-MX", "es"), ("pt", "pt-BR"), ("pt-br", "pt-BR"), ("pt-PT", None), ("est", None)],
)
def test_match_language(requested, expected):
    assert match_language(requested, ["en", "es", "pt-BR"]) == expected


def test_names_and_directions():
    assert list(map(format_language, ["en", "es", "qaa"])) == [
        "English",
        "Spanish · Español",
        "qaa",
    ]
    tags = ["ar", "he", "fa-AF", "ur-XX", "pa-Arab", "pa", "qaa"]
    assert list(map(get_text_direction, tags)) == ["rtl"] * 5 + ["ltr"] * 2


def test_missing_language_falls_back_but_help_does_not(admin, clinic):
    request = {"json": {"screener": "phq9", "language": "es"}, "headers": {"Idempotency-Key": "1"}}
    session = assert_success(clinic.post("/v1/sessions", **request))
    assert (session["language"], session["requested_language"]) == ("en", "es")
    assert clinic.complete_session(session, phq9=1)["help"] == DEFAULT_HELP["es"]
    translate_instrument(admin, "phq9", "es")
    retry = assert_success(clinic.post("/v1/sessions", **request))
    assert (retry["id"], retry["language"]) == (session["id"], "en")


def test_only_complete_languages_are_offered(admin, clinic):
    options = [
        {"value": 0, "label": "0"},
        {"value": 1, "label": {"de": "Oft", "fr": "Souvent", "es": "Mucho"}},
    ]
    items = [
        {"id": "a", "text": {"de": "Eins", "fr": "Un", "es": "Uno"}, "options": options},
        {"id": "b", "text": {"de": "Zwei", "fr": "Deux"}, "options": options},
    ]
    publish_instrument(admin, {"id": "count", "title": "Zahlen", "items": items})
    assert get_languages(clinic, "count") == ["de", "fr"]
    sessions = [clinic.start_session("count", language=tag) for tag in ("fr-CA", "es", "en")]
    shown = [(session["language"], session["item"]["text"]) for session in sessions]
    assert shown == [("fr", "Un"), ("de", "Eins"), ("de", "Eins")]
    translate_instrument(admin, "count", "en")
    assert clinic.start_session("count", language="es")["item"]["text"] == "Test item:a"


def test_translation_reaches_published_screener(admin, clinic):
    before = clinic.start_session("gad7", language="ar")
    languages = translate_instrument(admin, "gad7", "ar")
    assert [(each["language"], each["missing_phrase_count"]) for each in languages] == [
        ("en", 0),
        ("ar", 0),
    ]
    session = clinic.start_session("gad7", language="ar-EG")
    assert (session["language"], session["calibration"]) == ("ar", before["calibration"])
    assert session["instructions"] == "نص تجريبي instructions"
    second_item = assert_success(clinic.submit_response(session, 0))["item"]
    assert second_item["text"] == "نص تجريبي item:gad2"
    assert second_item["options"][3]["label"] == "نص تجريبي option:gad1:3"
    assert clinic.get_session(before)["item"] == before["item"]
    assert (get_languages(clinic, "gad7"), get_languages(clinic, "phq9")) == (["en", "ar"], ["en"])


@pytest.mark.usefixtures("garden")
def test_session_keeps_its_wording_after_correction_and_withdrawal(admin, clinic):
    sessions = []
    for marker in ("First", "Second"):
        translate_instrument(admin, "garden", "fr", marker)
        sessions.append(clinic.start_session("garden", language="fr"))
    assert admin.delete(f"{PATH}/fr").status_code == 204
    assert_error_response(admin.delete(f"{PATH}/fr"), 404, "translation_not_found")
    texts = [assert_success(clinic.submit_response(each, 0))["item"]["text"] for each in sessions]
    assert texts == ["First item:b", "Second item:b"]
    assert clinic.start_session("garden", language="fr")["language"] == "en"


@pytest.mark.usefixtures("garden")
def test_uploaded_help_precedes_site_text(admin, clinic):
    translate_instrument(admin, "garden", "fr")
    session, default = clinic.start_session("garden", language="fr"), "Essai été page:default_help"
    assert assert_success(clinic.submit_response(session, 1))["help"] == default
    for site_help, expected in [
        ("Ring the bell.", f"{default}\n\nRing the bell."),
        ({"en": "Ring the bell."}, f"{default}\n\nRing the bell."),
        ({"en": "Ring the bell.", "fr": "Sonnez."}, "Sonnez."),
    ]:
        assert_success(admin.put("/v1/sites/north", json={"help": site_help}))
        assert clinic.get_session(session)["help"] == expected


@pytest.mark.usefixtures("garden")
def test_clinic_reads_only_instruments_of_screeners(admin, clinic):
    translate_instrument(admin, "garden", "fr")
    assert_success(admin.post("/v1/instruments", json=GARDEN | {"id": "draft"}))
    assert_error_response(clinic.get("/v1/instruments/draft"), 404, "instrument_not_found")
    assert assert_success(clinic.get("/v1/instruments/garden"))["title"] == "Garden check"
    instrument = assert_success(clinic.get("/v1/instruments/garden?include_translations=true"))
    (score,) = instrument["scores"]
    assert score["title"] == {"en": "Toil", "fr": "Essai été score:total"}
    assert score["bands"][0]["label"] == {"en": "Light", "fr": "Essai été band:total:0"}


@pytest.mark.usefixtures("garden")
def test_sheet_is_prefilled_and_holds_only_text(admin):
    rows = {row[0]: row for row in download_rows(admin, "garden", "es")}
    assert rows["item:b"][1] == "'=1+1 <b>weeds</b>"
    assert rows["page:next"][2] == PHRASES["next"]["es"]
    filled = replace_cell(fill_rows(list(rows.values()), "Prueba"), "item:b", 2, "'=2+2")
    assert_success(upload_sheet(admin, "garden", "es", format_rows(filled)))
    assert download_rows(admin, "garden", "es") == filled
    content = admin.get(f"{PATH}/es?format=xlsx").content
    cells = {row[0].value: row for row in openpyxl.load_workbook(io.BytesIO(content)).active}
    assert (cells["item:b"][2].value, cells["item:b"][2].data_type) == ("=2+2", "s")
    assert_success(upload_sheet(admin, "garden", "es", content))
    assert download_rows(admin, "garden", "es") == filled
    phrases = {row[0]: row[2] for row in download_rows(admin, "gad7", "es")}
    assert (phrases["page:next"], phrases["item:gad1"]) == ("Prueba page:next", "")
    assert_error_response(admin.get(f"{PATH}/en"), 422, "nothing_to_translate")


@pytest.mark.usefixtures("garden")
def test_file_variants_give_same_translation(admin):
    rows = fill_rows(download_rows(admin, "garden", "fr"), "Essai été")
    titled = [["Garden check, French"], [], *rows, [], []]
    variants = [
        format_workbook(titled),
        format_rows(titled, "utf-8-sig", delimiter=";"),
        format_rows(rows, "utf-16", delimiter="\t"),
        format_rows(rows, "cp1252", delimiter=";"),
        format_rows([[cell.upper() for cell in rows[0][::-1]], *(r[::-1] for r in rows[:0:-1])]),
    ]
    for content in variants:
        assert_success(upload_sheet(admin, "garden", "fr", content))
        assert download_rows(admin, "garden", "fr") == rows
        assert admin.delete(f"{PATH}/fr").status_code == 204


@pytest.mark.usefixtures("garden")
def test_invalid_sheet_changes_nothing(admin):
    translate_instrument(admin, "garden", "ar", "قديم")
    stored = download_rows(admin, "garden", "ar")
    rows = fill_rows(stored, "جديد")
    cases = [
        (replace_cell(rows, "item:b", 2, " "), "incomplete_translation", '"item:b"'),
        (rows[:-1], "incomplete_translation", rows[-1][0]),
        (replace_cell(rows, "item:a", 1, "Other"), "sheet_mismatch", 'the source "Other"'),
        ([*rows, [*rows[1][:2], "x", ""]], "sheet_mismatch", "repeats row 2"),
        (fill_rows(download_rows(admin, "gad7", "ar"), "x"), "sheet_mismatch", "item:gad1"),
        (download_rows(admin, "garden", "fr"), "sheet_mismatch", "language fr, not ar"),
        (replace_cell(rows, "page:part", 2, "{part}"), "invalid_translation", "{part_count}"),
        (replace_cell(rows, "item:a", 2, "x" * 4_001), "invalid_translation", "4,001"),
        (replace_cell(rows, "item:a", 2, "#NAME?"), "invalid_translation", "spreadsheet error"),
        ([row[:2] for row in rows], "not_a_translation_sheet", '"translation"'),
    ]
    files = [(format_rows(each), code, text) for each, code, text in cases]
    files.append((format_rows(rows, "ascii"), "invalid_translation", "lost characters"))
    files.append((b"x" * (4 * 2**20 + 1), "file_too_large", "4,194,304"))
    for content, code, text in files:
        response = upload_sheet(admin, "garden", "ar", content)
        assert text in assert_error_response(response, 422, code)["detail"]
    assert download_rows(admin, "garden", "ar") == stored


@pytest.mark.usefixtures("garden")
def test_numeric_label_saved_as_date_is_accepted_unless_translated(admin):
    rows = fill_rows(download_rows(admin, "garden", "fr"), "Essai")
    rows = replace_cell(rows, "option:c:1", 1, "02-Jan")
    response = upload_sheet(admin, "garden", "fr", format_rows(rows))
    assert_error_response(response, 422, "sheet_mismatch")
    rows = replace_cell(rows, "option:c:1", 2, "")
    assert_success(upload_sheet(admin, "garden", "fr", format_rows(rows)))


def test_language_count_is_limited(admin):
    title = {f"en-{number}": "Title" for number in range(10, 59)}
    assert_success(admin.post("/v1/instruments", json=GARDEN | {"title": title}))
    content = format_rows(fill_rows(download_rows(admin, "garden", "fr"), "Essai"))
    assert_error_response(upload_sheet(admin, "garden", "fr", content), 409, "too_many_languages")


@pytest.mark.usefixtures("garden")
def test_scores_have_staff_and_patient_wording(admin, clinic):
    translate_instrument(admin, "garden", "fr")
    fields = ("title", "severity", "localized_title", "localized_severity")
    for language, expected in [
        ("fr", ["Toil", "Light", "Essai été score:total", "Essai été band:total:0"]),
        ("en", ["Toil", "Light", None, None]),
    ]:
        session = clinic.complete_session(clinic.start_session("garden", language=language))
        for view in (session["decision"], *session["decision"]["scores"]):
            assert [view[field] for field in fields] == expected


@pytest.mark.usefixtures("garden")
def test_ambiguous_encoding_is_confirmed_by_language_or_rejected(admin):
    rows = fill_rows(download_rows(admin, "garden", "es"), "¿Regó el jardín por la mañana?")
    response = upload_sheet(admin, "garden", "es", format_rows(rows, "mac_roman"))
    assert_error_response(response, 422, "invalid_encoding")
    assert_success(upload_sheet(admin, "garden", "es", format_rows(rows, "cp1252")))
    assert download_rows(admin, "garden", "es") == rows
