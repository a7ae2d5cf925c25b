"""Queries on the metadata of stored datasets."""

from datetime import datetime

from sqlalchemy import select

from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.datasets.errors import DatasetNotFoundError
from askless.datasets.schemas import DatasetView
from askless.datasets.tables import datasets
from askless.instruments.service import get_instrument
from askless_engines.data.instrument import EMPTY_INSTRUMENT, Instrument

IS_AVAILABLE = datasets.c.stored & datasets.c.erased_at.is_(None)


def get_dataset(tx: Transaction, dataset_id: str) -> DatasetView:
    return _build_view(get_dataset_record(tx, dataset_id))


def list_datasets(tx: Transaction, paging: Paging) -> Page[DatasetView]:
    return fetch_page(tx, select(datasets).where(IS_AVAILABLE), datasets.c.id, paging, _build_view)


def get_dataset_record(tx: Transaction, dataset_id: str) -> AnyRow:
    record = tx.execute(select(datasets).where(IS_AVAILABLE, datasets.c.id == dataset_id)).first()
    if record is None:
        raise DatasetNotFoundError(dataset_id)
    return record


def find_validation_part(tx: Transaction, dataset_id: str) -> DatasetView | None:
    """Return the rows that were held back when a split made this calibration part, if any."""
    origin = tx.execute(select(datasets.c.origin).filter_by(id=dataset_id)).scalar()
    if not origin or origin.get("part") != "calibration":
        return None
    expected_origin = origin | {"part": "validation"}
    query = select(datasets.c.id, datasets.c.origin).where(IS_AVAILABLE)
    ids = [row.id for row in tx.execute(query) if row.origin == expected_origin]
    return get_dataset(tx, ids[0]) if ids else None


def list_descendant_ids(tx: Transaction, dataset_id: str) -> list[str]:
    """Return the ids of the datasets that hold direct or indirect copies of this one's rows."""
    query = select(datasets.c.id, datasets.c.origin).where(datasets.c.erased_at.is_(None))
    ids = [dataset_id]
    for other_id, origin in tx.execute(query.order_by(datasets.c.id)):  # parents sort first
        if not set(origin["parents"]).isdisjoint(ids):
            ids.append(other_id)
    return ids[1:]


def get_instrument_or_empty(tx: Transaction, instrument_id: str | None) -> Instrument:
    """Return the instrument, or `EMPTY_INSTRUMENT` for a plain table."""
    return get_instrument(tx, instrument_id) if instrument_id else EMPTY_INSTRUMENT


def _build_view(record: AnyRow) -> DatasetView:
    return DatasetView(
        **record.account,
        id=record.id,
        name=record.name,
        instrument=record.instrument_id,
        origin=record.origin,
        created_at=record.created_at,
    )


def has_dataset_since(tx: Transaction, start: datetime) -> bool:
    return tx.count_rows(datasets.c.created_at > start) > 0
