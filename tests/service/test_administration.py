"""Renaming sites, archiving instruments, naming calibrations, and the last use of keys."""

import csv

import pytest
from sqlalchemy import event

from askless.auth import key_usage
from askless.auth.tables import keys
from askless.core.clock import get_current_time
from tests.harness import assert_error_response, assert_success, wait_until
from tests.synthetic import format_as_csv, generate_phq9_answers

FIXED = {"engine": "fixed", "instrument": "phq9", "target": {"cutoffs": [10]}}
RESPONSES = format_as_csv(generate_phq9_answers(300))


def list_items(client, path, **filters):
    return assert_success(client.get(path, params=filters))["items"]


def rename_site(admin, site, title):
    return admin.post(f"/v1/sites/{site}/rename", json={"title": title})


def rename_calibration(admin, calibration, name):
    return admin.post(f"/v1/calibrations/{calibration['id']}/rename", json={"name": name})


def get_key(admin, key):
    return next(each for each in list_items(admin, "/v1/keys") if each["id"] == key["id"])


def test_renamed_site_keeps_every_reference(admin, clinic):
    def start_with_idempotency_key():
        request, headers = {"screener": "phq9", "site": "north"}, {"Idempotency-Key": "visit-1"}
        return assert_success(clinic.post("/v1/sessions", json=request, headers=headers))

    session = start_with_idempotency_key()
    assert_success(admin.put("/v1/sites/north", json={"help": "Ring the desk."}))
    site = assert_success(rename_site(admin, "north", "Hôpital Nord"))
    assert site == {
        "name": "north",
        "title": "Hôpital Nord",
        "help": "Ring the desk.",
        "time_zone": "UTC",
        "return_origins": [],
    }
    assert assert_success(admin.put("/v1/sites/north", json={}))["title"] == "Hôpital Nord"
    assert start_with_idempotency_key()["id"] == session["id"]
    assert clinic.complete_session(session)["site"] == "north"
    rows = csv.DictReader(clinic.get("/v1/exports/sessions.csv").text.splitlines())
    assert [row["site"] for row in rows] == ["north"]
    assert assert_success(rename_site(admin, "north", None))["title"] == "north"
    assert [entry["details"] for entry in list_items(admin, "/v1/audit", action="site.rename")] == [
        {"title": {"from": "Hôpital Nord", "to": "north"}},
        {"title": {"from": "north", "to": "Hôpital Nord"}},
    ]


def test_two_sites_never_share_a_name_or_title(admin, clinic):
    assert_success(rename_site(admin, "north", "North"))
    assert_success(rename_site(admin, "north", "Harbour"))
    for response in (
        rename_site(admin, "default", "harbour"),
        rename_site(admin, "default", "Harbour"),
        rename_site(admin, "default", "north"),
        admin.put("/v1/sites/harbour", json={}),
        admin.post("/v1/keys", json={"role": "clinic", "site": "Harbour"}),
    ):
        assert_error_response(response, 409, "name_conflict")
    assert_error_response(rename_site(admin, "west", "West"), 404, "site_not_found")
    assert_error_response(rename_site(admin, "north", " "), 422)


