"""Imported and earlier `performance` is validated, corrected and labelled."""

import json

import pytest
from sqlalchemy import select

from askless.calibrations.tables import calibrations
from askless.database.database import Database
from askless.database.migrations import migrate
from askless_engines.stats.metrics import ConfusionMatrix
from tests.engines.factories import get_cached_calibration
from tests.harness import assert_error_response, assert_success
from tests.service.test_exports import IMPORT_PATH, export_builtin_calibration

sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])


def import_document(admin, document):
    return assert_success(admin.post(IMPORT_PATH, json=document), 201)


def convert_to_first_release(calibration):
    """Return the file that release 0.1.0 wrote, in which undetermined non-cases are correct."""
    document = calibration.model_dump(mode="json", exclude={"performance_digest"})
    performance = document["performance"]
    matrix = ConfusionMatrix(**{name: performance[name] for name in ConfusionMatrix.model_fields})
    performance |= matrix.compute_rates()
    performance["intervals"] |= matrix.compute_intervals()
    del performance["undetermined_rate"], performance["intervals"]["undetermined_rate"]
    return document


@sqlite_only
def test_import_rejects_impossible_performance(admin):
    document = export_builtin_calibration(admin)
    performance = document["performance"]
    for updates in (
        {"miss_rate": -5},
        {"miss_rate": 0},
        {"miss_rate": None},
        {"accuracy": 7},
        {"auc": 1.5},
        {"respondents": 10**30},
        {"false_negatives": -1},
        {"undetermined": {"positives": 10**6, "negatives": 0}},
        {"items": {"mean": 1, "min": 2, "max": 9}},
        {"intervals": performance["intervals"] | {"miss_rate": [0, 0]}},
        {"exposure": performance["exposure"] | {"phq1": 2}},
    ):
        response = admin.post(IMPORT_PATH, json=document | {"performance": performance | updates})
        detail = assert_error_response(response, 422, "invalid_calibration")["detail"]
        assert "`performance`" in detail, updates


def test_import_is_labelled_in_view_list_and_report(admin):
    document = export_builtin_calibration(admin)
    without_digest = {key: value for key, value in document.items() if key != "performance_digest"}
    # Other JSON tools reorder keys, and write 1.0 as 1.
    reformatted = json.loads(json.dumps(document, sort_keys=True).replace(".0,", ","))
    for file, provenance, status in (
        (reformatted, "imported", "met"),
        (without_digest, "unverified", "unverified"),
        (without_digest | {"provenance": "measured"}, "unverified", "unverified"),
    ):
        view = import_document(admin, file)
        assert (view["provenance"], view["verdict"]["status"]) == (provenance, status)
        path = f"/v1/calibrations/{view['id']}"
        report = assert_success(admin.get(f"{path}/report"))
        assert report["verdict"] == view["verdict"]
        assert provenance in report["verdict"]["summary"]
        assert "cross-validated" not in " ".join(report["summary"])
        assert assert_success(admin.get("/v1/calibrations"))["items"][0]["provenance"] == provenance
        exported = assert_success(admin.get(f"{path}/export"))
        assert exported == (document if provenance == "imported" else without_digest)


@sqlite_only
@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document["rule"]["thresholds"][0].update(negative_below=0.4),
        lambda document: document["rule"].update(max_items=8),
        lambda document: document["request"]["target"].update(cutoffs=[12]),
        lambda document: document["request"]["stopping"].update(finish_positives=False),
        lambda document: document["model"].update(selection="shift"),
    ],
)
def test_edited_model_or_rule_loses_its_rates(admin, edit):
    document = export_builtin_calibration(admin)
    edit(document)
    view = import_document(admin, document)
    assert (view["performance"], view["verdict"]["status"]) == (None, "unverified")
    assert "was changed after" in view["notes"][0]


def test_accuracy_of_first_release_is_recomputed_from_counts(admin):
    calibration = get_cached_calibration(max_items=3)
    document, expected = convert_to_first_release(calibration), calibration.performance
    assert document["performance"]["accuracy"] > expected.accuracy + 0.1
    path = f"/v1/calibrations/{import_document(admin, document)['id']}"
    for performance in (
        assert_success(admin.get(path))["performance"],
        assert_success(admin.get(f"{path}/report"))["result"],
        assert_success(admin.get("/v1/calibrations"))["items"][0]["performance"],
    ):
        for name in ("accuracy", "specificity", "kappa", "undetermined_rate"):
            assert performance[name] == expected[name]
            assert performance["intervals"][name] == expected["intervals"][name]


def test_stored_invalid_performance_opens_without_figures(service, admin):
    document = export_builtin_calibration(admin)
    calibration_id = import_document(admin, document)["id"]
    document["performance"]["miss_rate"] = -5
    with service.database.begin_write() as tx:
        tx.execute(calibrations.update().filter_by(id=calibration_id).values(document=document))
    view = assert_success(admin.get(f"/v1/calibrations/{calibration_id}"))
    assert (view["performance"], view["verdict"]["status"]) == (None, "unverified")
    report = assert_success(admin.get(f"/v1/calibrations/{calibration_id}/report"))
    assert "error_rates" not in report["tables"]


def test_upgrade_marks_earlier_imports_as_unverified(settings):
    database = Database(settings)
    with database.begin_write() as tx:
        migrate(tx.connection, "0002")
        execute = tx.connection.exec_driver_sql
        execute(
            "INSERT INTO instruments (id, document, created_at) VALUES ('i', '{}', '2024-01-01')"
        )
        for day, name in enumerate(("shipped", "imported"), 1):
            execute(
                "INSERT INTO jobs (id, kind, status, progress, attempts, created_at) "
                f"VALUES ('{name}', 'calibration', 'ready', 1, 0, '2024-01-0{day}')"
            )
            execute(
                f"INSERT INTO calibrations (id, instrument_id, request) "
                f"VALUES ('{name}', 'i', '{{}}')"
            )
        migrate(tx.connection)
        rows = tx.execute(select(*calibrations.c["id", "provenance"])).all()
    database.close()
    assert dict(rows) == {"shipped": "measured", "imported": "unverified"}
