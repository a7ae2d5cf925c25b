"""Calibrations through the API: validation, the job, cancellation and reports."""

import csv

import pytest

from tests.harness import assert_error_response, assert_success, wait_until
from tests.promises.helpers import suspend_job_processes
from tests.synthetic import format_as_csv, generate_phq9_answers


@pytest.fixture
def dataset_id(admin):
    return admin.create_dataset(format_as_csv(generate_phq9_answers(1500)))


def post_calibration(admin, dataset_id, **overrides):
    request = {"dataset": dataset_id, "target": {"cutoffs": [10]}} | overrides
    return admin.post("/v1/calibrations", json=request)


def enqueue_calibration(admin, dataset_id):
    """Queue a calibration, and return its path."""
    return f"/v1/calibrations/{assert_success(post_calibration(admin, dataset_id))['id']}"


def test_each_engine_calibrates_and_screens(admin, clinic, dataset_id, worker):
    for engine in ("lscat", "factor_mixture", "curtailment", "tree", "irt"):
        calibration = admin.run_calibration(dataset_id, engine=engine)
        assert calibration["progress"] == 1
        assert calibration["performance"]["items"]["mean"] < 9
        admin.publish_screener(engine, calibration["id"])
        sessions = [
            clinic.complete_session(clinic.start_session(engine), value) for value in (0, 3)
        ]
        results = [session["decision"]["result"] for session in sessions]
        assert results == ["not_eligible", "eligible"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_same_seed_gives_same_calibration(admin, dataset_id, worker):
    first, second = (admin.run_calibration(dataset_id, seed=3) for _ in range(2))
    assert all(first[key] == second[key] for key in ("model", "rule", "performance"))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_report_serves_csv_tables_and_svg_figures(admin, dataset_id, worker):
    calibration = admin.run_calibration(dataset_id, engine="curtailment")
    path = f"/v1/calibrations/{calibration['id']}"
    report = assert_success(admin.get(f"{path}/report"))
    header, *rows = csv.reader(admin.get(f"{path}/tables/lookup.csv").text.splitlines())
    assert (header, len(rows)) == (report["tables"]["lookup"]["columns"], 9)
    figure = admin.get(f"{path}/figures/{next(iter(report['figures']))}.svg")
    assert (figure.headers["content-type"], figure.text[:4]) == ("image/svg+xml", "<svg")
    assert_error_response(admin.get(f"{path}/tables/other.csv"), 404, "table_not_found")


def test_constant_item_is_added_to_always_ask(admin, worker):
    answers = generate_phq9_answers(1500)
    answers[:, 3] = 0
    calibration = admin.run_calibration(
        admin.create_dataset(format_as_csv(answers)), engine="curtailment"
    )
    assert calibration["always_ask"] == ["phq4", "phq9"]


def test_invalid_request_is_rejected_before_queueing(admin, dataset_id):
    overrides_by_error_code = {
        "unknown_engine": {"engine": "oracle"},
        "invalid_options": {"options": {"clases": 3}},
        "cutoff_out_of_range": {"target": {"cutoffs": [28]}},
        "unknown_item": {"always_ask": ["phq10"]},
        "instrument_mismatch": {"instrument": "gad7"},
        "invalid_request": {"stopping": {"certainty": 0.9, "mean_items": 3}},
    }
    for code, overrides in overrides_by_error_code.items():
        assert_error_response(post_calibration(admin, dataset_id, **overrides), 422, code)
    assert_error_response(post_calibration(admin, None, instrument="gad7"), 422, "dataset_required")
    assert_error_response(post_calibration(admin, "missing"), 404, "dataset_not_found")


@pytest.mark.parametrize(
    ("answers", "expected_detail"),
    [(generate_phq9_answers(8), "at least"), (generate_phq9_answers(400).clip(0, 1), "obody")],
    ids=["too few rows", "no row reaches the cutoff"],
)
def test_unusable_dataset_fails_job_with_cause(admin, worker, answers, expected_detail):
    queued = assert_success(
        post_calibration(admin, admin.create_dataset(format_as_csv(answers))), 202
    )
    failed = admin.wait_for_job(f"/v1/calibrations/{queued['id']}")
    assert failed["status"] == "failed"
    assert expected_detail in failed["error"]["detail"]
    response = admin.put("/v1/screeners/new", json={"calibration": queued["id"]})
    assert_error_response(response, 409, "calibration_not_ready")


def test_cancel_stops_queued_and_running_calibrations(service, admin, dataset_id):
    queued_path = enqueue_calibration(admin, dataset_id)
    assert assert_success(admin.post(f"{queued_path}/cancel"))["status"] == "cancelled"
    with service.run_worker():
        with suspend_job_processes() as suspended:
            running_path = enqueue_calibration(admin, dataset_id)
            wait_until(lambda: suspended)
            assert assert_success(admin.get(running_path))["status"] == "running"
            assert_success(admin.post(f"{running_path}/cancel"))
        ready = admin.run_calibration(dataset_id, engine="curtailment")
    for path in (queued_path, running_path):
        assert assert_success(admin.get(path))["status"] == "cancelled"
    response = admin.post(f"/v1/calibrations/{ready['id']}/cancel")
    assert_error_response(response, 409, "already_finished")


def test_engine_list_has_option_schemas(admin):
    option_names = {
        engine["name"]: set(engine["options"]["properties"])
        for engine in assert_success(admin.get("/v1/engines"))["items"]
    }
    assert {"classes", "starts", "smoothing", "selection"} <= option_names["lscat"]
    assert {"max_depth", "cp"} <= option_names["tree"]
