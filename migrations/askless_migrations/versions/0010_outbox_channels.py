"""Give each notification a channel, and each site on-call e-mail addresses."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

IS_PENDING = sa.text("due_at IS NOT NULL")


def upgrade() -> None:
    op.add_column(
        "notifications", sa.Column("channel", sa.Text, nullable=False, server_default="webhook")
    )
    op.drop_index("ix_notifications_site_attempts_id", "notifications")
    op.create_index(
        "ix_notifications_channel_site_attempts_id",
        "notifications",
        ["channel", "site", "attempts", "id"],
        sqlite_where=IS_PENDING,
        postgresql_where=IS_PENDING,
    )
    op.create_table(
        "on_call_addresses",
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("site", "address", name="pk_on_call_addresses"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="fk_on_call_addresses_site"),
    )
