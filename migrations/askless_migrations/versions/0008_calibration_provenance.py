"""Record whether a calibration's performance was measured here or imported."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    column = sa.Column("provenance", sa.Text(), nullable=False, server_default="measured")
    op.add_column("calibrations", column)
    # Performance without a dataset was imported unchecked. The exception is the built-in PHQ-9,
    # which the first start stored before any other calibration.
    op.execute(
        "UPDATE calibrations SET provenance = 'unverified' WHERE dataset_id IS NULL AND id <> "
        "(SELECT id FROM jobs WHERE kind = 'calibration' ORDER BY created_at, id LIMIT 1)"
    )
