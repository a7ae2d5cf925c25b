import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import exc, select, text

from askless.audit.tables import audit_log, export_batches, export_contents
from askless.database.errors import NewerSchemaError, SqliteTooOldError
from askless.database.schema import load_all_tables
from askless.screeners.tables import publications
from askless.server.bootstrap import open_database


def test_migrations_match_table_definitions(service):
    with service.database.begin_read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.connection), load_all_tables()) == []


def test_concurrent_startup_initializes_database_once(settings):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(open_database, [settings] * 4))
    with stores[0].begin_read() as tx:
        assert sorted(tx.execute(select(publications.c.screener)).scalars()) == ["gad7", "phq9"]
    for database in stores:
        database.close()


def test_newer_schema_is_rejected(service):
    with service.database.begin_write() as tx:
        tx.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(NewerSchemaError, match="A newer Askless wrote this database"):
        open_database(service.settings)


@pytest.mark.parametrize(
    "change",
    [
        audit_log.update().values(actor="x"),
        audit_log.delete(),
        export_batches.update().values(session_ids=b""),
        export_contents.delete(),
    ],
)
def test_audit_log_is_append_only(service, admin, change):
    admin.start_session()
    assert admin.get("/v1/exports/sessions.csv").is_success
    with pytest.raises(exc.DBAPIError, match="append-only"), service.database.begin_write() as tx:
        tx.execute(change)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_old_sqlite_is_rejected_at_start(settings, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(SqliteTooOldError, match=r"needs SQLite 3\.35\.0 or later, .* has 3\.34\.1"):
        open_database(settings)
