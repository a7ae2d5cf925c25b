"""The worker's job for a queued calibration: fit it, store it, and publish it if requested."""

from askless.calibrations.service import get_queued_calibration, store_calibration_result
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.datasets.storage import load_responses
from askless.instruments.service import get_instrument
from askless.jobs.service import SaveResult
from askless.screeners.publishing import complete_pending_publication
from askless_engines.calibration.pipeline import calibrate
from askless_engines.calibration.published import calibrate_instrument
from askless_engines.core.progress import Progress


def run_calibration_job(database: Database, calibration_id: str, progress: Progress) -> SaveResult:
    """Fit the calibration outside any transaction, and return the write that stores it."""
    with database.begin_read() as tx:
        queued = get_queued_calibration(tx, calibration_id)
        instrument = get_instrument(tx, queued.instrument_id)
        responses = load_responses(tx, queued.dataset_id) if queued.dataset_id else None
    if responses is None:
        calibration = calibrate_instrument(instrument, queued.request)
    else:
        calibration = calibrate(responses, queued.request, progress)
    document = calibration.model_dump(mode="json")

    def save_result(tx: Transaction) -> None:
        store_calibration_result(tx, calibration_id, document)
        complete_pending_publication(tx, calibration_id, calibration)

    return save_result
