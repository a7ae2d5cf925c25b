"""The change that an installation is offered if its `gad7` predates `finish_positives`.

An upgrade never repoints a screener, so an administrator publishes the change.
"""

from askless.calibrations.loaded import get_loaded_calibration
from askless.calibrations.schemas import CalibrationView, NewCalibration
from askless.calibrations.service import create_calibration
from askless.database.transaction import Transaction
from askless.screeners.service import get_screener_row

UPGRADED_SCREENER = "gad7"


def is_upgrade_offered(tx: Transaction, name: str) -> bool:
    """Return whether `name` is the built-in GAD-7 screener, and stops early for a positive."""
    if name != UPGRADED_SCREENER or (row := get_screener_row(tx, name)).retired_at:
        return False
    calibration = get_loaded_calibration(tx, row.calibration_id).calibration
    request = calibration.request
    is_builtin = (calibration.instrument.id, request.engine) == (UPGRADED_SCREENER, "fixed")
    return is_builtin and not request.stopping.finish_positives


def create_upgraded_calibration(tx: Transaction, name: str) -> CalibrationView:
    """Store the calibration of the `fixed` screener `name` again, with `finish_positives`."""
    live = get_loaded_calibration(tx, get_screener_row(tx, name).calibration_id).calibration
    fields = live.request.model_dump(mode="json")
    fields["stopping"]["finish_positives"] = True
    return create_calibration(tx, NewCalibration(**fields, instrument=live.instrument.id))
