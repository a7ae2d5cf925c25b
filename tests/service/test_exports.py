"""The CSV export of sessions, and the export and import of calibrations."""

import csv
import io
from datetime import timedelta

import pytest

from askless.core.clock import get_current_time
from askless.core.settings import Settings
from askless.datasets.storage import load_responses
from tests.harness import assert_error_response, assert_success, run_service
from tests.synthetic import format_as_csv, generate_phq9_answers

IMPORT_PATH = "/v1/calibrations/import"


def export_sessions(client, **params):
    """Return the exported rows, each as a dictionary by column name."""
    response = client.get("/v1/exports/sessions.csv", params=params)
    assert response.headers["content-type"] == "text/csv; charset=utf-8", response.text
    return list(csv.DictReader(io.StringIO(response.text)))


def export_builtin_calibration(admin):
    calibration_id = assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    return assert_success(admin.get(f"/v1/calibrations/{calibration_id}/export"))


def test_export_distinguishes_item_states_and_escapes_formulas(service, admin, clinic):
    admin.publish_fixed_screener("gad7", target={"cutoffs": [10]})
    clinic.complete_session(clinic.start_session("gad7", subject="=1+1"), default=3, gad2=None)
    assert_success(clinic.submit_response(clinic.start_session("gad7"), 0))
    admin.complete_session(admin.start_session("phq9"), phq9=1)

    ended, running = export_sessions(clinic)
    assert (ended["subject"], ended["result"], ended["score"]) == ("'=1+1", "eligible", "")
    assert [ended[f"gad{n}"] for n in (1, 2, 6)] == ["3", "declined", "not_asked"]
    assert [running[f"gad{n}"] for n in (1, 2, 3)] == ["0", "unanswered", "not_asked"]

    long_rows = export_sessions(admin, layout="long", screener="phq9")
    assert len(long_rows) == 9
    assert next(iter(long_rows[0].items())) == ("needs_review", "1")
    expected = {"item": "phq9", "state": "answered", "value": "1", "alert": "1"}
    assert {key: long_rows[8][key] for key in expected} == expected

    today = get_current_time().date()
    assert len(export_sessions(admin, since=today - timedelta(days=1), until=today)) == 3
    assert export_sessions(admin, since=today + timedelta(days=1)) == []
    response = admin.get("/v1/exports/sessions.csv?screener=none")
    assert_error_response(response, 404, "screener_not_found")


def test_export_in_several_batches_has_each_session_once(admin):
    options = [{"value": 0, "label": "No"}, {"value": 1, "label": "Yes"}]
    item_ids = [*(f"q{n}" for n in range(499)), "status"]
    items = [{"id": item_id, "text": "?", "options": options} for item_id in item_ids]
    instrument = {"id": "long", "title": "Long", "items": items}
    assert_success(admin.post("/v1/instruments", json=instrument))
    request = {"instrument": "long", "engine": "fixed", "target": {"cutoffs": [9]}}
    admin.publish_screener(
        "long", assert_success(admin.post("/v1/calibrations", json=request))["id"]
    )
    session_ids = [admin.start_session("long")["id"] for _ in range(101)]
    rows = export_sessions(admin)
    assert [row["session"] for row in rows] == session_ids
    assert (rows[0]["status"], rows[0]["item_status"]) == ("in_progress", "not_asked")


def test_imported_calibration_gives_same_decisions(admin, worker, tmp_path):
    original = admin.run_calibration(
        admin.create_dataset(format_as_csv(generate_phq9_answers(1500)))
    )
    admin.publish_screener("custom", original["id"])
    document = assert_success(admin.get(f"/v1/calibrations/{original['id']}/export"))
    with run_service(Settings(data_dir=tmp_path / "other")) as other_service:
        other_admin = other_service.create_staff_client("admin")
        imported = assert_success(other_admin.post(IMPORT_PATH, json=document), 201)
        other_admin.publish_screener("custom", imported["id"])
        assert imported["performance"] == original["performance"]
        for value in range(4):
            expected = admin.complete_session(admin.start_session("custom"), value)
            actual = other_admin.complete_session(other_admin.start_session("custom"), value)
            assert actual["responses"] == expected["responses"]
            assert actual["decision"] == expected["decision"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_import_rejects_invalid_calibration(admin):
    document = export_builtin_calibration(admin)
    instrument = document["instrument"]
    for overrides in (
        {"format": 3},
        {"model": {}},
        {"performance": {"items": "many"}},
        {"instrument": instrument | {"id": "phq8", "items": instrument["items"][1:]}},
        {"rule": {"thresholds": []}},
    ):
        assert_error_response(admin.post(IMPORT_PATH, json=document | overrides), 422)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_import_error_names_field_and_has_bounded_length(admin):
    document = export_builtin_calibration(admin)
    response = admin.post(IMPORT_PATH, json=document | {"format": 3})
    assert "`format`" in assert_error_response(response, 422, "invalid_calibration")["detail"]
    response = admin.post(IMPORT_PATH, json=document | {"x" * 10_000: 1})
    assert len(assert_error_response(response, 422, "invalid_calibration")["detail"]) < 300


@pytest.mark.parametrize("backend", ["sqlite"])
def test_import_can_rename_conflicting_instrument(admin):
    document = export_builtin_calibration(admin)
    document["instrument"]["title"] = "Custom"
    assert_error_response(admin.post(IMPORT_PATH, json=document), 409, "instrument_exists")
    response = admin.post(f"{IMPORT_PATH}?instrument_id=custom", json=document)
    assert assert_success(response, 201)["instrument"] == "custom"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_uploaded_export_keeps_adaptive_flags(service, admin):
    borderline_session = admin.complete_session(admin.start_session(), 1)
    admin.complete_session(admin.start_session(), phq9=None)
    voided_session = admin.complete_session(admin.start_session(), 2)
    assert_success(admin.post(f"/v1/sessions/{voided_session['id']}/void"))
    admin.publish_screener("phq9", borderline_session["calibration"], full_form_share=1)
    admin.complete_session(admin.start_session(), 3)

    dataset = assert_success(admin.post_dataset(admin.get("/v1/exports/sessions.csv").text), 201)

    assert (dataset["rows"], dataset["complete_rows"]) == (3, 2)
    assert [each["reason"] for each in dataset["left_out"]] == ["voided"]
    with service.database.begin_read() as tx:
        assert load_responses(tx, dataset["id"]).full_form.tolist() == [False, False, True]
