"""The tables of sessions, their alerts and their deteriorations."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)

from askless.database.schema import Json, UtcDateTime, metadata

# The responses live in the session's row, so that an answer is one read and one write.
sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("site", ForeignKey("sites.name"), nullable=False),
    Column("screener", ForeignKey("screeners.name"), nullable=False),
    Column("calibration_id", ForeignKey("calibrations.id"), nullable=False),
    Column("subject", Text),
    Column("subject_system", Text),
    Column("search_key", Text, index=True),
    Column("language", Text, nullable=False),
    Column("requested_language", Text),
    Column("translation_id", Text),
    Column("full_form", Boolean, nullable=False),
    Column("full_form_requested", Boolean, nullable=False, server_default=false()),
    Column("return_url", Text),
    Column("status", Text, nullable=False),
    Column("first_step", Json, nullable=False),
    Column("trail", Json, key="response_history", nullable=False),
    Column("review_reasons", Json, nullable=False),
    Column("reviewed_reasons", Json, nullable=False, server_default="[]"),
    Column("awaiting_review", Boolean, nullable=False),
    Column("reviews", Json, nullable=False),
    Column("voiding", Json),
    Column("replaced_by", Text),
    Column("in_series", Boolean, nullable=False, server_default=false()),
    Column("follows", Text),
    Column("idempotency_digest", Text),
    Column("provenance", Json),
    Column("authored_at", UtcDateTime),
    Column("created_at", UtcDateTime, nullable=False),
    Column("active_at", UtcDateTime, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False),
    Column("open_until", UtcDateTime),
    Column("ended_at", UtcDateTime),
    UniqueConstraint("site", "idempotency_digest"),
    Index(None, "site", "id"),
    Index(None, "screener", "id"),
    Index(None, "subject", "id"),
    Index(None, "follows"),
    Index(None, "awaiting_review", "id"),
    Index(None, "status", "id"),
)
# Monitoring reads a calibration's full forms without scanning its adaptive sessions.
_IS_FULL_FORM = sessions.c.full_form == true()
Index(
    "ix_sessions_full_forms",
    *sessions.c["screener", "calibration_id", "status", "id"],
    sqlite_where=_IS_FULL_FORM,
    postgresql_where=_IS_FULL_FORM,
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("session_id", ForeignKey("sessions.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("item", Text, nullable=False),
    Column("value", Integer, nullable=False),
    Column("raised_at", UtcDateTime, nullable=False),
    Column("withdrawn", Boolean, nullable=False),
    Column("notified_at", UtcDateTime, nullable=False),
    Column("acknowledged_at", UtcDateTime),
    Column("acknowledged_by", Text),
    Column("note", Text),
    Index(None, "acknowledged_at", "id"),
)

deteriorations = Table(
    "deteriorations",
    metadata,
    Column("session_id", ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    Column("seen_at", UtcDateTime),
    Index(None, "seen_at", "session_id"),
)
