"""Filling a database quickly, with copies of the rows that it has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, Text, cast, event, func, literal, select

from askless.database.connection import disable_timeouts
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.sessions.tables import sessions

ORIGINAL_SESSION_COUNT = 1_000
LARGE_SESSION_COUNT = 1_000_000
COPIES_PER_TRANSACTION = 50
# A copy is older than its original, so its id must sort before every real one.
COPY_ID_PREFIX = "0000"
_BULK_LOAD_PRAGMAS = "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-200000"


@dataclass(frozen=True)
class Copier:
    """Makes one copy of the original rows, with ids that start with `id_prefix`."""

    tx: Transaction
    id_prefix: str

    def replace_prefix(self, column: ColumnElement[str]) -> ColumnElement[str]:
        return literal(self.id_prefix) + cast(func.substr(column, len(self.id_prefix) + 1), Text)

    def copy_rows(self, table: Table, id_columns: list[str], **overrides: ColumnElement) -> None:
        """Copy the rows whose first id column is not a copy's."""
        overrides |= {name: self.replace_prefix(table.c[name]) for name in id_columns}
        rows = select(*(overrides.get(column.name, column) for column in table.c))
        is_original = table.c[id_columns[0]] > f"{COPY_ID_PREFIX}z"
        self.tx.execute(table.insert().from_select(table.c.keys(), rows.where(is_original)))


def fill_database(
    database: Database, session_count: int, copy_tables: Callable[[Copier], None]
) -> None:
    """Call `copy_tables` until the database has `session_count` sessions."""
    copy_indices = range(session_count // ORIGINAL_SESSION_COUNT - 1)
    with _disable_journal(database):
        for start in copy_indices[::COPIES_PER_TRANSACTION]:
            with database.begin_write() as tx:
                disable_timeouts(tx.connection)
                for index in copy_indices[start : start + COPIES_PER_TRANSACTION]:
                    copy_tables(Copier(tx, f"{COPY_ID_PREFIX}{index:06x}"))
    with database.begin_write() as tx:
        disable_timeouts(tx.connection)
        assert tx.execute(select(func.count()).select_from(sessions)).scalar() == session_count
        if database.engine.name == "postgresql":  # in production, autovacuum would have run it
            tx.connection.exec_driver_sql("ANALYZE")


@contextmanager
def _disable_journal(database: Database) -> Iterator[None]:
    """Have SQLite write each page once in this block. Later connections are durable again."""

    def configure_connection(connection, _record) -> None:
        if database.engine.name == "sqlite":
            connection.executescript(_BULK_LOAD_PRAGMAS)

    database.engine.dispose()
    event.listen(database.engine, "connect", configure_connection)
    try:
        yield
    finally:
        event.remove(database.engine, "connect", configure_connection)
        database.engine.dispose()
