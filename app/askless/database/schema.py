"""The metadata and column types that all tables share."""

from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from sqlalchemy import JSON, DateTime, Dialect, MetaData, TypeDecorator

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

Json = JSON(none_as_null=True)


class UtcDateTime(TypeDecorator[datetime]):
    """A timestamp in UTC, whatever the server's time zone. SQLite stores no time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None or value.tzinfo:
            return value and value.astimezone(UTC)
        return datetime.combine(value, value.time(), UTC)  # three times as fast as `replace`


def load_all_tables() -> MetaData:
    """Import every package's `tables.py`, and return the metadata."""
    root = Path(__file__).parents[1]
    for path in sorted(root.rglob("tables.py")):
        import_module(".".join(("askless", *path.parent.relative_to(root).parts, "tables")))
    return metadata
