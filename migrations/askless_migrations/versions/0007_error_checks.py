"""Record the checks of live error rates, and index the full-form sessions that they read."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "error_checks",
        sa.Column("screener", sa.Text, nullable=False),
        sa.Column("calibration_id", sa.Text, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("next_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sample_version", sa.Text),
        sa.Column("flagged_at", sa.DateTime(timezone=True)),
        sa.Column("exceeded", sa.JSON),
        sa.PrimaryKeyConstraint("screener", "calibration_id", name="pk_error_checks"),
        sa.ForeignKeyConstraint(["screener"], ["screeners.name"], name="fk_error_checks_screener"),
        sa.ForeignKeyConstraint(
            ["calibration_id"], ["calibrations.id"], name="fk_error_checks_calibration_id"
        ),
    )
    is_full_form = sa.column("full_form", sa.Boolean) == sa.true()
    op.create_index(
        "ix_sessions_full_forms",
        "sessions",
        ["screener", "calibration_id", "status", "id"],
        sqlite_where=is_full_form,
        postgresql_where=is_full_form,
    )
