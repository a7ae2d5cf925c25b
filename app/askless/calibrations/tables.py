from sqlalchemy import Column, ForeignKey, Table, Text

from askless.database.schema import Json, metadata

calibrations = Table(
    "calibrations",
    metadata,
    Column("id", ForeignKey("jobs.id"), primary_key=True),
    Column("name", Text),
    Column("instrument_id", ForeignKey("instruments.id"), nullable=False),
    Column("dataset_id", ForeignKey("datasets.id")),
    Column("request", Json, nullable=False),
    Column("document", Json),  # the `Calibration`, once it is ready
    Column("provenance", Text, nullable=False, server_default="measured"),  # of its performance
)
