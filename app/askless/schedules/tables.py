"""The tables of schedules and of their assessments."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from askless.database.schema import Json, UtcDateTime, metadata

schedules = Table(
    "schedules",
    metadata,
    Column("id", Text, primary_key=True),
    Column("site", ForeignKey("sites.name"), nullable=False),
    Column("subject", Text, nullable=False),
    Column("subject_system", Text),
    Column("search_key", Text, nullable=False, index=True),
    Column("screeners", Json, nullable=False),
    Column("language", Text, nullable=False),
    Column("full_form", Boolean, nullable=False),
    Column("starts_at", UtcDateTime, nullable=False),
    Column("every_days", Integer, nullable=False),
    Column("assessment_count", Integer, nullable=False),
    Column("window_days", Integer, nullable=False),
    Column("email", Text),
    Column("email_stopped_at", UtcDateTime),
    # Not a digest, because every e-mail repeats it. All that it allows is to stop them.
    Column("stop_code", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("next_number", Integer, nullable=False),
    Column("check_at", UtcDateTime, index=True),  # when a worker next has something to do
    Column("idempotency_digest", Text),
    Column("created_at", UtcDateTime, nullable=False),
    Column("ended_at", UtcDateTime),
    UniqueConstraint("site", "idempotency_digest"),
)

# A row exists once the assessment is due. Its sessions can be erased before it.
assessments = Table(
    "assessments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("schedule_id", ForeignKey("schedules.id", ondelete="CASCADE"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("due_at", UtcDateTime, nullable=False),
    Column("closes_at", UtcDateTime, nullable=False),
    Column("status", Text, nullable=False),
    Column("missed_reason", Text),
    Column("session_ids", Json, nullable=False),
    Column("email_status", Text),
    Column("remind_at", UtcDateTime),
    Column("task", Text),  # what the worklist asks of staff
    UniqueConstraint("schedule_id", "number"),
    Index(None, "task", "id"),
)
