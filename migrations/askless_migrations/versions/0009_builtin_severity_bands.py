"""Give the built-in PHQ-9 and GAD-7 their severity bands, in every stored copy.

Bands change no session's items or result, so each screener keeps its calibration.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_LABELS = {
    "phq9": ("Minimal", "Mild", "Moderate", "Moderately severe", "Severe"),
    "gad7": ("Minimal", "Mild", "Moderate", "Severe"),
}
_RELIABLE_CHANGES = {"phq9": 6, "gad7": 4}
_BAND_WIDTH = 5

_instruments = sa.table("instruments", sa.column("id"), sa.column("document", sa.JSON()))
_calibrations = sa.table(
    "calibrations", sa.column("id"), sa.column("instrument_id"), sa.column("document", sa.JSON())
)


def upgrade() -> None:
    # The first start stored both instruments, so no other instrument can have their ids.
    for instrument_id, labels in _LABELS.items():
        bands = [{"min": index * _BAND_WIDTH, "label": label} for index, label in enumerate(labels)]
        score = {"id": "total", "reliable_change": _RELIABLE_CHANGES[instrument_id], "bands": bands}
        _add_scores(instrument_id, {"scores": [score]})


def _add_scores(instrument_id: str, fields: dict[str, object]) -> None:
    connection = op.get_bind()
    for row in connection.execute(_instruments.select().filter_by(id=instrument_id)).all():
        update = _instruments.update().filter_by(id=row.id)
        connection.execute(update.values(document=row.document | fields))
    query = _calibrations.select().filter_by(instrument_id=instrument_id)
    for row in connection.execute(query).all():
        if row.document:
            document = row.document | {"instrument": row.document["instrument"] | fields}
            connection.execute(
                _calibrations.update().filter_by(id=row.id).values(document=document)
            )
