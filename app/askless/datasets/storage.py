"""Storage of a dataset's rows as blocks."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.core.caller import Caller
from askless.core.clock import generate_id, get_current_time
from askless.database.database import Database
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.datasets.reading.summary import Account
from askless.datasets.schemas import DatasetView, Origin
from askless.datasets.service import get_dataset, get_dataset_record, get_instrument_or_empty
from askless.datasets.tables import dataset_blocks, datasets
from askless.instruments.service import reject_archived_instrument
from askless_engines.data.responses import Column, Responses

BLOCK_BYTES = 125_000
UPLOAD_PREFIX = "askless-upload-"


def store_dataset(
    database: Database,
    caller: Caller,
    name: str,
    origin: Origin,
    responses: Responses,
    summary: Account,
) -> DatasetView:
    """Store one block per transaction, so that other writes interleave, then publish them all."""
    dataset_id = generate_id()
    with database.begin_write(caller) as tx:
        reject_archived_instrument(tx, responses.instrument.id)
        tx.insert(
            datasets,
            id=dataset_id,
            name=name,
            instrument_id=responses.instrument.id or None,
            origin=origin.model_dump(mode="json"),
            account=summary.model_dump(mode="json"),
            text_columns=[key for key, cells in responses.columns.items() if cells.dtype == object],
            stored=False,
            created_at=get_current_time(),
        )
    block_size = _compute_block_size(responses)
    for position, start in enumerate(range(0, len(responses), block_size)):
        block = encode_block(responses.take(slice(start, start + block_size)))
        with database.begin_write(caller) as tx:
            tx.insert(dataset_blocks, dataset_id=dataset_id, position=position, **block)
    with database.begin_write(caller) as tx:
        for parent in origin.parents:  # it may have been erased meanwhile
            get_dataset_record(tx, parent)
        tx.execute(datasets.update().where(datasets.c.id == dataset_id).values(stored=True))
        record_audit_entry(tx, "dataset.create", dataset_id)
        return get_dataset(tx, dataset_id)


def load_responses(tx: Transaction, dataset_id: str) -> Responses:
    dataset = get_dataset_record(tx, dataset_id)
    query = select(dataset_blocks).filter_by(dataset_id=dataset_id).order_by("position")
    return decode_blocks(tx, dataset, tx.execute(query).all())


def encode_block(responses: Responses) -> dict[str, Any]:
    def to_list(column: Column | None) -> list[Any] | None:
        return None if column is None else list(column.tolist())  # NaN is stored as null

    return {
        "rows": len(responses),
        "answers": responses.answers.tobytes(),
        "columns": {name: to_list(column) for name, column in responses.columns.items()},
        "respondents": to_list(responses.respondents),
        "adaptive": to_list(responses.adaptive),
        "sources": to_list(responses.sources),
    }


def decode_blocks(tx: Transaction, dataset: AnyRow, blocks: Sequence[AnyRow]) -> Responses:
    def concatenate_blocks(parts: list[list[Any] | None], dtype: type) -> Any:
        present = [part for part in parts if part is not None]
        return np.array([*chain.from_iterable(present)], dtype=dtype) if present else None

    instrument = get_instrument_or_empty(tx, dataset.instrument_id)
    answers = np.frombuffer(bytearray().join(block.answers for block in blocks), dtype=np.int8)
    return Responses(
        instrument,
        answers.reshape(sum(block.rows for block in blocks), len(instrument.items)),
        columns={
            name: concatenate_blocks(
                [block.columns[name] for block in blocks],
                object if name in dataset.text_columns else float,
            )
            for name in (blocks[0].columns if blocks else ())
        },
        respondents=concatenate_blocks([block.respondents for block in blocks], object),
        adaptive=concatenate_blocks([block.adaptive for block in blocks], bool),
        sources=concatenate_blocks([block.sources for block in blocks], object),
        is_inspected=dataset.account.get("duplicate_rows") is not None,
        skip_logic_message=dataset.account.get("skip_logic"),
    )


def delete_incomplete_uploads(database: Database) -> None:
    """Delete the partial datasets and temporary files of uploads whose process was killed."""
    cutoff = get_current_time() - timedelta(hours=1)
    with database.begin_write() as tx:
        tx.execute(datasets.delete().where(~datasets.c.stored, datasets.c.created_at < cutoff))
    for directory in Path(gettempdir()).glob(f"{UPLOAD_PREFIX}*"):
        with suppress(FileNotFoundError):  # its upload has just ended
            if directory.stat().st_mtime < cutoff.timestamp():
                shutil.rmtree(directory, ignore_errors=True)


def _compute_block_size(responses: Responses) -> int:
    id_column_count = sum(
        column is not None for column in (responses.respondents, responses.sources)
    )
    row_bytes = responses.answers.shape[1] + 10 * len(responses.columns) + 40 * id_column_count
    return max(BLOCK_BYTES // max(row_bytes, 1), 1)
