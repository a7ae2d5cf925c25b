from sqlalchemy import Boolean, Column, ForeignKey, Table, Text

from askless.database.schema import UtcDateTime, metadata

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("prefix", Text),  # NULL for a key of release 0.1.0, until it is used
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("site", ForeignKey("sites.name"), nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("expires_at", UtcDateTime),
    Column("revoked_at", UtcDateTime),
    Column("last_used_at", UtcDateTime),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("session_id", ForeignKey("sessions.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("csrf_digest", Text, index=True),  # identifies a page whose cookie is gone
    Column("tablet", Boolean, nullable=False),
    Column("retired_at", UtcDateTime),
    Column("created_at", UtcDateTime, nullable=False),
)
