"""Every kind of study, from its form to its report, in Chromium."""

import pytest
from playwright.sync_api import expect

from askless_engines.studies.catalog import STUDIES
from tests.harness import assert_success
from tests.web.browser import (
    check_page,
    click_button,
    click_link,
    click_text,
    download_file,
    get_url_id,
)
from tests.web.sample_files import generate_outcome_csv

# For each kind: the input by control name, and the expected options.
STUDY_CASES = {
    "simulation": ({"by": "diagnosis"}, {"by": "diagnosis"}),
    "engines": (
        {
            "target.cutoffs": "10",
            "engines": ["curtailment"],
            "options.curtailment.order": "best_first",
        },
        {
            "target": {"cutoffs": [10]},
            "engines": ["curtailment"],
            "options": {"curtailment": {"order": "best_first"}},
        },
    ),
    "trees": (
        {"outcome": ["diagnosis"], "benchmarks": False, "resamples": "0", "folds": "2"},
        {"outcome": ["diagnosis"], "benchmarks": False, "resamples": 0, "folds": 2},
    ),
    "classifiers": (
        {"outcome": ["diagnosis"], "methods": ["sum_score"], "validation.scheme": "holdout"},
        {"outcome": ["diagnosis"], "methods": ["sum_score"], "validation": {"scheme": "holdout"}},
    ),
    "short_form": (
        {"outcome": "diagnosis", "resamples": "10", "prevalences": "10, 30"},
        {"outcome": "diagnosis", "resamples": 10, "prevalences": [0.1, 0.3]},
    ),
    "item_analysis": (
        {"group": "diagnosis", "model": "partial_credit"},
        {"group": "diagnosis", "model": "partial_credit"},
    ),
    "scales": ({"shuffles": "20"}, {"shuffles": 20}),
    "consistency": (
        {"outcome": "diagnosis", "method": "sum_score", "iterations": "10", "draws": "100"},
        {"outcome": "diagnosis", "method": "sum_score", "iterations": 10, "draws": 100},
    ),
}


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def dataset(admin):
    return admin.create_dataset(generate_outcome_csv(), mapping={"keep": ["diagnosis"]})


def start_study(page, kind):
    page.goto("/admin/studies/new")
    page.locator(f"[name=kind][value={kind}]").check()
    click_button(page, "Continue")
    page.get_by_text("More options").click()
    if kind == "engines":
        page.get_by_text("Options of Curtailment").click()
    if kind == "simulation":
        page.get_by_label("Calibration", exact=True).select_option(index=1)
    for name, value in STUDY_CASES[kind][0].items():
        control = page.locator(f'[name="{name}"]').first
        if isinstance(value, list):
            page.locator(f'[name="{name}"][value="{value[0]}"]').check()
        elif isinstance(value, bool):
            control.set_checked(value)
        elif page.locator(f'select[name="{name}"]').count():
            control.select_option(value)
        else:
            control.fill(value)
    check_page(page, f"study-form-{kind}")
    click_button(page, "Run the study")


@pytest.mark.parametrize("kind", STUDIES)
def test_study_form_submits_options_and_report_renders(kind, admin_page, admin, dataset, worker):
    start_study(admin_page, kind)
    expect(admin_page.get_by_role("heading", name="In short")).to_be_visible()
    study = assert_success(admin.get(f"/v1/studies/{get_url_id(admin_page)}"))
    assert study["options"] == {"kind": kind, **STUDY_CASES[kind][1]}
    expect(admin_page.get_by_label("Options that were set")).to_be_visible()
    expect(admin_page.locator("figure img")).to_have_count(len(study["figures"]))
    expect(admin_page.locator("table")).to_have_count(len(study["tables"]))
    check_page(admin_page, f"study-{kind}")


@pytest.mark.parametrize("kind", ["short_form", "engines"])
def test_recommendation_is_published(kind, admin_page, admin, dataset, worker):
    page, study = admin_page, admin.run_study(kind, dataset=dataset, **STUDY_CASES[kind][1])
    page.goto("/admin/studies")
    check_page(page, "studies")
    page.locator("tbody a").click()
    table = download_file(page, click_text, "CSV")
    api_csv = admin.get(f"/v1/studies/{study['id']}/tables/{study['tables'][0]}.csv").text
    assert table.splitlines() == api_csv.splitlines()
    click_link(page, "Publish the recommendation")
    page.get_by_label("Name of the new screener").fill("advised")
    check_page(page, f"adopt-{kind}")
    click_button(page, "Publish")
    expect(page.get_by_text("advised").and_(page.locator("h1, a"))).to_be_visible()
    engine = study["result"]["recommendation"]["request"]["engine"]
    assert assert_success(admin.get("/v1/screeners/advised"))["engine"] == engine


def test_invalid_study_option_shows_field_error(admin_page, dataset):
    page = admin_page
    page.goto(f"/admin/studies/new?dataset={dataset}")
    check_page(page, "study-kinds")
    page.get_by_label("Check the scales").check()
    click_button(page, "Continue")
    page.get_by_text("More options").click()
    page.get_by_label("Shuffles").fill("3")
    click_button(page, "Run the study")
    expect(page.get_by_label("Shuffles")).to_have_value("3")
    expect(page.locator("#shuffles-error")).to_be_visible()
    expect(page.locator("#shuffles-error")).to_contain_text("20")


def test_consistency_study_without_calibration_or_method_is_rejected(admin_page, admin, dataset):
    admin_page.goto("/admin/studies/new")
    admin_page.locator("[name=kind][value=consistency]").check()
    click_button(admin_page, "Continue")
    click_button(admin_page, "Run the study")
    expect(admin_page.get_by_text("Give either").first).to_be_visible()
    assert assert_success(admin.get("/v1/studies"))["items"] == []
