"""The worker task that runs a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from joblib import parallel_config
from sqlalchemy import select

from askless.calibrations.service import load_calibration
from askless.database.database import Database
from askless.datasets.storage import load_responses
from askless.jobs.service import SaveResult
from askless.studies.errors import ClusterUnavailableError
from askless.studies.tables import studies
from askless_engines.core.progress import Progress
from askless_engines.studies.catalog import run_study


def run_study_job(database: Database, study_id: str, progress: Progress) -> SaveResult:
    """Load the study's inputs and run it. Return the function that stores its report."""
    is_this_study = studies.c.id == study_id
    inputs: dict[str, Any] = {}
    with database.begin_read() as tx:
        row = tx.execute(select(studies).where(is_this_study)).one()
        responses = load_responses(tx, row.dataset_id)
        if row.calibration_id:
            inputs["calibration"] = load_calibration(tx, row.calibration_id)
        if row.validation_dataset_id:
            inputs["validation"] = load_responses(tx, row.validation_dataset_id)
    with _connect_to_cluster(database.settings.dask_scheduler):
        report = run_study(responses, row.options, progress, **inputs).model_dump(mode="json")
    return lambda tx: tx.execute(studies.update().where(is_this_study).values(report=report))


@contextmanager
def _connect_to_cluster(scheduler: str | None) -> Iterator[None]:
    """Send joblib tasks to the Dask cluster at `scheduler`, or run them locally if it is None."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(scheduler)  # type: ignore[no-untyped-call]
    except (ImportError, OSError) as error:
        detail = "Check ASKLESS_DASK_SCHEDULER, and that `askless[dask]` is installed."
        raise ClusterUnavailableError(f"The Dask cluster cannot be reached. {detail}") from error
    with client, parallel_config(backend="dask"):
        yield
