"""Screeners that predict a kept column."""

import re

import pandas as pd
import pyreadstat
import pytest

from tests.harness import assert_error_response, assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers
from tests.web.clients import create_form_client

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def create_outcome_dataset(admin, case, non_case, missing_codes=(), **mapping):
    """Store a dataset whose column `dx` has these values, with one row for each missing code."""
    rows = [
        [*row, case if sum(row) >= 10 else non_case] for row in generate_phq9_answers(300).tolist()
    ]
    rows += [[0] * 9 + [code] for code in missing_codes]
    return admin.create_dataset(
        format_as_csv(rows, [*PHQ9_ITEMS, "dx"]), mapping={"keep": ["dx"], **mapping}
    )


def post_calibration(admin, dataset_id, **target):
    request = {"dataset": dataset_id, "target": {"outcome": "dx", **target}}
    return admin.post("/v1/calibrations", json=request)


def test_outcome_coded_1_and_2_requires_positive(admin):
    dataset_id = create_outcome_dataset(admin, 2, 1)
    assert_error_response(post_calibration(admin, dataset_id), 422, "ambiguous_outcome")
    assert_success(post_calibration(admin, dataset_id, positive=2), 202)
    assert_success(post_calibration(admin, create_outcome_dataset(admin, 1, 0)), 202)
    assert_success(post_calibration(admin, create_outcome_dataset(admin, 1, -1)), 202)


@pytest.mark.parametrize(
    ("case", "non_case", "missing_codes"),
    [(1, 2, [7, 9]), (1, 0, [8, 9]), ("Yes", "No", ["Don't know"])],
)
def test_missing_code_is_not_counted_as_non_case(admin, case, non_case, missing_codes):
    unmapped_id = create_outcome_dataset(admin, case, non_case, missing_codes)
    problem = assert_error_response(post_calibration(admin, unmapped_id, positive=case), 422)
    assert all(f'"{code}"' in problem["detail"] for code in missing_codes)

    missing = {"dx": missing_codes}
    mapped_id = create_outcome_dataset(admin, case, non_case, missing_codes, missing=missing)
    assert_success(post_calibration(admin, mapped_id, positive=case), 202)


@pytest.mark.parametrize("change", ["split", "pool", "erasure"])
def test_labelled_missing_code_is_rejected_in_derived_dataset(admin, tmp_path, change):
    frame = pd.DataFrame(generate_phq9_answers(300), columns=PHQ9_ITEMS)
    frame["dx"], frame["who"] = frame.index % 3 + 1, [f"p{index}" for index in frame.index]
    labels = {"dx": {1: "Yes", 2: "No", 3: "Don't know"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    mapping = {"keep": ["dx"], "respondent": "who"}
    dataset_id = admin.create_dataset(tmp_path / "a.sav", mapping=mapping)
    if change == "split":
        parts = assert_success(admin.post(f"/v1/datasets/{dataset_id}/split"))
        dataset_id = parts["calibration"]["id"]
    elif change == "pool":
        admin.complete_session(admin.start_session())
        request = {"screener": "phq9", "pool": [dataset_id]}
        dataset_id = assert_success(admin.post("/v1/datasets/from-sessions", json=request))["id"]
    else:
        erasure = admin.post("/v1/erasures", json={"subject": "p0", "as_respondent": True})
        assert assert_success(erasure)["dataset_rows"] == 1
    assert_error_response(post_calibration(admin, dataset_id, positive=1), 422, "ambiguous_outcome")


def test_list_omits_inexact_sum_of_predictors(service, admin, worker):
    request = {"target": {"outcome": "dx"}, "stopping": {"certainty": 1, "max_items": 2}}
    calibration = admin.run_calibration(create_outcome_dataset(admin, 1, 0), **request)
    admin.publish_screener("dx", calibration["id"])
    session = admin.complete_session(admin.start_session("dx"))
    assert "is_outcome" not in session["decision"]
    page = create_form_client(service, "admin").get("/worklist").text
    assert "Screen negative" in page
    assert not re.search("Score from|Estimated score", page)


def test_declined_items_extend_progress_total(service, admin, worker):
    request = {"target": {"outcome": "dx"}, "stopping": {"certainty": 1, "max_items": 2}}
    admin.publish_screener(
        "dx", admin.run_calibration(create_outcome_dataset(admin, 1, 0), **request)["id"]
    )
    session = admin.start_session("dx")
    patient_url = session["url"]
    for _ in range(3):
        session = assert_success(admin.submit_response(session, None))
    page = service.create_client().get(patient_url, follow_redirects=True).text
    assert re.findall(r"Question (\d) of at most (\d)", page)[0] == ("4", "5")


@pytest.mark.parametrize(
    "request_fields",
    [
        {"kind": "short_form", "outcome": "dx", "positive": 1},
        {"kind": "classifiers", "outcome": ["dx"], "positive": 1},
        {"kind": "engines", "target": {"outcome": "dx", "positive": 1}},
    ],
    ids=lambda fields: fields["kind"],
)
def test_study_rejects_missing_code_in_outcome(admin, request_fields):
    def post_study(**mapping):
        dataset_id = create_outcome_dataset(admin, 1, 0, [9], **mapping)
        return admin.post("/v1/studies", json=request_fields | {"dataset": dataset_id})

    assert_error_response(post_study(), 422, "ambiguous_outcome")
    assert_success(post_study(missing={"dx": [9]}), 202)
