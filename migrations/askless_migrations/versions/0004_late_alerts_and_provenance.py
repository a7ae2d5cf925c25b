"""Retire tokens in place of deleting them, and keep each session's provenance and reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for column in (
        sa.Column("subject_system", sa.Text),
        sa.Column("reviewed_reasons", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("replaced_by", sa.Text),
        sa.Column("in_series", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("provenance", sa.JSON),
        sa.Column("authored_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("sessions", column)
    op.execute(
        "UPDATE sessions SET reviewed_reasons = review_reasons "
        "WHERE NOT awaiting_review AND CAST(review_reasons AS TEXT) <> '[]'"
    )
    op.execute(
        "UPDATE sessions SET in_series = TRUE WHERE follows IS NOT NULL "
        "OR id IN (SELECT follows FROM sessions WHERE follows IS NOT NULL)"
    )

    op.add_column("tokens", sa.Column("csrf_digest", sa.Text))
    op.add_column("tokens", sa.Column("retired_at", sa.DateTime(timezone=True)))
    op.create_index("ix_tokens_csrf_digest", "tokens", ["csrf_digest"])

    op.create_table(
        "form_results",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("sign_in_digest", sa.Text, nullable=False),
        sa.Column("encrypted_result", sa.Text),
        sa.PrimaryKeyConstraint("digest", name="pk_form_results"),
        sa.ForeignKeyConstraint(
            ["sign_in_digest"],
            ["sign_ins.digest"],
            name="fk_form_results_sign_in_digest",
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_form_results_sign_in_digest", "form_results", ["sign_in_digest"])
