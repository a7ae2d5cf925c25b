"""The transaction that a service function receives. Services never commit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite

from askless.core.caller import Caller
from askless.core.settings import Settings

Values = Mapping[str, Any]


class DeferredWrite(NamedTuple):
    write: Callable[["Transaction"], object]
    on_failure: Callable[[], object] | None


@dataclass(slots=True)
class Transaction:
    connection: Connection
    caller: Caller
    settings: Settings
    deferred_writes: list[DeferredWrite] | None = None  # None in a write transaction

    @property
    def is_read_only(self) -> bool:
        return self.deferred_writes is not None

    def execute(
        self, statement: Executable, values: Values | Sequence[Values] | None = None
    ) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def count_rows(self, condition: ColumnElement[bool]) -> int:
        """Return how many rows of the condition's table meet it."""
        row_count: int = self.execute(select(func.count()).where(condition)).scalar_one()
        return row_count

    def insert(self, table: Table, **values: Any) -> None:
        self.execute(_build_insert(table), values)

    def insert_if_absent(self, table: Table, **values: Any) -> bool:
        """Insert a row unless a unique key exists, atomically. Return whether it was inserted."""
        statement = _build_insert_if_absent(table, self.connection.dialect.name)
        return self.execute(statement, values).first() is not None

    def write_or_defer(
        self,
        write: Callable[["Transaction"], object],
        on_failure: Callable[[], object] | None = None,
    ) -> None:
        """Run `write` now or, in a read transaction, in a write transaction that follows it.

        A deferred write commits before the read's result is returned. If the database rejects
        it, as on a full disk, `on_failure` is called and the read still succeeds.
        """
        if self.deferred_writes is None:
            write(self)
        else:
            self.deferred_writes.append(DeferredWrite(write, on_failure))

    def acquire_advisory_lock(self, name: str) -> None:
        """Serialize this transaction with all others that lock `name`, until it ends.

        Use it for a check and a change that no single row lock covers.
        """
        acquire_advisory_lock(self.connection, name)


def acquire_advisory_lock(connection: Connection, name: str) -> None:
    if connection.dialect.name == "postgresql":  # SQLite serializes all write transactions
        connection.execute(select(func.pg_advisory_xact_lock(crc32(f"askless {name}".encode()))))


@cache
def _build_insert(table: Table) -> Executable:
    """Build one statement per table: SQLAlchemy then computes its cache key only once."""
    return table.insert()


@cache
def _build_insert_if_absent(table: Table, dialect_name: str) -> Executable:
    insert = sqlite.insert if dialect_name == "sqlite" else postgresql.insert
    return insert(table).on_conflict_do_nothing().returning(*table.primary_key)
