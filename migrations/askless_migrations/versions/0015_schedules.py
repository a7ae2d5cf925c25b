"""Add schedules and their assessments."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

TIMESTAMP = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("subject_system", sa.Text),
        sa.Column("search_key", sa.Text, nullable=False),
        sa.Column("screeners", sa.JSON, nullable=False),
        sa.Column("language", sa.Text, nullable=False),
        sa.Column("full_form", sa.Boolean, nullable=False),
        sa.Column("starts_at", TIMESTAMP, nullable=False),
        sa.Column("every_days", sa.Integer, nullable=False),
        sa.Column("assessment_count", sa.Integer, nullable=False),
        sa.Column("window_days", sa.Integer, nullable=False),
        sa.Column("email", sa.Text),
        sa.Column("email_stopped_at", TIMESTAMP),
        sa.Column("stop_code", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("next_number", sa.Integer, nullable=False),
        sa.Column("check_at", TIMESTAMP),
        sa.Column("idempotency_digest", sa.Text),
        sa.Column("created_at", TIMESTAMP, nullable=False),
        sa.Column("ended_at", TIMESTAMP),
        sa.PrimaryKeyConstraint("id", name="pk_schedules"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="fk_schedules_site"),
        sa.UniqueConstraint("stop_code", name="uq_schedules_stop_code"),
        sa.UniqueConstraint(
            "site", "idempotency_digest", name="uq_schedules_site_idempotency_digest"
        ),
    )
    op.create_index("ix_schedules_search_key", "schedules", ["search_key"])
    op.create_index("ix_schedules_check_at", "schedules", ["check_at"])
    op.create_table(
        "assessments",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("schedule_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("due_at", TIMESTAMP, nullable=False),
        sa.Column("closes_at", TIMESTAMP, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("missed_reason", sa.Text),
        sa.Column("session_ids", sa.JSON, nullable=False),
        sa.Column("email_status", sa.Text),
        sa.Column("remind_at", TIMESTAMP),
        sa.Column("task", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_assessments"),
        sa.ForeignKeyConstraint(
            ["schedule_id"], ["schedules.id"], name="fk_assessments_schedule_id", ondelete="CASCADE"
        ),
        sa.UniqueConstraint("schedule_id", "number", name="uq_assessments_schedule_id_number"),
    )
    op.create_index("ix_assessments_task_id", "assessments", ["task", "id"])
