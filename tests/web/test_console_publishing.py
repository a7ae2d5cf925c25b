"""Publishing, retiring and restoring screeners, in Chromium."""

import pytest
from playwright.sync_api import expect

from askless.studies.tables import studies
from tests.fhir.form_filler import create_fixed_calibration
from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import check_page, click_button, click_link, click_text, get_url_id

SHARE_LABEL = "Sessions that get the full form (%)"


@pytest.fixture
def dataset(admin):
    return admin.create_dataset(format_as_csv(generate_phq9_answers(1_000)))


@pytest.fixture
def study(service, admin, dataset):
    """A study with a recommendation. No worker runs afterwards, so a publication waits."""
    options = {"target": {"cutoffs": [10]}, "engines": ["curtailment"]}
    with service.run_worker():
        return admin.run_study("engines", dataset=dataset, **options)


def get_screener(admin, name="phq9"):
    return assert_success(admin.get(f"/v1/screeners/{name}"))


def get_visible_share(page):
    return page.get_by_label(SHARE_LABEL).filter(visible=True)


def publish_recommendation(page, study, name):
    page.goto(f"/admin/studies/{study['id']}")
    click_link(page, "Publish the recommendation")
    page.get_by_label("Name of the new screener").fill(name)
    click_button(page, "Publish")
    expect(page.get_by_text(f"Waiting to be published as {name}")).to_be_visible()
    return get_url_id(page)


def test_replacement_shows_what_changes(admin_page, admin):
    page, labels = admin_page, ["Minimal", "Mild", "Moderate"]
    calibration_id = create_fixed_calibration(admin, "phq9", [5, 10], labels)
    page.goto(f"/admin/calibrations/{calibration_id}/publish")
    page.get_by_label("A replacement for phq9").check()
    expect(page.get_by_role("alert")).to_contain_text(
        "It now means a full score of 10 or more. It will mean a full score of 5 or more."
    )
    for label, texts in {
        "Cutoffs": ["10", "5, 10"],
        "Band names": ["None", "Minimal; Mild; Moderate"],
        "Items asked": ["4.6 on average, from 3 to 9", "Not measured"],
        "Missed cases": ["0.88%", "Not measured"],
    }.items():
        expect(page.get_by_role("row", name=label).get_by_role("cell")).to_have_text(texts)
    expect(get_visible_share(page)).to_have_value("5")
    check_page(page, "publish-replacement")
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    assert get_screener(admin)["calibration"] == calibration_id
    assert get_screener(admin)["full_form_share"] == 0.05


def test_stale_comparison_is_rejected_and_share_is_kept(admin_page, admin):
    page, builtin_id = admin_page, get_screener(admin)["calibration"]
    admin.publish_screener("phq9", builtin_id, full_form_share=0.2)
    page.goto(f"/admin/calibrations/{create_fixed_calibration(admin, 'phq9', [10])}/publish")
    page.get_by_label("A replacement for phq9").check()
    expect(page.get_by_role("alert")).to_have_count(0)
    other = admin.publish_screener("phq9", create_fixed_calibration(admin, "phq9", [15]))
    click_button(page, "Publish")
    expect(page.get_by_text("since this page was opened").first).to_be_visible()
    expect(page.get_by_text("It now means a full score of 15 or more").first).to_be_attached()
    assert get_screener(admin) == other
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    assert get_screener(admin)["full_form_share"] == 0.2


def test_unmet_bounds_require_acceptance(admin_page, admin, dataset, worker):
    calibration = admin.run_calibration(dataset, engine="curtailment", stopping={"max_items": 3})
    page = admin_page
    page.goto(f"/admin/calibrations/{calibration['id']}/publish")
    page.get_by_label("Name of the new screener").fill("short")
    get_visible_share(page).fill("10")
    click_button(page, "Publish")
    expect(page.locator(".field-error")).to_contain_text("To publish it anyway")
    check_page(page, "publish-unmet-bounds")
    assert admin.get("/v1/screeners/short").status_code == 404
    page.get_by_role("checkbox", name="I accept that it does not meet").check()
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    assert get_screener(admin, "short")["full_form_share"] == 0.1


