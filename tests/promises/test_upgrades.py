"""An upgrade keeps every row. New revisions are tested automatically."""

from datetime import UTC, datetime

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import JSON, MetaData, literal_column, select

from askless.database.database import Database
from askless.database.migrations import (
    build_alembic_config,
    get_current_revision,
    list_revisions,
    migrate,
)
from askless.screeners.tables import pending_publications
from askless.sessions.tables import sessions

SCRIPTS = ScriptDirectory.from_config(build_alembic_config(None))
EARLIER_REVISIONS = [script.revision for script in SCRIPTS.walk_revisions()][1:]
ROW_COUNT = 3
# For each column that a migration moved to another table, a query for its value in the old row.
MOVED_COLUMNS = {
    "calibrations.publish_as": select(pending_publications.c.screener)
    .where(pending_publications.c.calibration_id == literal_column("calibrations.id"))
    .scalar_subquery(),
}

VALUE_FACTORIES = {
    bool: lambda row: row % 2 == 0,
    int: lambda row: row,
    float: lambda row: row / 7,
    str: lambda row: f'Zoë\'s "{row}" 🙂',
    bytes: lambda row: bytes([0, 255, row]),
    datetime: lambda row: datetime(2024, 2, 29, 23, 59, row, 123_456, UTC),
}


def generate_value(column, row):
    """Return a value that depends only on type and row, so foreign keys match by row index."""
    if column.nullable and row == ROW_COUNT - 1:
        return None
    if isinstance(column.type, JSON):
        return {"row": row, "list": ["é", None, 0.1]}
    return VALUE_FACTORIES[column.type.python_type](row)


def reflect_tables(connection):
    schema = MetaData()
    schema.reflect(connection)
    return {table.name: table for table in schema.sorted_tables if table.name != "alembic_version"}


def fetch_rows(connection, table, moved_columns=None):
    columns = [(moved_columns or {}).get(str(column), column) for column in table.c]
    return connection.execute(select(*columns).order_by(*table.primary_key)).all()


def fill_tables(tx, revision):
    """Migrate to `revision`, insert `ROW_COUNT` rows into each table, and return the tables."""
    migrate(tx.connection, revision)
    tables = reflect_tables(tx.connection)
    for table in tables.values():
        rows = [{c.name: generate_value(c, row) for c in table.c} for row in range(ROW_COUNT)]
        tx.execute(table.insert(), rows)
    return tables


@pytest.mark.parametrize("revision", EARLIER_REVISIONS)
def test_migrations_preserve_every_value(settings, revision):
    database = Database(settings)
    with database.begin_write() as tx:
        tables = fill_tables(tx, revision)
        before = {name: fetch_rows(tx.connection, table) for name, table in tables.items()}
    with database.begin_write() as tx:
        migrate(tx.connection)
    with database.begin_read() as tx:
        assert get_current_revision(tx.connection) == SCRIPTS.get_current_head()
        after = {
            name: fetch_rows(tx.connection, table, MOVED_COLUMNS) for name, table in tables.items()
        }
        assert after == before
    database.close()
    assert {"sessions", "alerts", "audit_log"} <= before.keys()
    assert all(len(rows) == ROW_COUNT for rows in before.values())


def test_upgrade_keeps_reviews_and_series(settings):
    """Row 0 of each table is filled so that it awaits review, and row 1 so that it does not."""
    database = Database(settings)
    with database.begin_write() as tx:
        old = fill_tables(tx, "0002")["sessions"]
        first_id, second_id, _ = tx.execute(select(old.c.id).order_by(old.c.id)).scalars()
        tx.execute(old.update().values(follows=None, review_reasons=["undetermined"]))
        tx.execute(old.update().filter_by(id=second_id).values(follows=first_id))
        migrate(tx.connection)
        query = select(sessions.c.in_series, sessions.c.reviewed_reasons).order_by(sessions.c.id)
        assert tx.execute(query).all() == [(True, []), (True, ["undetermined"]), (False, [])]
    database.close()


@pytest.mark.parametrize(
    ("statuses", "screeners", "expected_outcomes"),
    [
        (("queued", "running", "ready"), ("a", "b", "c"), [None, None, "published"]),
        (("queued", "queued", "failed"), ("a", "a", "c"), ["superseded", None, None]),
    ],
)
def test_upgrade_keeps_waiting_publications(settings, statuses, screeners, expected_outcomes):
    database = Database(settings)
    with database.begin_write() as tx:
        tables = fill_tables(tx, "0002")
        jobs, calibrations = tables["jobs"], tables["calibrations"]
        key = fetch_rows(tx.connection, tables["keys"])[1]
        job_ids = [row.id for row in fetch_rows(tx.connection, jobs)]
        for job_id, status, screener in zip(job_ids, statuses, screeners, strict=True):
            tx.execute(jobs.update().filter_by(id=job_id).values(status=status))
            tx.execute(calibrations.update().filter_by(id=job_id).values(publish_as=screener))
        entry = {"actor": key.id, "action": "calibration.create", "resource": job_ids[0]}
        tx.insert(tables["audit_log"], id="entry", at=key.created_at, **entry)
        migrate(tx.connection)
        rows = fetch_rows(tx.connection, pending_publications)
    database.close()
    assert [row.outcome for row in rows] == expected_outcomes
    assert [row.author_name for row in rows] == [key.name, "Askless", "Askless"]


def test_listed_revisions_match_alembic():
    assert list_revisions() == [script.revision for script in SCRIPTS.walk_revisions()][::-1]
