"""What a release stored, queued or was extended with still works.

`scripts/freeze_release.py` writes the databases.
"""

import gzip
import os
import shutil
from pathlib import Path

import pytest

from askless.datasets.storage import load_responses
from askless.instruments.builtin import BUILTIN_INSTRUMENTS, builtin_instrument
from askless.maintenance.backup import restore_backup
from askless.maintenance.replay import replay_sessions
from askless_engines.data.instrument import Instrument
from tests.commands import run_askless, start_server
from tests.harness import ApiClient, assert_success
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers
from tests.translations import MARKERS
from tests.web.clients import create_form_client, read_hidden_fields

RELEASED = Path(__file__).with_name("released")
# By screener, where it is not `eligible`: these only estimate, or have a low direction.
RESULTS_OF_LAST_OPTIONS = {"sum": None, "theta": None, "wellbeing": "not_eligible"}


def parametrize_snapshots(pattern):
    paths = sorted(RELEASED.glob(pattern))
    assert paths
    return pytest.mark.parametrize("snapshot", paths, ids=lambda path: path.stem)


@pytest.fixture
def restored_admin(service, tmp_path, snapshot):
    (tmp_path / "backup").write_bytes(gzip.decompress(snapshot.read_bytes()))
    restore_backup(service.database, tmp_path / "backup")
    return service.create_staff_client("admin")


def list_items(admin, collection):
    items = assert_success(admin.get(f"/v1/{collection}"))["items"]
    assert items
    return items


@parametrize_snapshots("*[0-9].gz")
def test_released_database_opens_with_same_decisions(service, restored_admin):
    admin = restored_admin
    for collection in ("calibrations", "studies"):
        for job in list_items(admin, collection):
            assert assert_success(admin.get(f"/v1/{collection}/{job['id']}/report"))["summary"]
    session_count = len(list_items(admin, "sessions"))
    with service.database.begin_read() as tx:
        assert [matches for _, matches in replay_sessions(tx)] == [True] * session_count
        for dataset in list_items(admin, "datasets"):
            assert len(load_responses(tx, dataset["id"])) == dataset["rows"]
    for screener in list_items(admin, "screeners"):
        session = admin.start_session(screener["name"])
        while item := session["item"]:
            session = assert_success(admin.submit_response(session, item["options"][-1]["value"]))
        expected = RESULTS_OF_LAST_OPTIONS.get(screener["name"], "eligible")
        assert session["decision"]["result"] == expected


@parametrize_snapshots("0.2.0.gz")
def test_released_schedules_and_translations_open(restored_admin):
    (schedule,) = list_items(restored_admin, "schedules")
    assert (schedule["subject"], schedule["count"]) == ("synthetic", 3)
    session = restored_admin.start_session("trauma", language="fr")
    assert session["item"]["text"].startswith(MARKERS["fr"])


@parametrize_snapshots("0.1.0.gz")
def test_released_records_show_on_administration_pages(service, restored_admin):
    browser = create_form_client(service, "admin")
    for section in ("audit", "calibrations", "instruments", "sites", "keys"):
        assert browser.get(f"/admin/{section}").status_code == 200, section
    assert all(site["title"] == site["name"] for site in list_items(restored_admin, "sites"))
    assert all(each["name"] is None for each in list_items(restored_admin, "calibrations"))
    assert list_items(restored_admin, "keys")[-1]["prefix"] is None
    assert "Not since the upgrade" in browser.get("/admin/keys").text


@parametrize_snapshots("0.1.0.gz")
def test_released_database_gains_severity_bands(restored_admin):
    admin = restored_admin
    for name in BUILTIN_INSTRUMENTS:
        stored = Instrument.model_validate(assert_success(admin.get(f"/v1/instruments/{name}")))
        assert stored == builtin_instrument(name)
        assert len(list_items(admin, f"screeners/{name}/publications")) == 1
    decisions = [each["decision"] for each in list_items(admin, "sessions") if each["decision"]]
    assert {decision["severity"] for decision in decisions} > {None}
    for decision in decisions:
        assert decision["results"] == [{key: decision[key] for key in decision["results"][0]}]
    assert admin.complete_session(admin.start_session(), 2)["decision"]["severity"] == (
        "Moderately severe"
    )


