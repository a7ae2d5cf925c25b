"""Add a site's time zone and return origins, and the options of a session's link."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("sites", sa.Column("time_zone", sa.Text, nullable=False, server_default="UTC"))
    op.add_column(
        "sites", sa.Column("return_origins", sa.JSON, nullable=False, server_default="[]")
    )
    op.add_column(
        "sessions",
        sa.Column("full_form_requested", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("sessions", sa.Column("return_url", sa.Text))
    op.add_column("sessions", sa.Column("open_until", sa.DateTime(timezone=True)))
