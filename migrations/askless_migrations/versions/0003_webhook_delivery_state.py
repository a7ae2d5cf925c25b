"""Add secret rotation, Retry-After pauses, the last success, and events without a session."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

TIMESTAMP = sa.DateTime(timezone=True)
IS_PENDING = sa.text("due_at IS NOT NULL")


def upgrade() -> None:
    op.add_column("webhooks", sa.Column("previous_secrets", sa.JSON()))
    for name in ("last_success_at", "paused_at", "paused_until"):
        op.add_column("webhooks", sa.Column(name, TIMESTAMP))
    op.execute(
        "UPDATE webhooks SET last_success_at = "
        "(SELECT max(delivered_at) FROM notifications WHERE notifications.site = webhooks.site)"
    )

    op.add_column("notifications", sa.Column("scheduled_at", TIMESTAMP))
    op.execute(
        "UPDATE notifications SET scheduled_at = coalesce(delivered_at, due_at, CURRENT_TIMESTAMP)"
    )
    op.drop_index("ix_notifications_due_at", "notifications")
    # Batch mode is safe here, because no table has a foreign key to `notifications`.
    with op.batch_alter_table("notifications") as table:
        table.alter_column("session_id", nullable=True)
        table.alter_column("scheduled_at", nullable=False)
    op.create_index(
        "ix_notifications_site_attempts_id",
        "notifications",
        ["site", "attempts", "id"],
        sqlite_where=IS_PENDING,
        postgresql_where=IS_PENDING,
    )
