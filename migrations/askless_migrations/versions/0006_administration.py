"""Add names, archiving, key usage, and the details and exported sessions of audit entries."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("sites", sa.Column("title", sa.Text))
    op.add_column("calibrations", sa.Column("name", sa.Text))
    op.add_column("instruments", sa.Column("archived_at", sa.DateTime(timezone=True)))
    op.add_column("keys", sa.Column("prefix", sa.Text))
    op.add_column("keys", sa.Column("last_used_at", sa.DateTime(timezone=True)))
    op.add_column("audit_log", sa.Column("details", sa.JSON))

    op.create_table(
        "export_batches",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("first_id", sa.Text, nullable=False),
        sa.Column("last_id", sa.Text, nullable=False),
        sa.Column("session_count", sa.Integer, nullable=False),
        sa.Column("session_ids", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_export_batches"),
    )
    op.create_index("ix_export_batches_last_id_first_id", "export_batches", ["last_id", "first_id"])
    op.create_table(
        "export_contents",
        sa.Column("entry_id", sa.Text, nullable=False),
        sa.Column("batch_digest", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("entry_id", "batch_digest", name="pk_export_contents"),
        sa.ForeignKeyConstraint(["entry_id"], ["audit_log.id"], name="fk_export_contents_entry_id"),
        sa.ForeignKeyConstraint(
            ["batch_digest"], ["export_batches.digest"], name="fk_export_contents_batch_digest"
        ),
    )
    op.create_index("ix_export_contents_batch_digest", "export_contents", ["batch_digest"])
    _make_append_only("export_batches")
    _make_append_only("export_contents")


def _make_append_only(table: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END"
            )
    else:
        op.execute(
            f"CREATE TRIGGER {table}_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "EXECUTE FUNCTION refuse_audit_change()"
        )
