"""NLM's LHC-Forms, in Chromium, as the form filler."""

import pytest
from playwright.sync_api import expect

from tests.fhir.form_filler import (
    STORE_PATH,
    build_empty_response,
    get_answers,
    get_contained_form,
    get_pending_link_id,
    get_questions,
    post_resource,
    request_next_question,
)
from tests.fhir.validation import NODE_MODULES
from tests.harness import assert_success
from tests.web.browser import launch_chromium

LFORMS = NODE_MODULES / "lforms" / "dist" / "lforms"
SCRIPTS = (
    "webcomponent/assets/lib/zone.min.js",
    "webcomponent/lhc-forms.js",
    "fhir/R4/lformsFHIR.min.js",
)
RENDER = """async (response) => {
    const form = LForms.Util.convertFHIRQuestionnaireToLForms(response.contained[0], "R4");
    const filled = LForms.Util.mergeFHIRDataIntoLForms(response, form, "R4");
    await LForms.Util.addFormToPage(filled, "form");
}"""
EXPORT = 'LForms.Util.getFormFHIRData("QuestionnaireResponse", "R4", "#form")'


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def page():
    """Everything is put into the page from disk. It is offline, and may request nothing."""
    if not LFORMS.is_dir():
        pytest.skip("this needs `npm install`")
    with launch_chromium() as browser:
        page, requests = browser.new_page(offline=True), []
        page.set_default_timeout(60_000)
        page.on("request", lambda request: requests.append(request.url))
        page.set_content('<div id="form"></div>')
        for script in SCRIPTS:
            page.add_script_tag(path=LFORMS / script)
        yield page
    assert not requests


def choose_option(page, text, label):
    page.get_by_role("combobox", name=text).click()
    page.locator("#completionOptions").get_by_text(label).click()


def test_patient_declines_in_lforms(page, clinic):
    response = request_next_question(clinic, build_empty_response(clinic))
    link = get_pending_link_id(response)
    page.evaluate(RENDER, response)
    choose_option(page, get_questions(response)[link]["text"], "Prefer not to answer")
    page.wait_for_function(f"{EXPORT}.item")  # the form stores a selection asynchronously
    form = {"contained": [get_contained_form(response)], "questionnaire": "#q"}
    response = request_next_question(clinic, page.evaluate(EXPORT) | form)
    assert response["item"][0]["extension"][0]["valueCode"] == "asked-declined"
    assert get_pending_link_id(response) not in (None, link)


def test_lforms_completes_loop(page, clinic):
    response, chosen = request_next_question(clinic, build_empty_response(clinic)), {}
    while link := get_pending_link_id(response):
        page.evaluate(RENDER, response)
        chosen[link] = int(link == "phq9")
        choose_option(
            page,
            get_questions(response)[link]["text"],
            ("Not at all", "Several days")[chosen[link]],
        )
        exported = page.evaluate(EXPORT)
        assert (exported["status"], "contained" in exported) == ("completed", False)
        response = request_next_question(
            clinic, exported | {"contained": [get_contained_form(response)], "questionnaire": "#q"}
        )
    page.evaluate(RENDER, response)
    for shown in ("instructions", "help"):
        expect(page.get_by_text(get_questions(response)[shown]["text"])).to_be_visible(
            timeout=60_000
        )
    assert not any(word in page.inner_text("#form") for word in ("Result", "Probability", "review"))
    assert (get_answers(response)["result"], get_answers(response)["alert"]) == (
        "not_eligible",
        True,
    )
    resent = page.evaluate(EXPORT) | {
        "contained": [get_contained_form(response)],
        "questionnaire": "#q",
    }
    session = clinic.get_session(assert_success(post_resource(clinic, STORE_PATH, resent), 201))
    assert {each["item"]: each["value"] for each in session["responses"]} == chosen
    assert (session["status"], len(session["alerts"])) == ("completed", 1)
