"""Publishing an item about suicide or self-harm without an alert needs `allow_skipped_alerts`."""

import re

import pytest

from askless.instruments.builtin import builtin_instrument
from tests.harness import assert_error_response, assert_success
from tests.web.clients import create_form_client
from tests.web.sample_files import generate_outcome_csv

CONSOLE_WARNING = re.compile("Thoughts that you[^<]*, about suicide or self-harm, raises no alert")


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def console(service):
    return create_form_client(service, "admin")


@pytest.fixture
def instrument_id(admin):
    """The built-in PHQ-9 without its alert."""
    document = builtin_instrument("phq9").model_dump(mode="json") | {"id": "unalerted"}
    document["items"][8] |= {"alert_values": [], "always_ask": False}
    return assert_success(admin.post("/v1/instruments", json=document))["id"]


@pytest.fixture
def calibration_id(admin, instrument_id):
    request = {"instrument": instrument_id, "engine": "fixed", "target": {"cutoffs": [10]}}
    return assert_success(admin.post("/v1/calibrations", json=request))["id"]


def test_api_requires_acceptance(admin, calibration_id):
    response = admin.put("/v1/screeners/mood", json={"calibration": calibration_id})
    assert "phq9" in assert_error_response(response, 422, "skips_alerting_items")["detail"]
    assert_error_response(admin.get("/v1/screeners/mood"), 404)
    assert (
        admin.publish_screener("mood", calibration_id, allow_skipped_alerts=True)["name"] == "mood"
    )


def test_console_requires_acceptance_and_keeps_warning(admin, console, calibration_id):
    path = f"/admin/calibrations/{calibration_id}/publish"
    assert CONSOLE_WARNING.search(console.get(path).text)
    assert console.submit(path, name="mood").status_code == 422
    assert_error_response(admin.get("/v1/screeners/mood"), 404)
    assert console.submit(path, name="mood", allow_skipped_alerts="on").status_code == 303
    for page_path in ("/admin/screeners/mood", "/admin/instruments/unalerted"):
        assert CONSOLE_WARNING.search(console.get(page_path).text)
    for page_path in ("/admin/screeners/phq9", "/admin/instruments/phq9"):
        assert not CONSOLE_WARNING.search(console.get(page_path).text)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("short_form", {"outcome": "diagnosis", "resamples": 10}),
        ("engines", {"target": {"cutoffs": [10]}, "engines": ["curtailment"]}),
    ],
)
def test_recommendation_requires_acceptance(admin, console, instrument_id, worker, kind, options):
    dataset_id = admin.create_dataset(
        generate_outcome_csv(), instrument_id, {"keep": ["diagnosis"]}
    )
    study_id = admin.run_study(kind, dataset=dataset_id, **options)["id"]
    api_path, page_path = (f"/{root}/studies/{study_id}/publish" for root in ("v1", "admin"))
    response = admin.post(api_path, json={"screener": "api"})
    assert_error_response(response, 422, "skips_alerting_items")
    assert CONSOLE_WARNING.search(console.get(page_path).text)
    assert console.submit(page_path, name="page").status_code == 422
    assert len(assert_success(admin.get("/v1/calibrations"))["items"]) == 2  # the built-in ones

    response = admin.post(api_path, json={"screener": "api", "allow_skipped_alerts": True})
    assert_success(response, 202)
    assert console.submit(page_path, name="page", allow_skipped_alerts="on").status_code == 303
    for calibration in assert_success(admin.get("/v1/calibrations"))["items"]:
        admin.wait_for_job(f"/v1/calibrations/{calibration['id']}")
    names = [screener["name"] for screener in assert_success(admin.get("/v1/screeners"))["items"]]
    assert names == ["api", "gad7", "page", "phq9"]
