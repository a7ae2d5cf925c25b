"""Rows that a screener learned from must never pass for new ones."""

from datetime import timedelta

import pytest

from askless.core.clock import get_current_time
from askless.datasets.overlap import find_shared_sources
from askless.sessions.tables import sessions
from tests.harness import assert_error_response, assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers

FILE = format_as_csv(generate_phq9_answers(300))


def split_dataset(admin, dataset, seed=0):
    parts = assert_success(admin.post(f"/v1/datasets/{dataset}/split", json={"seed": seed}))
    return parts["calibration"]["id"], parts["validation"]["id"]


def post_session_dataset(admin, **request):
    return admin.post("/v1/datasets/from-sessions", json={"screener": "phq9", **request})


@pytest.mark.parametrize("backend", ["sqlite"])
def test_simulation_on_calibration_rows_is_in_sample(admin, worker):
    dataset_id = admin.create_dataset(FILE)
    calibration_part, validation_part = split_dataset(admin, dataset_id)
    calibration = admin.run_calibration(calibration_part, engine="curtailment")["id"]
    for dataset, in_sample in {
        dataset_id: True,
        calibration_part: True,
        validation_part: False,
    }.items():
        study = admin.run_study("simulation", calibration=calibration, dataset=dataset)
        report = assert_success(admin.get(f"/v1/studies/{study['id']}/report"))
        assert study["result"]["in_sample"] is report["result"]["in_sample"] is in_sample
        assert sum(line.startswith("In-sample") for line in study["summary"]) == in_sample


def test_overlap_is_traced_through_splits_and_pools(service, admin):
    admin.complete_session(admin.start_session())
    dataset_id, second_upload = admin.create_dataset(FILE), admin.create_dataset(FILE)
    calibration_part, validation_part = split_dataset(admin, dataset_id)
    expected = {
        second_upload: {"upload"},
        split_dataset(admin, dataset_id, seed=1)[1]: {"upload"},
        split_dataset(admin, calibration_part)[1]: {"upload"},
        assert_success(post_session_dataset(admin, pool=[calibration_part]))["id"]: {"upload"},
        split_dataset(admin, second_upload)[1]: set(),
        split_dataset(admin, validation_part)[0]: set(),
        assert_success(post_session_dataset(admin, pool=[validation_part]))["id"]: set(),
        admin.create_dataset(format_as_csv(generate_phq9_answers(300, seed=1))): set(),
    }
    with service.database.begin_read() as tx:
        assert {
            other: find_shared_sources(tx, calibration_part, other) for other in expected
        } == expected


def test_session_datasets_overlap_by_period(service, admin):
    days = [get_current_time() - timedelta(days=ago) for ago in (5, 3)]
    for day in days:
        session = sessions.update().filter_by(
            id=admin.complete_session(admin.start_session())["id"]
        )
        with service.database.begin_write() as tx:
            tx.execute(session.values(created_at=day))
    periods = {"until": str(days[0].date())}, {"since": str(days[1].date())}, {}
    earlier, later, both = (
        assert_success(post_session_dataset(admin, **period))["id"] for period in periods
    )
    with service.database.begin_read() as tx:
        assert find_shared_sources(tx, earlier, later) == set()
        assert find_shared_sources(tx, earlier, both) == {"sessions"}


def test_overlap_blocks_pooling_and_validation(admin):
    admin.complete_session(admin.start_session())
    dataset_id = admin.create_dataset(FILE)
    calibration_part, validation_part = split_dataset(admin, dataset_id)
    other = split_dataset(admin, dataset_id, seed=1)[0]
    assert_error_response(
        post_session_dataset(admin, pool=[calibration_part, other]), 422, "overlapping_datasets"
    )
    assert (
        assert_success(post_session_dataset(admin, pool=[calibration_part, validation_part]))[
            "rows"
        ]
        == 301
    )
    study = {"kind": "engines", "target": {"cutoffs": [10]}, "validation_dataset": validation_part}
    problem = assert_error_response(
        admin.post("/v1/studies", json=study | {"dataset": dataset_id}), 422
    )
    assert problem["code"] == "validation_is_calibration"
    assert_success(admin.post("/v1/studies", json=study | {"dataset": calibration_part}), 202)
