from sqlalchemy import Column, ForeignKey, Index, Integer, Table, Text, text

from askless.database.schema import Json, UtcDateTime, metadata

webhooks = Table(
    "webhooks",
    metadata,
    Column("site", ForeignKey("sites.name"), primary_key=True),
    Column("url", Text, nullable=False),
    Column("secret", Text, nullable=False),
    Column("previous_secrets", Json),  # each replaced secret with its expiry, newest first
    Column("last_success_at", UtcDateTime),
    Column("paused_at", UtcDateTime),  # when the receiver sent Retry-After
    Column("paused_until", UtcDateTime),
)

on_call_addresses = Table(
    "on_call_addresses",
    metadata,
    Column("site", ForeignKey("sites.name"), primary_key=True),
    Column("address", Text, primary_key=True),
)

# The outbox. A row is pending while `due_at` is set.
_PENDING = text("due_at IS NOT NULL")
notifications = Table(
    "notifications",
    metadata,
    Column("id", Text, primary_key=True),
    Column("channel", Text, nullable=False, server_default="webhook"),
    Column("site", ForeignKey("sites.name"), nullable=False),
    Column("session_id", ForeignKey("sessions.id", ondelete="CASCADE"), index=True),
    Column("event", Json, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", UtcDateTime),
    Column("delivered_at", UtcDateTime),
    Column("last_error", Text),
    Column("scheduled_at", UtcDateTime, nullable=False),  # when `due_at` was last written
    Index(
        None, "channel", "site", "attempts", "id", sqlite_where=_PENDING, postgresql_where=_PENDING
    ),
)
