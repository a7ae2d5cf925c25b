from sqlalchemy import Column, ForeignKey, Index, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

# A row's texts never change: sessions refer to it, and each process caches it.
translations = Table(
    "translations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("instrument_id", ForeignKey("instruments.id"), nullable=False),
    Column("language", Text, nullable=False),
    Column("texts", Json, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("withdrawn_at", UtcDateTime),
    Index(None, "instrument_id"),
)
