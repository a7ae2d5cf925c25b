"""The patient's questionnaire, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.web.browser import MARKUP, PHONE, answer_question, check_page, complete_questionnaire


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def bilingual_screener(admin):
    """Publish a screener whose first item alerts and whose notice is not translated."""
    options = [
        {"value": 0, "label": {"en": "No", "es": "No"}},
        {"value": 1, "label": {"en": MARKUP, "es": MARKUP}},
    ]
    items = [
        {"id": "a", "text": {"en": "Unsafe?", "es": "¿En peligro?"}, "alert_values": [1]},
        {"id": "b", "text": {"en": "Second", "es": MARKUP}},
        {"id": "c", "text": {"en": "Last", "es": "Última"}},
    ]
    instrument = {
        "id": "two",
        "title": "Two",
        "notice": "Free to use",
        "items": [item | {"options": options} for item in items],
    }
    assert_success(admin.post("/v1/instruments", json=instrument))
    request = {"instrument": "two", "engine": "fixed", "target": {"cutoffs": [2]}}
    admin.publish_screener("two", admin.run_job("/v1/calibrations", request)["id"])
    return "two"


def test_answer_go_back_and_complete(new_page, admin, clinic):
    admin.publish_fixed_screener("gad7", target={"cutoffs": [10]})
    started, page = clinic.start_session("gad7"), new_page(viewport=PHONE)
    page.goto(started["url"])
    check_page(page, "patient-question")
    page.get_by_label("Several days").check()
    assert clinic.get_session(started)["responses"] == []
    answer_question(page, "Several days")
    page.reload()
    expect(page.get_by_text("Question 2 of at most 7")).to_be_visible()
    page.get_by_role("button", name="Back").click()
    expect(page.get_by_label("Several days")).to_be_checked()
    check_page(page, "patient-back")
    answer_question(page, "Prefer not to answer")
    complete_questionnaire(page, "Nearly every day")
    expect(page.get_by_role("heading", level=1)).to_have_text("Thank you")
    check_page(page, "patient-thanks")
    assert [response["value"] for response in clinic.get_session(started)["responses"]] == [
        None,
        3,
        3,
        3,
        3,
    ]


@pytest.mark.parametrize("scripts", [True, False])
def test_keyboard_only_completion(new_page, admin, clinic, scripts):
    admin.publish_fixed_screener("gad7", target={"cutoffs": [10]})
    started, page = clinic.start_session("gad7"), new_page(java_script_enabled=scripts)
    page.goto(started["url"])
    for _ in range(4):
        page.keyboard.press("Tab")
        for _ in range(3):
            page.keyboard.press("ArrowDown")
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert clinic.get_session(started)["decision"]["score_range"] == [12, 21]
    page.go_back()
    assert "Nearly every day" not in page.content()


def test_failed_request_keeps_selection(new_page, clinic):
    started, page = clinic.start_session("gad7"), new_page()
    page.goto(started["url"])
    page.context.set_offline(True)
    page.get_by_label("Several days").check()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("alert")).to_contain_text("could not connect")
    page.context.set_offline(False)
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("Question 2 of")).to_be_visible()
    assert clinic.get_session(started)["responses"] == [{"item": "gad1", "value": 1}]


def test_help_is_focused_markup_is_escaped_and_languages_are_marked(
    new_page, clinic, bilingual_screener
):
    page = new_page(viewport=PHONE)
    page.goto(clinic.start_session(bilingual_screener, language="es-MX")["url"])
    expect(page.locator("html")).to_have_attribute("lang", "es")
    expect(page.locator("h1")).to_have_attribute("lang", "es")
    expect(page.get_by_text("Free to use")).to_have_attribute("lang", "en")
    answer_question(page, MARKUP, "Siguiente")
    help_text = page.get_by_role("region", name="Hay ayuda disponible")
    expect(help_text).to_be_focused()
    expect(help_text).to_be_in_viewport()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("h1")).to_have_attribute("lang", "es")
    check_page(page, "patient-help")


@pytest.mark.settings(tablet_idle_minutes=0.1)
@pytest.mark.parametrize("scripts", [True, False])
def test_idle_tablet_locks_and_history_reveals_nothing(new_page, clinic, scripts):
    page = new_page(java_script_enabled=scripts)
    page.goto("/sign-in")
    page.goto(clinic.start_session("gad7", tablet=True)["url"])
    expect(page.get_by_role("heading", level=1)).to_have_text("This device is locked")
    for navigate in (page.go_back, page.go_forward):
        navigate()
        assert "Several days" not in page.content()


def test_suspended_tablet_blanks_page_offline(new_page, clinic):
    page = new_page()
    page.clock.install()
    page.goto(clinic.start_session("gad7", tablet=True)["url"])
    page.clock.fast_forward("04:30")
    expect(page.get_by_role("alert")).to_contain_text("will lock soon")
    page.context.set_offline(True)
    page.clock.fast_forward("01:00")
    expect(page.get_by_text("Several days")).to_have_count(0)


def test_finish_hides_help_on_tablet(new_page, clinic):
    page = new_page(viewport=PHONE)
    page.goto(clinic.start_session(tablet=True)["url"])
    check_page(page, "patient-tablet")
    complete_questionnaire(page, "Several days")
    expect(page.get_by_text("Help is available")).to_be_visible()
    check_page(page, "patient-tablet-end")
    page.get_by_role("button", name="Finish").click()
    expect(page.get_by_text("This device is locked")).to_be_visible()
    check_page(page, "patient-locked")
    page.go_back()
    assert "Help is available" not in page.content()


@pytest.mark.parametrize("scripts", [True, False])
def test_replaced_tab_shows_help_for_alerting_answer(new_page, clinic, bilingual_screener, scripts):
    started, page = (
        clinic.start_session(bilingual_screener),
        new_page(java_script_enabled=scripts, viewport=PHONE),
    )
    page.goto(started["url"])
    assert_success(clinic.post(f"/v1/sessions/{started['id']}/handover"))
    page.get_by_label(MARKUP).check()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("region", name="Help is available")).to_be_focused()
    if scripts:
        check_page(page, "patient-late-alert")
    assert len(clinic.get_session(started)["alerts"]) == 1


@pytest.mark.parametrize("is_tablet_link", [True, False])
def test_next_link_on_tablet_blanks_earlier_tab(
    new_page, clinic, bilingual_screener, is_tablet_link
):
    earlier_tab = new_page()
    earlier_tab.goto(clinic.start_session(bilingual_screener, tablet=is_tablet_link)["url"])
    answer_question(earlier_tab, MARKUP)
    expect(earlier_tab.get_by_text("Help is available")).to_be_visible()
    next_tab = earlier_tab.context.new_page()
    next_tab.goto(clinic.start_session("gad7", tablet=True)["url"])
    expect(earlier_tab.get_by_role("heading", level=1)).to_have_text("This device is locked")
    answer_question(next_tab, "Several days")
    expect(next_tab.get_by_text("Question 2 of")).to_be_visible()


def test_own_device_link_on_tablet_is_closed_to_back_button(new_page, clinic):
    page = new_page()
    page.goto(clinic.start_session("gad7")["url"])
    page.goto(clinic.start_session("gad7", tablet=True)["url"])
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("This device is locked")


def test_answer_takes_one_form_and_one_page_request(new_page, clinic):
    page, requests = new_page(), []
    page.goto(clinic.start_session()["url"])
    page.on("request", lambda request: requests.append((request.method, request.url)))
    answer_question(page, "Several days")
    expect(page.get_by_text("Question 2 of")).to_be_visible()
    page_requests = [request for request in requests if "/static/" not in request[1]]
    assert page_requests == [("POST", f"{page.url}/answer"), ("GET", page.url)]
