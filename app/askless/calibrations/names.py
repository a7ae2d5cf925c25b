"""The optional names of calibrations."""

from sqlalchemy import select

from askless.audit.service import list_changes, record_audit_entry
from askless.calibrations.errors import CalibrationNotFoundError
from askless.calibrations.tables import calibrations
from askless.database.names import reject_used_name
from askless.database.transaction import Transaction
from askless.jobs.service import join_job_status

_STATUSES = join_job_status(select(calibrations.c.id)).subquery()
# A failed or cancelled calibration frees its name, so that a second attempt can have it.
_HOLDS_NAME = calibrations.c.id.in_(
    select(_STATUSES.c.id).where(_STATUSES.c.status.not_in(("failed", "cancelled")))
)


def reject_used_calibration_name(tx: Transaction, name: str | None, own_id: str = "") -> None:
    """Raise `NameConflictError` if a calibration other than `own_id` has `name`."""
    if name:
        is_other = calibrations.c.id != own_id
        reject_used_name(tx, "calibration", calibrations.c.name, name, is_other, _HOLDS_NAME)


def rename_calibration(tx: Transaction, calibration_id: str, name: str | None) -> None:
    """Set a calibration's name, or remove it if `name` is None."""
    row = tx.execute(select(calibrations.c.name).filter_by(id=calibration_id)).first()
    if row is None:
        raise CalibrationNotFoundError(calibration_id)
    if changes := list_changes(row._asdict(), {"name": name}):
        reject_used_calibration_name(tx, name, calibration_id)
        tx.execute(calibrations.update().filter_by(id=calibration_id).values(name=name))
        record_audit_entry(tx, "calibration.rename", calibration_id, **changes)
