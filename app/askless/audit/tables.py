from sqlalchemy import Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

# No foreign keys: an entry must remain after its resource is deleted.
audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", UtcDateTime, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("resource", Text),
    Column("details", Json),
    Index(None, "actor", "id"),
    Index(None, "resource", "id"),
)

# Exports that sent the same batch share its row, so repeating one takes almost no space.
export_batches = Table(
    "export_batches",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("first_id", Text, nullable=False),
    Column("last_id", Text, nullable=False),
    Column("session_count", Integer, nullable=False),
    Column("session_ids", LargeBinary, nullable=False),  # one to a line, compressed with zlib
    Index(None, "last_id", "first_id"),
)

export_contents = Table(
    "export_contents",
    metadata,
    Column("entry_id", ForeignKey("audit_log.id"), primary_key=True),
    Column("batch_digest", ForeignKey("export_batches.digest"), primary_key=True, index=True),
)
