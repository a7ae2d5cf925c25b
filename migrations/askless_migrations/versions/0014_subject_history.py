"""Add the search key of each session's subject, and the worklist's deteriorations."""

import re
import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

BATCH_SIZE = 5_000
SESSIONS = sa.table("sessions", sa.column("subject"), sa.column("search_key"))


def upgrade() -> None:
    op.add_column("sessions", sa.Column("search_key", sa.Text))
    _fill_search_keys()
    op.create_index("ix_sessions_search_key", "sessions", ["search_key"])
    op.create_table(
        "deteriorations",
        sa.Column("session_id", sa.Text, nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("session_id", name="pk_deteriorations"),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name="fk_deteriorations_session_id", ondelete="CASCADE"
        ),
    )
    op.create_index(
        "ix_deteriorations_seen_at_session_id", "deteriorations", ["seen_at", "session_id"]
    )


def _fill_search_keys() -> None:
    connection, subject = op.get_bind(), SESSIONS.c.subject
    query = sa.select(subject).distinct().order_by(subject).limit(BATCH_SIZE)
    update = SESSIONS.update().where(subject == sa.bindparam("reference"))
    last_subject = ""
    while batch := connection.execute(query.where(subject > last_subject)).scalars().all():
        connection.execute(
            update.values(search_key=sa.bindparam("key")),
            [{"reference": each, "key": _compute_search_key(each)} for each in batch],
        )
        last_subject = batch[-1]


def _compute_search_key(subject: str) -> str:
    """Return the key as this revision defines it. A migration imports nothing that can change."""
    characters = unicodedata.normalize("NFKD", subject).casefold()
    return re.sub(r"(?<!\d)0+(?=\d)", "", "".join(filter(str.isalnum, characters)))