def test_recommendation_shows_figures_of_what_runs(service, admin_page, admin, study):
    page = admin_page
    page.goto(f"/admin/studies/{study['id']}/publish")
    figures = page.locator("section", has_text="What will run").inner_text()
    check_page(page, "publish-recommendation")
    calibration_id = publish_recommendation(page, study, "advised")
    with service.run_worker():
        expect(page.get_by_text("Published as advised", exact=True)).to_be_visible()
    params = {"calibration": calibration_id}
    rows = assert_success(admin.get("/v1/screeners/advised/comparison", params=params))["rows"]
    assert "Not measured" not in figures
    assert all(f"{row['label']}\n{row['current']}" in figures for row in rows.values())
    page.goto("/admin/screeners/advised")
    expect(page.get_by_role("region", name="History")).to_contain_text("by Test admin")


def test_unmeasured_recommendation_is_calibrated_first(service, admin_page, admin, study):
    with service.database.begin_write() as tx:  # as the first release stored it
        report = tx.execute(studies.select()).one().report
        del report["result"]["recommendation"]["performance"]
        tx.execute(studies.update().values(report=report))
    admin_page.goto(f"/admin/studies/{study['id']}/publish")
    expect(admin_page.get_by_role("button", name="Publish", exact=True)).to_have_count(0)
    click_button(admin_page, "Calibrate without publishing")
    expect(admin_page.get_by_text("Waiting for its turn")).to_be_visible()
    assert assert_success(admin.get("/v1/pending-publications"))["items"] == []


def test_waiting_publication_is_visible_and_cancelled(service, admin_page, new_page, admin, study):
    calibration_id, colleague = publish_recommendation(admin_page, study, "new"), new_page("admin")
    colleague.goto("/admin/screeners")
    expect(colleague.get_by_text("Requested by Test admin")).to_be_visible()
    check_page(colleague, "pending-publication")
    click_button(colleague, "Cancel the publication")
    expect(colleague.get_by_text("Not published as new: it was cancelled")).to_be_visible()
    with service.run_worker():
        assert admin.wait_for_job(f"/v1/calibrations/{calibration_id}")["status"] == "ready"
    assert admin.get("/v1/screeners/new").status_code == 404


def test_screener_is_retired_and_restored(admin_page, clinic_page, admin):
    page = admin_page
    clinic_page.goto("/start?screener=gad7")
    page.goto("/admin/screeners/gad7")
    click_text(page, "Retire this screener")
    click_button(page, "Retire gad7")
    expect(page.get_by_text("This screener is retired")).to_be_visible()
    check_page(page, "screener-retired")

    clinic_page.get_by_label("Subject").fill("SYN-1")
    click_button(clinic_page, "Start")
    expect(clinic_page.get_by_role("alert")).to_contain_text("'gad7' is retired")
    options = clinic_page.get_by_label("Screener", exact=True).get_by_role("option")
    expect(options).to_have_text(["Patient Health Questionnaire (PHQ-9)"])
    assert_success(admin.delete("/v1/screeners/phq9"))
    clinic_page.goto("/start")
    expect(clinic_page.get_by_text("Every screener is retired")).to_be_visible()

    click_link(page, "Restore")
    expect(page.get_by_role("heading", name="Restore gad7")).to_be_visible()
    click_button(page, "Publish")
    expect(page.get_by_text("Published. New sessions")).to_be_visible()
    assert admin.start_session("gad7")["status"] == "in_progress"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_inherited_settings_are_visible(admin_page, admin, dataset):
    page, labels = admin_page, ["Under 10", "10 or more"]
    admin.publish_screener("phq9", create_fixed_calibration(admin, "phq9", [10], labels))
    page.goto(f"/admin/calibrations/new?dataset={dataset}")
    expect(page.get_by_label("Band names")).to_be_visible()
    expect(page.get_by_label("Seed")).to_be_hidden()
    page.get_by_label("Cutoff", exact=True).fill("8")
    click_button(page, "Calibrate")
    expect(page.locator(".field-error")).to_contain_text("copied from a calibration at 10")
    click_button(page, "Calibrate")
    expect(page.get_by_text("Waiting for its turn")).to_be_visible()

    request = {"dataset": dataset, "target": {"cutoffs": [10]}, "options": {"classes": 2}}
    queued = assert_success(admin.post("/v1/calibrations", json=request))
    page.goto(f"/admin/calibrations/new?dataset={dataset}&like={queued['id']}")
    expect(page.locator('[name="options.lscat.classes"]')).to_be_visible()
