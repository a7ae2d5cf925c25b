from sqlalchemy import Column, ForeignKey, Table

from askless.database.schema import Json, metadata

studies = Table(
    "studies",
    metadata,
    Column("id", ForeignKey("jobs.id"), primary_key=True),
    Column("dataset_id", ForeignKey("datasets.id"), nullable=False),
    Column("validation_dataset_id", ForeignKey("datasets.id")),
    Column("calibration_id", ForeignKey("calibrations.id")),
    Column("options", Json, nullable=False),
    Column("report", Json),
)
