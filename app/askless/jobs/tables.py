from sqlalchemy import Column, Float, Index, Integer, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

# A job shares its id with the calibration or study that it computes.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("progress", Float, nullable=False),
    Column("error", Json),
    Column("attempts", Integer, nullable=False),
    Column("lease", Text),
    Column("lease_ends_at", UtcDateTime),
    Column("created_at", UtcDateTime, nullable=False),
    Column("finished_at", UtcDateTime),
    Index(None, "status", "id"),
)
