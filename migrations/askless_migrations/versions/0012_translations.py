"""Store uploaded translations and phrases, and which translation each session shows."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "translations",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("instrument_id", sa.Text, nullable=False),
        sa.Column("language", sa.Text, nullable=False),
        sa.Column("texts", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("withdrawn_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_translations"),
        sa.ForeignKeyConstraint(
            ["instrument_id"], ["instruments.id"], name="fk_translations_instrument_id"
        ),
    )
    op.create_index("ix_translations_instrument_id", "translations", ["instrument_id"])
    op.create_table(
        "page_phrases",
        sa.Column("language", sa.Text, nullable=False),
        sa.Column("texts", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("language", name="pk_page_phrases"),
    )
    op.add_column("sessions", sa.Column("requested_language", sa.Text))
    op.add_column("sessions", sa.Column("translation_id", sa.Text))