def test_archived_instrument_takes_no_new_work_until_restored(admin):
    dataset = admin.create_dataset(RESPONSES)
    calibration = assert_success(admin.post("/v1/calibrations", json=FIXED))["id"]
    exported = assert_success(admin.get(f"/v1/calibrations/{calibration}/export"))
    for _ in range(2):
        assert admin.post("/v1/instruments/phq9/archive").status_code == 204
    assert [each["id"] for each in list_items(admin, "/v1/instruments")] == ["gad7"]
    assert [each["id"] for each in list_items(admin, "/v1/instruments", archived=True)] == ["phq9"]
    assert admin.complete_session(admin.start_session(), 3)["decision"]["result"] == "eligible"
    assert_success(admin.get("/v1/instruments/phq9"))

    def request_new_work():
        return [
            admin.post_dataset(RESPONSES),
            admin.post_dataset(RESPONSES, path_suffix="/preview"),
            admin.post(f"/v1/datasets/{dataset}/split"),
            admin.post("/v1/datasets/from-sessions", json={"screener": "phq9"}),
            admin.post("/v1/calibrations", json=FIXED),
            admin.post("/v1/calibrations", json={"dataset": dataset, "target": FIXED["target"]}),
            admin.post("/v1/calibrations/import", json=exported),
        ]

    for response in request_new_work():
        assert_error_response(response, 409, "instrument_archived")
    assert admin.post("/v1/instruments/phq9/restore").status_code == 204
    for response in request_new_work():
        assert_success(response)
    entries = list_items(admin, "/v1/audit", action="instrument", resource="phq9")
    assert [entry["action"].partition(".")[2] for entry in entries] == [
        "restore",
        "archive",
        "create",
    ]
    assert_error_response(admin.post("/v1/instruments/none/archive"), 404, "instrument_not_found")


def test_calibration_names_are_unique_and_editable(admin):
    first = assert_success(admin.post("/v1/calibrations", json=FIXED | {"name": "Spring"}))
    second = assert_success(admin.post("/v1/calibrations", json=FIXED))
    assert (first["name"], second["name"]) == ("Spring", None)
    for name in ("Spring", "SPRING"):
        assert_error_response(rename_calibration(admin, second, name), 409, "name_conflict")
        assert_error_response(admin.post("/v1/calibrations", json=FIXED | {"name": name}), 409)
    assert assert_success(rename_calibration(admin, first, "SPRING"))["name"] == "SPRING"
    assert assert_success(rename_calibration(admin, first, None))["name"] is None
    assert_success(rename_calibration(admin, second, "Spring"))
    assert [each["name"] for each in list_items(admin, "/v1/calibrations")][:2] == ["Spring", None]
    assert_error_response(rename_calibration(admin, {"id": "none"}, "x"), 404)


def test_cancelled_calibration_frees_its_name(service, admin):
    request = {"dataset": admin.create_dataset(RESPONSES), "engine": "curtailment"}
    request |= {"target": FIXED["target"], "name": "Spring"}
    queued = assert_success(admin.post("/v1/calibrations", json=request))
    assert_error_response(admin.post("/v1/calibrations", json=request), 409, "name_conflict")
    assert_success(admin.post(f"/v1/calibrations/{queued['id']}/cancel"))
    with service.run_worker():
        assert admin.run_calibration(**request)["name"] == "Spring"


def test_key_shows_prefix_and_last_use(service, admin):
    key = assert_success(admin.post("/v1/keys", json={"role": "clinic"}))
    assert key["prefix"] == key["key"][:12] == get_key(admin, key)["prefix"]
    assert get_key(admin, key)["last_used_at"] is None
    with service.database.begin_write() as tx:
        tx.execute(keys.update().filter_by(id=key["id"]).values(prefix=None))  # as 0.1.0 stored it
    before_use = get_current_time().isoformat()
    assert_success(service.create_client(key["key"]).get("/v1/screeners"))
    assert wait_until(lambda: get_key(admin, key)["last_used_at"]) > before_use
    assert get_key(admin, key)["prefix"] == key["prefix"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_key_usage_is_written_once_per_interval(service, clinic):
    runtime, statements = service.app.state.runtime, []
    event.listen(
        runtime.database.engine, "before_cursor_execute", lambda *args: statements.append(args[2])
    )

    def count_usage_writes():
        runtime.authenticator.clear_cache()
        clinic.complete_session(clinic.start_session(), 1)
        return sum(statement.startswith("UPDATE keys") for statement in statements)

    assert [count_usage_writes(), count_usage_writes()] == [1, 1]
    recent_ids = runtime.authenticator.key_usage._recent_ids
    recent_ids.expire(recent_ids.timer() + key_usage.RECORD_INTERVAL_SECONDS)
    assert count_usage_writes() == 2
