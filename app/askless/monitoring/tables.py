from sqlalchemy import Column, ForeignKey, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

# The latest check of each calibration's live error rates. A flagged one is not checked again.
error_checks = Table(
    "error_checks",
    metadata,
    Column("screener", ForeignKey("screeners.name"), primary_key=True),
    Column("calibration_id", ForeignKey("calibrations.id"), primary_key=True),
    Column("started_at", UtcDateTime, nullable=False),
    Column("next_at", UtcDateTime, nullable=False),
    Column("sample_version", Text),  # identifies the sessions of the last check that finished
    Column("flagged_at", UtcDateTime),
    Column("exceeded", Json),  # a list of `ExceededBound`
)
