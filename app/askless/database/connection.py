"""Engine and transaction setup, which makes SQLite and PostgreSQL durable and equivalent."""

import sqlite3
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import orjson
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from askless.core.settings import Settings
from askless.database.errors import SqliteTooOldError

POOL_SIZE = 20
MIN_SQLITE_VERSION = (3, 35, 0)  # the first with RETURNING
# The database is unreachable, locked, read-only or out of disk space. A retry may succeed.
DATABASE_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.TimeoutError,
    sqlite3.OperationalError,
)


def create_database_engine(settings: Settings) -> Engine:
    timeout_seconds = settings.database_timeout_seconds
    if settings.database_url:
        url = make_url(settings.database_url).set(drivername="postgresql+psycopg")
        # Overflow connections are closed after each use, and opening one costs many answers' time.
        engine = _create_engine(url, max_overflow=0, pool_timeout=timeout_seconds / 2)
        _import_postgres().configure_timeouts(engine, timeout_seconds)
        return engine
    _check_sqlite_version()
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = settings.data_dir / "askless.db"
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_sqlite_engine(path, timeout=timeout_seconds / 2)
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "checkin", _roll_back_transaction)
    return engine


def create_sqlite_engine(path: Path, **connect_args: float) -> Engine:
    """Create an engine with an unbounded pool: the event loop uses it, and must never block."""
    url = URL.create("sqlite", database=str(path))
    return _create_engine(url, connect_args=connect_args, max_overflow=-1)


def begin_transaction(connection: Connection, *, is_write: bool) -> None:
    """Begin a read on one snapshot, or a write. On SQLite a write takes the lock at once."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")
    else:
        _import_postgres().begin_transaction(connection, is_write=is_write)


def disable_timeouts(connection: Connection) -> None:
    """Exempt this transaction from timeouts, for maintenance whose time grows with the data."""
    if connection.dialect.name == "postgresql":
        _import_postgres().disable_timeouts(connection)


def _import_postgres() -> ModuleType:
    """Import the PostgreSQL support lazily: its driver is large, and SQLite does not need it."""
    return import_module("askless.database.postgres")


def _create_engine(url: URL, **options: Any) -> Engine:
    return create_engine(
        url,
        pool_size=POOL_SIZE,
        pool_use_lifo=True,  # SQLite drops a connection's page cache when another one writes
        hide_parameters=True,
        json_serializer=lambda value: orjson.dumps(value).decode(),
        json_deserializer=orjson.loads,
        **options,
    )


def _check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise SqliteTooOldError(
            f"Askless needs SQLite {'.'.join(map(str, MIN_SQLITE_VERSION))} or later, and this "
            f"Python has {sqlite3.sqlite_version}. Upgrade it, or set ASKLESS_DATABASE_URL.",
        )


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `begin_transaction` sends BEGIN, not the driver
    try:
        connection.executescript("PRAGMA journal_mode=WAL")
    except sqlite3.OperationalError:
        # Another process is initializing the file. BEGIN waits for its lock; the pragma does not.
        connection.executescript("BEGIN IMMEDIATE; COMMIT; PRAGMA journal_mode=WAL")
    connection.executescript(
        "PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
    )


def _roll_back_transaction(connection: sqlite3.Connection | None, _record: object) -> None:
    """Release the lock that SQLite may hold after a failed commit, which SQLAlchemy ignores."""
    if connection is not None:
        connection.rollback()
