"""Datasets built from a screener's own sessions, for recalibration."""

import numpy as np
import pytest

from askless.datasets.storage import load_responses
from tests.harness import assert_error_response, assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers


def post_session_dataset(admin, **request):
    return admin.post("/v1/datasets/from-sessions", json={"screener": "phq9", **request})


def test_only_sampled_sessions_count_as_full_form(service, admin):
    adaptive_session = admin.complete_session(admin.start_session(), 3)
    admin.publish_screener("phq9", adaptive_session["calibration"], full_form_share=1)
    full_form_session = admin.complete_session(admin.start_session(), 3)
    assert_success(
        admin.post(f"/v1/sessions/{admin.complete_session(admin.start_session())['id']}/void")
    )
    dataset = assert_success(post_session_dataset(admin), 201)
    with service.database.begin_read() as tx:
        rows = load_responses(tx, dataset["id"])
    assert (dataset["complete_rows"], list(rows.sources[rows.full_form])) == (
        2,
        [full_form_session["id"]],
    )


def test_pooling_deduplicates_and_blanks_new_items(service, admin):
    earlier = admin.create_dataset(format_as_csv(generate_phq9_answers(20)))
    admin.complete_session(admin.start_session(), 3)
    first = assert_success(post_session_dataset(admin, pool=[earlier]))["id"]
    phq9 = assert_success(admin.get("/v1/instruments/phq9"))
    items = [*phq9["items"][1:], phq9["items"][0] | {"id": "new"}]
    assert_success(
        admin.post("/v1/instruments", json=phq9 | {"id": "v2", "replaces": "phq9", "items": items})
    )

    pooled = assert_success(post_session_dataset(admin, pool=[first], instrument="v2"))

    with service.database.begin_read() as tx:
        answers = load_responses(tx, pooled["id"]).answers
    assert answers.tolist() == [
        [*row[1:], -1] for row in [[3] * 9, *generate_phq9_answers(20).tolist()]
    ]
    assert_error_response(
        post_session_dataset(admin, pool=[first, earlier]), 422, "overlapping_datasets"
    )
    assert_error_response(post_session_dataset(admin, instrument="gad7"), 422, "no_sessions")


@pytest.mark.parametrize("backend", ["sqlite"])
def test_pooling_refuses_renumbered_options(admin):
    admin.complete_session(admin.start_session(), 1)
    phq9 = assert_success(admin.get("/v1/instruments/phq9"))
    first, *others = phq9["items"]
    labels = [option["label"] for option in first["options"]]

    def pool_with_options(name, values, labels):
        options = [{"value": v, "label": label} for v, label in zip(values, labels, strict=True)]
        items = [first | {"options": options}, *others]
        edit = {"id": name, "replaces": "phq9", "items": items}
        assert_success(admin.post("/v1/instruments", json=phq9 | edit))
        return post_session_dataset(admin, instrument=name)

    assert_error_response(
        pool_with_options("from-one", [1, 2, 3, 4], "abcd"), 422, "options_changed"
    )
    assert_error_response(pool_with_options("turned", [3, 2, 1, 0], labels), 422, "options_changed")
    assert_success(
        pool_with_options("reworded", [0, 1, 2, 3, 4], [*labels[:3], "Most days", "Always"]), 201
    )


@pytest.mark.parametrize("backend", ["sqlite"])
def test_erasure_may_leave_empty_dataset(admin):
    admin.complete_session(admin.start_session(subject="MRN 7"))
    dataset = assert_success(post_session_dataset(admin), 201)["id"]
    assert_success(admin.post("/v1/erasures", json={"subject": "MRN 7"}), 200)
    assert assert_success(admin.get(f"/v1/datasets/{dataset}"))["rows"] == 0


def test_pooling_keeps_rows_that_two_uploads_repeat(admin):
    rows = np.random.default_rng(0).integers(4, size=(300, 9))
    pool = [admin.create_dataset(format_as_csv(each)) for each in (rows[:200], rows)]
    admin.complete_session(admin.start_session(), 3)
    pooled = assert_success(post_session_dataset(admin, pool=pool))
    assert (pooled["rows"], pooled["duplicate_rows"]) == (501, 200)
