from sqlalchemy import Column, Float, ForeignKey, Index, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

screeners = Table(
    "screeners",
    metadata,
    Column("name", Text, primary_key=True),
    Column("calibration_id", ForeignKey("calibrations.id"), nullable=False),
    Column("full_form_share", Float, nullable=False),
    Column("published_at", UtcDateTime, nullable=False),
    Column("retired_at", UtcDateTime),
)

publications = Table(
    "publications",
    metadata,
    Column("id", Text, primary_key=True),
    Column("screener", ForeignKey("screeners.name"), nullable=False),
    Column("calibration_id", ForeignKey("calibrations.id"), nullable=False),
    Column("published_by", Text, nullable=False),
    Column("published_at", UtcDateTime, nullable=False),
    Index(None, "screener", "id"),
)

pending_publications = Table(
    "pending_publications",
    metadata,
    Column("calibration_id", ForeignKey("jobs.id"), primary_key=True),
    Column("screener", Text, nullable=False),  # it may not exist yet
    Column("author_id", Text, nullable=False),
    Column("author_name", Text, nullable=False),
    Column("options", Json, nullable=False),  # a `PublicationOptions`
    Column("outcome", Text),  # NULL while it waits, or if the job failed or was cancelled
    Column("detail", Text),
)
