"""PostgreSQL connections with a timeout on every wait.

The client closes a connection whose server does not reply within the timeout. The server closes
one that is idle that long in a write transaction, which releases its row locks. A write waits
half the timeout for a lock.
"""

from typing import Any, TypeVar, cast

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Engine, event, exc

T = TypeVar("T")

CONNECT_TIMEOUT_SECONDS = 3
# Reconnecting fixes each of these. A server is read-only after a failover has demoted it.
_RECONNECT_ERRORS = (IdleInTransactionSessionTimeout, ReadOnlySqlTransaction)
# A read locks no rows, so it may be idle between statements without limit.
# Its filters match a few rows or millions, so no generic plan suits a statement.
_BEGIN_READ = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ;"
    "SET LOCAL idle_in_transaction_session_timeout = 0;"
    "SET LOCAL plan_cache_mode = force_custom_plan"
)
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"


class _TimeoutConnection(psycopg.Connection[Any]):
    """A connection that detects a hung server or proxy, which TCP keepalives do not."""

    timeout_seconds: float | None = None

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, timeout or self.timeout_seconds)
        except psycopg.Error as error:
            has_timed_out = self.info.transaction_status == TransactionStatus.ACTIVE
            if not (has_timed_out or isinstance(error, _RECONNECT_ERRORS)):
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(f"closed the connection after {error!r}") from error


def configure_timeouts(engine: Engine, timeout_seconds: float) -> None:
    @event.listens_for(engine, "do_connect")
    def open_connection(
        _dialect: object, _record: object, args: Any, options: Any
    ) -> _TimeoutConnection:
        options = {"connect_timeout": CONNECT_TIMEOUT_SECONDS} | options
        # In autocommit mode the driver leaves BEGIN to `begin_transaction`.
        connection = _TimeoutConnection.connect(*args, autocommit=True, **options)
        connection.timeout_seconds = timeout_seconds
        connection.execute(
            f"SET idle_in_transaction_session_timeout = {timeout_seconds * 1000:.0f};"
            f"SET lock_timeout = {timeout_seconds * 500:.0f}"
        )
        return connection

    @event.listens_for(engine, "checkin")
    def restore_timeout(connection: Any, _record: object) -> None:
        if connection is not None:
            connection.timeout_seconds = timeout_seconds


def begin_transaction(connection: Connection, *, is_write: bool) -> None:
    """Send BEGIN, and retry once: the server may have closed this pooled connection."""
    statement = _BEGIN_WRITE if is_write else _BEGIN_READ
    try:
        connection.exec_driver_sql(statement)
    except exc.OperationalError:
        connection.rollback()  # the pool now replaces all of its connections
        connection.exec_driver_sql(statement)


def disable_timeouts(connection: Connection) -> None:
    connection.exec_driver_sql(
        "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0"
    )
    cast(_TimeoutConnection, connection.connection.driver_connection).timeout_seconds = None
