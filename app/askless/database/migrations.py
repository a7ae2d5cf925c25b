"""Schema migrations. Alembic is imported only to run one, since it adds 7 MB to a process."""

import pkgutil
from typing import TYPE_CHECKING

from sqlalchemy import Connection, column, inspect, select, table

from askless.database.connection import disable_timeouts
from askless.database.errors import NewerSchemaError
from askless.database.transaction import acquire_advisory_lock
from askless_migrations import versions

if TYPE_CHECKING:
    from alembic.config import Config

_VERSION_TABLE = table("alembic_version", column("version_num"))


def migrate(connection: Connection, revision: str = "head") -> None:
    """Upgrade the schema to `revision`. `connection` must be in a write transaction."""
    disable_timeouts(connection)
    acquire_advisory_lock(connection, "migrations")
    current, revisions = get_current_revision(connection), list_revisions()
    if current and current not in revisions:
        raise NewerSchemaError(
            f"A newer Askless wrote this database (schema {current}). Upgrade Askless to open it.",
        )
    if current != revisions[-1]:
        from alembic import command

        command.upgrade(build_alembic_config(connection), revision)


def list_revisions() -> list[str]:
    """List the revisions in order. The name of each migration starts with its revision."""
    return sorted(each.name.partition("_")[0] for each in pkgutil.iter_modules(versions.__path__))


def get_current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_VERSION_TABLE.name):
        return None
    return connection.scalar(select(_VERSION_TABLE))


def build_alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "askless_migrations:.")
    return config
