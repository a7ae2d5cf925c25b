"""Scores, gates and several targets on the pages, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.harness import assert_success
from tests.shapes import SHAPES, generate_distress_csv, publish_shape
from tests.web.browser import (
    answer_question,
    check_page,
    click_button,
    click_link,
    click_text,
    get_url_id,
)


@pytest.fixture
def backend():
    return "sqlite"


def test_console_calibrates_several_targets_and_pages_show_each(admin_page, admin):
    page = admin_page
    assert_success(admin.post("/v1/instruments", json=SHAPES["distress"].instrument))
    page.goto("/admin/calibrations/new?instrument=distress")
    click_button(page, "Calibrate")
    expect(page.get_by_role("alert")).to_contain_text("at least one score")
    page.get_by_label("Cutoff for Worry").fill("9.5")
    page.get_by_label("Cutoff for Strain").fill("43")
    click_button(page, "Calibrate")
    expect(page.get_by_label("Cutoff for Strain")).to_have_attribute("aria-invalid", "true")
    check_page(page, "calibration-form-targets")
    page.get_by_label("Cutoff for Strain").fill("19")
    click_button(page, "Calibrate")
    expect(page.locator("main")).to_contain_text("Score of 9.5 or more on worry; Score of 19 or")
    check_page(page, "calibration-targets")
    admin.publish_screener("distress", get_url_id(page))
    click_link(page, "Calibrate again with changes")
    expect(page.get_by_label("Cutoff for Worry")).to_have_value("9.5")
    expect(page.get_by_label("Cutoff for Gloom")).to_have_value("")

    worried = {f"q{index}": 3 for index in range(1, 21, 3)}
    session = admin.complete_session(admin.start_session("distress"), **worried)
    page.goto("/worklist")
    expect(page.locator("#all")).to_contain_text("Worry: Screen positive")
    expect(page.locator("#all")).to_contain_text("Strain: Screen negative")
    check_page(page, "worklist-targets")
    page.goto(f"/sessions/{session['id']}")
    expect(page.locator(".score h3")).to_have_text(
        ["Gloom", "Worry · Screen positive", "Strain · Screen negative"]
    )
    check_page(page, "result-targets")


@pytest.mark.usefixtures("worker")
def test_console_calibrates_estimates_and_page_marks_them(admin_page, admin):
    page = admin_page
    assert_success(admin.post("/v1/instruments", json=SHAPES["distress"].instrument))
    dataset = admin.create_dataset(generate_distress_csv(), "distress")
    page.goto(f"/admin/calibrations/new?dataset={dataset}")
    page.get_by_label("How severe").check()
    expect(page.get_by_text("When should it stop asking?")).to_be_hidden()
    page.get_by_label("Gloom", exact=True).uncheck()
    page.get_by_label("Report").select_option("theta")
    click_text(page, "Set when it stops")
    page.get_by_label("Standard error, at most").fill("4")
    click_text(page, "Engine, items always asked and limits")
    page.locator("[name=engine][value=lscat]").check()
    click_button(page, "Calibrate")
    expect(page.get_by_role("alert")).to_contain_text("A T-score is for one score")
    page.get_by_label("Report").select_option("sum")
    check_page(page, "calibration-form-estimate")
    click_button(page, "Calibrate")
    # The page reloads when its job ends, which would interrupt another navigation.
    expect(page.get_by_role("link", name="Publish").first).to_be_visible()
    admin.publish_screener("distress", get_url_id(page))

    session = admin.complete_session(admin.start_session("distress"), 1)
    results = session["decision"]["results"]
    assert [(each["score_id"], each["result"]) for each in results] == [
        ("worry", None),
        ("strain", None),
    ]
    assert all(each["estimate"]["standard_error"] <= 4 for each in results)
    page.goto(f"/sessions/{session['id']}")
    expect(page.locator(".score dt:text('Estimated score')")).to_have_count(2)
    click_text(page, "Step by step, with answers that were withdrawn")
    check_page(page, "result-estimate")
    page.goto("/admin/screeners/distress")
    check_page(page, "screener-estimate")


def test_low_direction_is_worded_as_or_less(admin_forms, admin):
    assert_success(admin.post("/v1/instruments", json=SHAPES["wellbeing"].instrument))
    path = "/admin/calibrations/new?instrument=wellbeing"
    assert "from 0 to 100; this score or less is a positive" in admin_forms.get(path).text
    fields = {"target.cutoffs": "28, 50", "target.labels": "Well\nLow\nVery low"}
    response = admin_forms.submit(path, aim="cutoffs", rule="bounds", engine="fixed", **fields)
    admin.publish_screener("wellbeing", response.headers["location"].rpartition("/")[2])
    session = admin.complete_session(admin.start_session("wellbeing"), 2)
    page = admin_forms.get(f"/sessions/{session['id']}").text
    assert "Screen positive: Low" in page
    assert "A score of 50 or less screens positive." in page


def test_patient_goes_back_and_closes_gate(new_page, admin_page, admin):
    publish_shape(admin, "trauma")
    session, page = admin.start_session("trauma"), new_page()
    page.goto(session["url"])
    answer_question(page, "Level 1")
    answer_question(page, "Level 1")
    click_button(page, "Back")
    click_button(page, "Back")
    answer_question(page, "Level 0")
    assert admin.get_session(session)["decision"]["score"] == 0
    admin_page.goto(f"/sessions/{session['id']}")
    expect(admin_page.locator("h2:text('What did not apply') + div li")).to_have_count(5)
    expect(admin_page.get_by_text("What was not asked")).to_have_count(0)
    check_page(admin_page, "result-gate")