@parametrize_snapshots("*[0-9].gz")
def test_released_subjects_have_histories(restored_admin):
    completed = [each for each in list_items(restored_admin, "sessions") if each["decision"]]
    session = next(each for each in completed if each["subject"])
    query = {"subject": session["subject"], "site": session["site"]}
    entries = assert_success(restored_admin.get("/v1/history", params=query))["items"]
    assert session["id"] in [entry["session"] for entry in entries]


@parametrize_snapshots("0.1.0.gz")
def test_released_gad7_is_offered_finish_positives(service, restored_admin):
    admin, browser = restored_admin, create_form_client(service, "admin")
    assert "See the change" in browser.get("/admin/screeners").text
    assert "Review the change" in browser.get("/admin/screeners/gad7").text
    page = browser.get(browser.submit("/admin/screeners/gad7/upgrade").headers["location"])
    assert admin.complete_session(admin.start_session("gad7"), 3)["decision"]["score"] is None
    fields = read_hidden_fields(page) | {"screener": "gad7"}
    assert browser.post(page.url, data=fields).status_code == 303
    assert admin.complete_session(admin.start_session("gad7"), 3)["decision"]["score"] == 21
    assert "Review the change" not in browser.get("/admin/screeners/gad7").text


def test_released_phq9_documents_import(admin):
    """Release 0.1.0's copy of the instrument has no `scores`."""
    calibration_id = assert_success(admin.get("/v1/screeners/phq9"))["calibration"]
    document = assert_success(admin.get(f"/v1/calibrations/{calibration_id}/export"))
    scores = document["instrument"].pop("scores")
    del document["performance_digest"]
    imported = assert_success(admin.post("/v1/calibrations/import", json=document | {"format": 1}))
    admin.publish_screener("imported", imported["id"])
    decision = admin.complete_session(admin.start_session("imported"), 3)["decision"]
    assert (decision["score"], decision["severity"]) == (27, "Severe")
    stored = assert_success(admin.post("/v1/instruments", json=document["instrument"]))
    assert stored["scores"] == scores


@parametrize_snapshots("*.queue.gz")
def test_jobs_queued_by_a_release_run(service, restored_admin):
    admin = restored_admin
    paths = [
        f"/v1/{collection}/{job['id']}"
        for collection in ("calibrations", "studies")
        for job in list_items(admin, collection)
        if job["status"] == "queued"
    ]
    assert len(paths) >= 8
    with service.run_worker():
        for path in paths:
            job = admin.wait_for_job(path)
            assert job["status"] == "ready", job["error"]
            assert assert_success(admin.get(f"{path}/report"))["summary"]
    admin.publish_screener("queued", paths[0].rpartition("/")[2])
    assert (
        admin.complete_session(admin.start_session("queued"), 3)["decision"]["result"] == "eligible"
    )


@pytest.mark.parametrize("backend", ["sqlite"])
def test_plugin_engine_of_first_release_calibrates_and_runs(settings, tmp_path, monkeypatch):
    metadata = tmp_path / "site" / "plugin_engine-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: plugin-engine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[askless.engines]\nmine = plugin_engine:ENGINE\n")
    shutil.copy(RELEASED / "plugin_engine.py", metadata.parent)
    monkeypatch.setenv("PYTHONPATH", str(metadata.parent), prepend=os.pathsep)

    key = run_askless("keys", "create", "--role", "admin", settings=settings).stdout.strip()
    with start_server(settings) as server, ApiClient(server.url, key) as admin:
        assert "min_answers" in admin.get("/v1/engines").text
        dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(600), PHQ9_ITEMS))
        calibration = admin.run_calibration(dataset, engine="mine", options={"min_answers": 3})[
            "id"
        ]
        report = assert_success(admin.get(f"/v1/calibrations/{calibration}/report"))
        assert "It extrapolates the mean answer." in report["summary"]
        admin.publish_screener("mine", calibration)
        session = admin.start_session("mine")
        assert session["item"]["id"] == "phq9"
        assert admin.complete_session(session, 3)["decision"]["result"] == "eligible"
        assert (
            admin.complete_session(admin.start_session("mine"), 0)["decision"]["result"]
            == "not_eligible"
        )
