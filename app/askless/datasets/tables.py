from sqlalchemy import Boolean, Column, ForeignKey, Integer, LargeBinary, Table, Text

from askless.database.schema import Json, UtcDateTime, metadata

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("instrument_id", ForeignKey("instruments.id")),
    Column("origin", Json, nullable=False),
    Column("account", Json, nullable=False),
    Column("text_columns", Json, nullable=False),
    Column("stored", Boolean, nullable=False),  # false until its last block is written
    Column("created_at", UtcDateTime, nullable=False),
    Column("erased_at", UtcDateTime),
)

# One record per response would be slow, and one blob would hold the write lock too long.
dataset_blocks = Table(
    "dataset_blocks",
    metadata,
    Column("dataset_id", ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("rows", Integer, nullable=False),
    Column("answers", LargeBinary, nullable=False),  # row-major, one signed byte per item
    Column("columns", Json, nullable=False),
    Column("respondents", Json),
    Column("adaptive", Json),
    Column("sources", Json),
)
