"""Datasets from uploaded files. This runs outside the serving process."""

from askless.core.caller import Caller
from askless.database.database import Database
from askless.datasets.deletion import apply_concurrent_erasures
from askless.datasets.overlap import compute_fingerprint
from askless.datasets.reading.summary import Account
from askless.datasets.schemas import DatasetView, Origin, Upload
from askless.datasets.service import get_instrument_or_empty
from askless.datasets.session_links import find_erased_sessions
from askless.datasets.storage import store_dataset
from askless.instruments.service import reject_archived_instrument
from askless_engines.data.responses import Responses


def preview_upload(database: Database, caller: Caller, upload: Upload) -> Account:
    return _read_upload(database, caller, upload)[1]


def store_upload(
    database: Database, caller: Caller, upload: Upload, name: str | None
) -> DatasetView:
    responses, summary = _read_upload(database, caller, upload)
    fingerprint = compute_fingerprint(responses.answers) if summary.items else None
    origin = Origin(kind="upload", fingerprint=fingerprint)
    dataset = store_dataset(database, caller, name or upload.file.name, origin, responses, summary)
    return apply_concurrent_erasures(database, caller, dataset)


def _read_upload(database: Database, caller: Caller, upload: Upload) -> tuple[Responses, Account]:
    from askless.datasets.reading.reader import read_responses

    def find_erased(session_ids: list[str]) -> set[str]:
        with database.begin_read(caller) as tx:
            return find_erased_sessions(tx, session_ids)

    with database.begin_read(caller) as tx:
        instrument = get_instrument_or_empty(tx, upload.instrument)
        reject_archived_instrument(tx, instrument.id)
    path, filename = upload.file
    return read_responses(path, filename, instrument, upload.mapping, find_erased)
