"""Retire screeners, and keep each publication that waits for a calibration with its author."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# The audit log has the author. A later publication or request takes precedence.
_MOVE_PUBLICATION_REQUESTS = """
INSERT INTO pending_publications
    (calibration_id, screener, author_id, author_name, options, outcome)
SELECT calibrations.id, publish_as, COALESCE(audit_log.actor, 'system'),
    COALESCE(keys.name, accounts.name, 'Askless'), '{}',
    CASE WHEN jobs.status = 'ready' THEN 'published'
    WHEN jobs.status NOT IN ('queued', 'running') THEN NULL
    WHEN EXISTS (
        SELECT 1 FROM publications
        WHERE screener = calibrations.publish_as AND published_at > jobs.created_at
    ) OR EXISTS (
        SELECT 1 FROM calibrations AS later
        WHERE later.publish_as = calibrations.publish_as AND later.id > calibrations.id
    ) THEN 'superseded' END
FROM calibrations
JOIN jobs ON jobs.id = calibrations.id
LEFT JOIN audit_log ON resource = calibrations.id AND action = 'calibration.create'
LEFT JOIN keys ON keys.id = audit_log.actor
LEFT JOIN accounts ON accounts.id = audit_log.actor
WHERE publish_as IS NOT NULL
"""


def upgrade() -> None:
    op.add_column("screeners", sa.Column("retired_at", sa.DateTime(timezone=True)))
    op.create_table(
        "pending_publications",
        sa.Column("calibration_id", sa.Text, nullable=False),
        sa.Column("screener", sa.Text, nullable=False),
        sa.Column("author_id", sa.Text, nullable=False),
        sa.Column("author_name", sa.Text, nullable=False),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("detail", sa.Text),
        sa.PrimaryKeyConstraint("calibration_id", name="pk_pending_publications"),
        sa.ForeignKeyConstraint(
            ["calibration_id"], ["jobs.id"], name="fk_pending_publications_calibration_id"
        ),
    )
    op.execute(_MOVE_PUBLICATION_REQUESTS)
    op.drop_column("calibrations", "publish_as")
