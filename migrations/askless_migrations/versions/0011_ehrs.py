"""Add registered EHRs, the keys that sign requests to them, and what was written to them."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "ehrs",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("base_url", sa.Text, nullable=False),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("client_id", sa.Text, nullable=False),
        sa.Column("backend_client_id", sa.Text),
        sa.Column("algorithm", sa.Text, nullable=False),
        sa.Column("frame_origins", sa.JSON, nullable=False),
        sa.Column("write_back", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_ehrs"),
        sa.UniqueConstraint("base_url", name="uq_ehrs_base_url"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="fk_ehrs_site"),
    )
    op.create_table(
        "signing_keys",
        sa.Column("algorithm", sa.Text, nullable=False),
        sa.Column("public_jwk", sa.JSON, nullable=False),
        sa.Column("private_pem", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("algorithm", name="pk_signing_keys"),
    )
    op.create_table(
        "ehr_records",
        sa.Column("session_id", sa.Text, nullable=False),
        sa.Column("resources", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("session_id", name="pk_ehr_records"),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name="fk_ehr_records_session_id", ondelete="CASCADE"
        ),
    )
