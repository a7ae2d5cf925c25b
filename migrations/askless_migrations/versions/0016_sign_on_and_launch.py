"""Add single sign-on and EHR launch: external accounts, the provider, flows and launches."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for name in ("issuer", "sub", "ehr_url"):
        op.add_column("accounts", sa.Column(name, sa.Text))
    op.create_index("ix_accounts_sub", "accounts", ["sub"])
    op.create_table(
        "identity_providers",
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("client_id", sa.Text, nullable=False),
        sa.Column("client_secret", sa.Text),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("rules", sa.JSON, nullable=False),
        sa.Column("allow_passwords", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("issuer", name="pk_identity_providers"),
    )
    op.create_table(
        "recoveries",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_recoveries"),
    )
    op.create_table(
        "code_flows",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("nonce", sa.Text, nullable=False),
        sa.Column("code_verifier", sa.Text, nullable=False),
        sa.Column("next_path", sa.Text),
        sa.Column("min_auth_time", sa.DateTime(timezone=True)),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_code_flows"),
    )
    op.create_index("ix_code_flows_expires_at", "code_flows", ["expires_at"])
    op.create_table(
        "launches",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("account_id", sa.Text, nullable=False),
        sa.Column("encrypted_context", sa.Text, nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_launches"),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name="fk_launches_account_id"),
    )
    op.create_index("ix_launches_expires_at", "launches", ["expires_at"])
