from sqlalchemy import Column, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

instruments = Table(
    "instruments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("document", Json, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("archived_at", UtcDateTime),
)
