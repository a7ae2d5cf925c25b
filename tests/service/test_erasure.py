from datetime import timedelta

import pytest
from sqlalchemy import func, select

from askless.core.clock import get_current_time
from askless.database.schema import load_all_tables
from askless.datasets.storage import load_responses
from askless.erasure.service import enforce_retention
from askless.sessions.tables import sessions
from tests.harness import assert_error_response, assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers


def create_dataset_from_sessions(admin, **request):
    return assert_success(
        admin.post("/v1/datasets/from-sessions", json={"screener": "phq9", **request})
    )["id"]


def load_session_ids(service, dataset):
    with service.database.begin_read() as tx:
        return set(load_responses(tx, dataset).sources)


def count_rows(service, table):
    with service.database.begin_read() as tx:
        return tx.execute(
            select(func.count()).select_from(load_all_tables().tables[table])
        ).scalar()


def test_subject_erasure_deletes_sessions_and_copies(service, admin, clinic):
    subject_sessions = [
        clinic.complete_session(clinic.start_session(subject="MARKER-17"), phq9=1) for _ in range(2)
    ]
    other_ids = {
        clinic.complete_session(clinic.start_session(subject=f"other {n}"))["id"] for n in range(3)
    }
    parent = create_dataset_from_sessions(admin)
    parts = [
        part["id"] for part in assert_success(admin.post(f"/v1/datasets/{parent}/split")).values()
    ]

    request = {"subject": "MARKER-17", "erase_unacknowledged_alerts": True}
    erased = assert_success(admin.post("/v1/erasures", json=request))

    assert (erased["sessions"], erased["awaiting_review"], erased["dataset_rows"]) == (2, 2, 4)
    assert_error_response(clinic.get(f"/v1/sessions/{subject_sessions[0]['id']}"), 404)
    assert (count_rows(service, "alerts"), count_rows(service, "tokens")) == (0, 3)
    assert (
        load_session_ids(service, parent)
        == load_session_ids(service, parts[0]) | load_session_ids(service, parts[1])
        == other_ids
    )
    assert assert_success(admin.get(f"/v1/datasets/{parent}"))["rows"] == 3
    assert len(assert_success(admin.get("/v1/audit?action=session.erase"))["items"]) == 2
    assert not any(
        b"MARKER-17" in file.read_bytes() for file in service.settings.data_dir.glob("*")
    )


def test_shared_reference_requires_site(admin, clinic):
    kept, _ = admin.start_session(subject="17"), clinic.start_session(subject="17")
    assert_error_response(
        admin.post("/v1/erasures", json={"subject": "17"}), 409, "subject_at_several_sites"
    )
    assert (
        assert_success(admin.post("/v1/erasures", json={"subject": "17", "site": "north"}))[
            "sessions"
        ]
        == 1
    )
    assert admin.get_session(kept)["subject"] == "17"


def test_erasure_at_unknown_site_is_refused(admin, clinic):
    clinic.start_session(subject="17")
    mistyped = {"subject": "17", "site": "nroth"}
    assert_error_response(admin.post("/v1/erasures", json=mistyped), 404, "site_not_found")


def test_respondent_rows_require_as_respondent(admin):
    rows = [[f"p{n % 5}", *row] for n, row in enumerate(generate_phq9_answers(10))]
    dataset = admin.create_dataset(
        format_as_csv(rows, ["who", *PHQ9_ITEMS]), mapping={"respondent": "who"}
    )
    erased = assert_success(admin.post("/v1/erasures", json={"subject": "p1"}))
    remaining = {"dataset": dataset, "rows": 2, "reason": "respondent", "column": None}
    assert (erased["dataset_rows"], erased["remaining_rows"]) == (0, [remaining])
    request = {"subject": "P1", "as_respondent": True}
    assert assert_success(admin.post("/v1/erasures", json=request))["remaining_rows"] == []
    assert assert_success(admin.get(f"/v1/datasets/{dataset}"))["rows"] == 8


def test_dataset_erasure_deletes_copies_and_keeps_calibration(service, admin, worker):
    parent, unrelated = (
        admin.create_dataset(format_as_csv(generate_phq9_answers(400))) for _ in range(2)
    )
    parts = [
        part["id"] for part in assert_success(admin.post(f"/v1/datasets/{parent}/split")).values()
    ]
    calibration = admin.run_calibration(parent, engine="curtailment")
    erased = assert_success(admin.delete(f"/v1/datasets/{parent}"))
    assert (erased["datasets"], erased["dataset_rows"]) == ([parent, *parts], 800)
    assert [each["id"] for each in assert_success(admin.get("/v1/datasets"))["items"]] == [
        unrelated
    ]
    assert count_rows(service, "dataset_blocks") == 1
    admin.publish_screener("still", calibration["id"])
    assert admin.complete_session(admin.start_session("still"))["status"] == "completed"


@pytest.mark.parametrize(
    "kept_count", [pytest.param(2, marks=pytest.mark.settings(retention_days=30)), 3]
)
def test_retention_is_optional_and_skips_unreviewed_sessions(service, admin, kept_count):
    old, alerted = (
        admin.complete_session(admin.start_session()),
        admin.complete_session(admin.start_session(), phq9=2),
    )
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(ended_at=get_current_time() - timedelta(days=31)))
    recent = admin.complete_session(admin.start_session())
    dataset = create_dataset_from_sessions(admin)
    enforce_retention(service.database)
    expected = [session["id"] for session in (recent, alerted, old)][:kept_count]
    assert [each["id"] for each in assert_success(admin.get("/v1/sessions"))["items"]] == expected
    assert load_session_ids(service, dataset) == set(expected)


def test_unacknowledged_alert_blocks_erasure(admin, clinic):
    earlier = clinic.complete_session(clinic.start_session(subject="17"))
    alerted = clinic.complete_session(clinic.start_session(subject="17"), phq9=3)
    response = admin.post("/v1/erasures", json={"subject": "17"})
    problem = assert_error_response(response, 409, "unacknowledged_alerts")
    assert problem["sessions"] == [alerted["id"]]
    assert clinic.get_session(earlier)["subject"] == "17"

    (alert,) = assert_success(clinic.get("/v1/alerts"))["items"]
    assert_success(clinic.post(f"/v1/alerts/{alert['id']}/acknowledge"))
    assert assert_success(admin.post("/v1/erasures", json={"subject": "17"}))["sessions"] == 2


@pytest.mark.parametrize("subject", ["17", "MRN-17"])
def test_erasure_reports_matching_kept_columns(admin, subject):
    references = [subject, subject.replace("17", "18")]
    rows = [[references[n % 2], 17, *row] for n, row in enumerate(generate_phq9_answers(4))]
    text = format_as_csv(rows, ["patient_id", "age", *PHQ9_ITEMS])
    dataset = admin.create_dataset(text, mapping={"keep": ["patient_id", "age"]})
    request = {"subject": subject, "as_respondent": True}
    assert assert_success(admin.post("/v1/erasures", json=request))["remaining_rows"] == [
        {"dataset": dataset, "rows": 2, "reason": "kept_column", "column": "patient_id"}
    ]
