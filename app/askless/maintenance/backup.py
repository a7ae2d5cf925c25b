"""Backup and restore. A backup of either database is one SQLite file with the same schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import JSON, Connection, DateTime, MetaData, event, exc, select

from askless.audit.service import record_audit_entry
from askless.core.caller import COMMAND_LINE, SYSTEM
from askless.core.settings import Settings
from askless.database.connection import create_sqlite_engine, disable_timeouts
from askless.database.database import Database
from askless.database.migrations import get_current_revision, migrate
from askless.database.schema import Json, UtcDateTime
from askless.maintenance.errors import (
    BackupExistsError,
    DatabaseNotEmptyError,
    EmptyDatabaseError,
    InvalidBackupError,
    MissingDirectoryError,
)

BATCH_ROW_COUNT = 100
VERSION_TABLE = "alembic_version"


def open_backup_source(settings: Settings) -> Database:
    """Open the database for one reader, even if its disk is full.

    The first process to open a SQLite file must create its shared-memory index. If there is no
    space for that, no other process has the file open, and exclusive mode needs no such index.
    """
    database = Database(settings)
    try:
        database.engine.connect().close()
    except exc.OperationalError as error:
        if not getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_IOERR_SHM"):
            raise
        event.listen(database.engine, "connect", _lock_exclusively, insert=True)
    return database


def create_backup(database: Database, path: Path) -> int:
    """Copy a snapshot of the database to `path` while it is in use. Return the row count."""
    if path.exists():
        raise BackupExistsError(f"{path} exists. Name a new file.")
    if not path.parent.is_dir():
        raise MissingDirectoryError(f"There is no directory {path.parent}. Create it first.")
    with database.begin_read(
        COMMAND_LINE
    ) as tx:  # ends first, so that the backup holds its audit entry
        if (revision := get_current_revision(tx.connection)) is None:
            raise EmptyDatabaseError("The database is empty. Check ASKLESS_DATA_DIR.")
        record_audit_entry(tx, "store.back_up")
    # The file is renamed to `path` only once it is complete.
    with TemporaryDirectory(dir=path.parent, prefix=".askless-") as temporary_directory:
        temporary_path = Path(temporary_directory) / path.name
        temporary_path.touch(mode=0o600)
        with database.begin_read() as tx, _open_backup_file(temporary_path) as backup:
            disable_timeouts(tx.connection)
            migrate(backup, revision)
            row_count = _copy_rows(tx.connection, backup)
        temporary_path.rename(path)
    return row_count


def restore_backup(database: Database, path: Path) -> int:
    """Restore and migrate the backup at `path` in one transaction. Return the row count."""
    with _open_backup_file(path) as backup, database.begin_write(COMMAND_LINE) as tx:
        disable_timeouts(tx.connection)
        revision = _read_backup_revision(backup, path)
        _drop_unused_tables(tx.connection)
        migrate(tx.connection, revision)
        row_count = _copy_rows(backup, tx.connection)
        migrate(tx.connection)
        record_audit_entry(tx, "store.restore")
    return row_count


def _lock_exclusively(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA locking_mode=EXCLUSIVE")


@contextmanager
def _open_backup_file(path: Path) -> Iterator[Connection]:
    engine = create_sqlite_engine(path)
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def _read_backup_revision(backup: Connection, path: Path) -> str:
    try:
        is_intact = backup.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
        revision = get_current_revision(backup) if is_intact else None
    except exc.DatabaseError:
        revision = None
    if revision is None:
        raise InvalidBackupError(f"{path} is not a complete Askless backup.")
    return revision


def _drop_unused_tables(connection: Connection) -> None:
    """Drop all tables, or raise if they hold more than the built-in screeners."""
    schema = _reflect_schema(connection)
    if schema.tables and _has_user_data(connection, schema):
        raise DatabaseNotEmptyError("The database holds data. Restore into an empty one.")
    schema.drop_all(connection)


def _has_user_data(connection: Connection, schema: MetaData) -> bool:
    audit_log = schema.tables.get("audit_log")
    if audit_log is None:  # another program's database
        return True
    queries = [
        select(audit_log).where(audit_log.c.actor != SYSTEM.id),
        select(schema.tables["keys"]),
        select(schema.tables["sessions"]),
    ]
    return any(connection.execute(query.limit(1)).first() for query in queries)


def _copy_rows(source: Connection, target: Connection) -> int:
    source_tables, row_count = _reflect_schema(source).tables, 0
    for table in _reflect_schema(target).sorted_tables:
        if table.name != VERSION_TABLE:
            query = select(source_tables[table.name]).execution_options(yield_per=BATCH_ROW_COUNT)
            for rows in source.execute(query).mappings().partitions():
                target.execute(table.insert(), [*map(dict, rows)])
                row_count += len(rows)
    return row_count


def _reflect_schema(connection: Connection) -> MetaData:
    """Reflect the tables, which in an older backup differ from this release's definitions."""
    schema = MetaData()

    @event.listens_for(schema, "column_reflect")
    def replace_column_type(_inspector: object, _table: object, column: dict[str, Any]) -> None:
        if isinstance(column["type"], JSON):
            column["type"] = Json
        elif isinstance(column["type"], DateTime):
            column["type"] = UtcDateTime()

    schema.reflect(connection)
    return schema
