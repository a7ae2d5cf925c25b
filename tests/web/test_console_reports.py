"""The verdict and the headline figures of reports, in Chromium."""

import pickle
import re
import sys

import pytest
from playwright.sync_api import expect

from askless_engines.report.formatting import format_percentage
from tests.harness import assert_success
from tests.service.test_exports import IMPORT_PATH, export_builtin_calibration
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import PHONE, check_page


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def dataset(admin, worker):
    return admin.create_dataset(format_as_csv(generate_phq9_answers(3000)))


def get_tile_value(page, label):
    return page.locator(".stat", has_text=label).locator("strong").inner_text()


def assert_opens_with_verdict(page, verdict):
    notice = page.get_by_role("region", name="Verdict")
    expect(page.locator("main h2").first).to_have_text(verdict["headline"])
    expect(notice).to_contain_text(verdict["summary"])
    expect(notice).to_contain_text(verdict["next_step"])
    expect(notice).to_be_in_viewport()


def test_undetermined_rate_is_headline_figure_and_not_right(admin_page, admin, dataset):
    calibration = admin.run_calibration(dataset, stopping={"max_items": 5})
    counts = calibration["performance"]
    undetermined = counts["undetermined"]
    right_count = counts["true_positives"] + counts["true_negatives"] - undetermined["negatives"]
    undetermined_rate = format_percentage(sum(undetermined.values()) / 3000)
    assert undetermined["negatives"] > 100

    admin_page.goto(f"/admin/calibrations/{calibration['id']}")
    assert get_tile_value(admin_page, "No result") == undetermined_rate
    assert get_tile_value(admin_page, "Right results") == format_percentage(right_count / 3000)
    expect(admin_page.locator(".verdict h2")).to_contain_text(f"{undetermined_rate} of people")
    expect(admin_page.locator(".settings")).to_contain_text("better off dead")
    check_page(admin_page, "report-undetermined")
    admin_page.goto("/admin/calibrations")
    expect(admin_page.get_by_text(f"{undetermined_rate} get no result")).to_be_visible()
    check_page(admin_page, "report-list")


def test_report_copy_and_simulation_open_with_unmet_verdict(admin_page, admin, dataset):
    page, calibration = admin_page, admin.run_calibration(dataset, stopping={"max_items": 3})
    assert calibration["verdict"]["headline"].startswith("It does not meet the limits")
    path = f"/admin/calibrations/{calibration['id']}"
    page.goto(path)
    assert_opens_with_verdict(page, calibration["verdict"])
    assert "at most 2%" not in page.inner_text("main").lower()
    check_page(page, "report-unmet")

    study = admin.run_study("simulation", dataset=dataset, calibration=calibration["id"])
    assert study["verdict"]["status"] == "unmet"
    page.goto(f"/admin/studies/{study['id']}")
    assert_opens_with_verdict(page, study["verdict"])
    check_page(page, "report-simulation")

    document = page.request.get(f"{path}/report.html").text()
    page.goto("about:blank")
    page.set_content(document)
    assert_opens_with_verdict(page, calibration["verdict"])
    assert "at most 2%" not in page.inner_text("main").lower()
    check_page(page, "report-copy")


def test_unverified_figures_are_labelled(admin_page, admin):
    document = export_builtin_calibration(admin)
    del document["performance_digest"]
    imported = assert_success(admin.post(IMPORT_PATH, json=document), 201)
    admin.publish_screener("imported", imported["id"])
    path = f"/admin/calibrations/{imported['id']}"
    for url in ("/admin/calibrations", "/admin/screeners/imported", f"{path}/publish", path):
        admin_page.goto(url)
        expect(admin_page.locator(".badge", has_text="Unverified").first).to_be_visible()
    assert_opens_with_verdict(admin_page, imported["verdict"])
    check_page(admin_page, "report-unverified")


def test_phone_loads_narrow_figures_from_their_own_address(admin_page, admin):
    path = f"/admin/calibrations/{admin.start_session()['calibration']}"
    admin_page.goto(path)
    image = admin_page.locator("figure img").first
    wide_width = image.evaluate("image => image.naturalWidth")
    admin_page.set_viewport_size(PHONE)
    admin_page.reload()
    assert image.evaluate("image => image.currentSrc").endswith(".svg?layout=narrow")
    assert 0 < image.evaluate("image => image.naturalWidth") < wide_width / 2
    assert admin_page.goto(f"{path}/figures/unknown.svg?layout=narrow").status == 404


def test_page_does_not_draw_and_each_figure_is_drawn_once(service, admin, admin_forms, monkeypatch):
    calls = []

    async def run_inline(work):
        calls.append(work)
        return work()

    monkeypatch.setattr(service.app.state.runtime.offloader, "run", run_inline)
    path = f"/admin/calibrations/{admin.start_session()['calibration']}"
    urls = re.findall(rf'<img src="({path}/[^"]+)"', admin_forms.get(path).text)
    assert (len(urls), calls) == (5, [])
    first, second = ([admin_forms.get(url).text for url in urls] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(calls) == 5


def test_list_of_calibrations_warms_up_renderer(service, admin_forms, monkeypatch):
    warm_ups = []
    monkeypatch.setattr(service.app.state.runtime.offloader, "warm_up", warm_ups.append)
    assert admin_forms.get("/admin/calibrations").status_code == 200
    (load_renderer,) = warm_ups
    pickle.loads(pickle.dumps(load_renderer))()  # as the child process receives it
    assert "askless_engines.drawing.svg" in sys.modules


def test_figures_of_longest_score_id_load(admin, admin_forms, worker):
    instrument = assert_success(admin.get("/v1/instruments/phq9"))
    score_ids = [letter * 64 for letter in "ab"]
    fields = {"id": "long", "title": "Long", "items": instrument["items"]}
    scores = [{"id": score_id} for score_id in score_ids]
    assert_success(admin.post("/v1/instruments", json=fields | {"scores": scores}))
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(600)), "long")
    targets = [{"score": score_id, "cutoffs": [10]} for score_id in score_ids]
    request = {"dataset": dataset, "engine": "fixed", "targets": targets}
    path = f"/calibrations/{admin.run_job('/v1/calibrations', request)['id']}"
    paths = re.findall(rf'<img src="/admin({path}/[^"]+)"', admin_forms.get(f"/admin{path}").text)
    longest_path = max(paths, key=len)
    assert score_ids[0] in longest_path
    assert admin_forms.get(f"/admin{longest_path}").status_code == 200
    assert admin.get(f"/v1{longest_path}").status_code == 200
