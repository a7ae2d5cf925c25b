import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from askless.core.settings import Settings
from askless.database.database import Database
from askless.database.schema import load_all_tables
from askless.maintenance.backup import create_backup, restore_backup
from askless.maintenance.errors import BackupExistsError, DatabaseNotEmptyError, InvalidBackupError
from askless.maintenance.replay import replay_sessions
from askless.server.bootstrap import open_database
from askless.sessions.tables import sessions
from tests.harness import assert_success, run_service, wait_until
from tests.synthetic import format_as_csv, generate_phq9_answers


def dump_tables(database):
    with database.begin_read() as tx:
        return {
            name: tx.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in load_all_tables().tables.items()
        }


def assert_restored(restored, original):
    *log, last = restored.pop("audit_log")
    assert (log, last.action) == (original.pop("audit_log"), "store.restore")
    assert restored == original


@pytest.fixture
def other_settings(tmp_path):
    """Settings for a second store, on SQLite."""
    return Settings(data_dir=tmp_path / "other")


def test_backup_round_trips_between_databases(settings, other_settings, tmp_path):
    with run_service(other_settings) as service:
        admin = service.create_staff_client("admin")
        admin.create_dataset(format_as_csv(generate_phq9_answers(50)))
        admin.complete_session(admin.start_session(subject="Zoë"), phq9=2)
        unfinished = admin.start_session()
        create_backup(service.database, tmp_path / "first")
        original = dump_tables(service.database)
    open_database(settings).close()  # a store that has only been started counts as empty
    with run_service(settings) as service:
        restore_backup(service.database, tmp_path / "first")
        assert_restored(dump_tables(service.database), original)
        assert (
            service.create_client(unfinished["token"]).complete_session(unfinished)["status"]
            == "completed"
        )
        create_backup(service.database, tmp_path / "second")
        original = dump_tables(service.database)
    third = Database(Settings(data_dir=tmp_path / "third"))
    restore_backup(third, tmp_path / "second")
    assert_restored(dump_tables(third), original)


def test_backup_under_load_is_consistent(service, clinic, other_settings, tmp_path):
    acknowledged, stop = [], threading.Event()

    def complete_sessions(client):
        while not stop.is_set():
            acknowledged.append(client.complete_session(client.start_session(), phq9=1))

    with ThreadPoolExecutor(4) as pool:
        load = pool.map(complete_sessions, [service.create_client(clinic.secret) for _ in range(4)])
        try:
            wait_until(lambda: len(acknowledged) >= 8)
            before = list(acknowledged)
            create_backup(service.database, tmp_path / "backup")
        finally:
            stop.set()
        list(load)

    restore_backup(Database(other_settings), tmp_path / "backup")
    with run_service(other_settings) as restored:
        restored_client = restored.create_client(clinic.secret)
        assert [restored_client.get_session(session) for session in before] == before
        rows = dump_tables(restored.database)
    assert len(rows["tokens"]) == len(rows["sessions"])
    assert len(rows["alerts"]) == sum("alert" in row.review_reasons for row in rows["sessions"])


def test_backup_and_restore_reject_overwrite_and_damage(service, admin, other_settings, tmp_path):
    backup = tmp_path / "backup"
    create_backup(service.database, backup)
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(BackupExistsError, match="exists"):
        create_backup(service.database, backup)
    with pytest.raises(DatabaseNotEmptyError, match="holds data"):
        restore_backup(service.database, backup)
    for damaged in (backup.read_bytes()[:50_000], b"not a database" * 100, b""):
        backup.write_bytes(damaged)
        with pytest.raises(InvalidBackupError, match="not a complete"):
            restore_backup(Database(other_settings), backup)
    assert_success(admin.get("/v1/keys"))


@pytest.mark.parametrize("change", [{"value": 27}, {"interval": [0, 99]}], ids=str)
def test_replay_detects_altered_estimate(service, clinic, change):
    session = assert_success(clinic.submit_response(clinic.start_session(), 2))
    with service.database.begin_write() as tx:
        history = tx.execute(select(sessions.c.response_history)).scalar_one()
        history[-1]["step"]["estimate"] |= change
        tx.execute(sessions.update().values(response_history=history))
        assert list(replay_sessions(tx)) == [(session["id"], False)]


def test_replay_detects_altered_decision(service, clinic):
    for answer in (0, 1, 3, None):
        last = clinic.complete_session(clinic.start_session(), answer)
    assert_success(clinic.submit_response(clinic.start_session(), 2))
    with service.database.begin_write() as tx:
        assert [matches for _, matches in replay_sessions(tx)] == [True] * 5
        is_last_session = sessions.c.id == last["id"]
        history = tx.execute(
            select(sessions.c.response_history).where(is_last_session)
        ).scalar_one()
        history[-1]["step"]["decision"]["result"] = "not_eligible"
        tx.execute(sessions.update().where(is_last_session).values(response_history=history))
        assert [key for key, matches in replay_sessions(tx) if not matches] == [last["id"]]
