"""Deletion of datasets and of their rows, with one transaction per block."""

from collections.abc import Callable, Sequence

import numpy as np
from sqlalchemy import ColumnElement, func, select

from askless.audit.service import record_audit_entries, record_audit_entry
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.database.database import Database
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.datasets.reading.summary import summarize_responses
from askless.datasets.schemas import DatasetView
from askless.datasets.service import IS_AVAILABLE, get_dataset
from askless.datasets.session_links import HOLDS_SESSIONS, find_erased_sessions, get_session_ids
from askless.datasets.storage import decode_blocks, encode_block, load_responses
from askless.datasets.tables import dataset_blocks, datasets
from askless.tabular.text import normalize_respondent
from askless_engines.data.responses import DUPLICATE_PREFIX

# Returns, for each row of a block, whether to delete it.
RowSelector = Callable[[Transaction, AnyRow], list[bool]]

_HAS_RESPONDENTS = dataset_blocks.c.respondents.is_not(None)


def delete_erased_session_rows(database: Database, caller: Caller) -> int:
    """Delete the rows of erased sessions from every dataset, and return their count."""
    return _delete_rows(database, caller, HOLDS_SESSIONS, _select_erased_sessions)


def delete_respondent_rows(database: Database, caller: Caller, respondent: str) -> int:
    """Delete a respondent's rows under any spelling of the id, and return their count."""
    key = normalize_respondent(respondent)

    def select_respondent(_tx: Transaction, block: AnyRow) -> list[bool]:
        return [bool(name) and normalize_respondent(name) == key for name in block.respondents]

    return _delete_rows(database, caller, _HAS_RESPONDENTS, select_respondent)


def apply_concurrent_erasures(
    database: Database, caller: Caller, dataset: DatasetView
) -> DatasetView:
    """Delete from a new dataset the rows that were erased while it was being stored."""
    in_dataset = datasets.c.id == dataset.id
    _delete_rows(database, caller, in_dataset & HOLDS_SESSIONS, _select_erased_sessions)
    with database.begin_read() as tx:
        erased = _find_erased_respondents(tx, dataset)
    if erased:
        _delete_rows(
            database,
            caller,
            in_dataset & _HAS_RESPONDENTS,
            lambda _tx, block: [name in erased for name in block.respondents],
        )
    with database.begin_read() as tx:
        return get_dataset(tx, dataset.id)


def mark_datasets_erased(tx: Transaction, dataset_ids: Sequence[str]) -> list[str]:
    """Clear the datasets' metadata, and return the ids that no other erasure had marked."""
    tx.acquire_advisory_lock("erasing datasets")
    cleared = {"name": "", "account": {}, "text_columns": [], "erased_at": get_current_time()}
    update = datasets.update().where(datasets.c.id.in_(dataset_ids), datasets.c.erased_at.is_(None))
    marked_ids = sorted(tx.execute(update.values(cleared).returning(datasets.c.id)).scalars())
    record_audit_entries(tx, "dataset.erase", marked_ids)
    return marked_ids


def mark_orphans_erased(database: Database, caller: Caller) -> list[str]:
    """Mark the copies that were stored before the erasure of their parent committed."""
    with database.begin_write(caller) as tx:
        records = tx.execute(select(*datasets.c["id", "origin", "erased_at"])).all()
        erased_ids = {record.id for record in records if record.erased_at}
        child_ids = {r.id for r in records if not erased_ids.isdisjoint(r.origin["parents"])}
        marked_ids = mark_datasets_erased(tx, list(child_ids - erased_ids))
    return marked_ids + mark_orphans_erased(database, caller) if marked_ids else []


def delete_erased_blocks(database: Database) -> int:
    """Delete the blocks of datasets that are marked as erased, and return their row count."""
    query = select(*dataset_blocks.c["dataset_id", "position", "rows"]).join(datasets)
    with database.begin_read() as tx:
        blocks = tx.execute(query.where(datasets.c.erased_at.is_not(None))).all()
    for dataset_id, position, _ in blocks:
        with database.begin_write() as tx:
            tx.execute(dataset_blocks.delete().filter_by(dataset_id=dataset_id, position=position))
    return sum(block.rows for block in blocks)


def _select_erased_sessions(tx: Transaction, block: AnyRow) -> list[bool]:
    session_ids = get_session_ids(block)
    erased_ids = find_erased_sessions(tx, session_ids)
    return [session_id in erased_ids for session_id in session_ids]


def _find_erased_respondents(tx: Transaction, dataset: DatasetView) -> set[str]:
    """Return the respondents that a copy has and its parents no longer have."""
    if not dataset.origin.parents:
        return set()
    copied = _load_respondents(tx, [dataset.id], include_sessions=False)
    # Duplicate detection on the copy gives its rows respondents that no parent ever had.
    named = {respondent for respondent in copied if not respondent.startswith(DUPLICATE_PREFIX)}
    return named - _load_respondents(tx, dataset.origin.parents, include_sessions=True)


def _load_respondents(
    tx: Transaction, dataset_ids: Sequence[str], *, include_sessions: bool
) -> set[str]:
    query = select(*dataset_blocks.c["respondents", "sources"])
    blocks = tx.execute(query.where(dataset_blocks.c.dataset_id.in_(dataset_ids)))
    return {
        respondent
        for respondents, sources in blocks
        for index, respondent in enumerate(respondents or ())
        if respondent and (include_sessions or not (sources and sources[index]))
    }


def _delete_rows(
    database: Database, caller: Caller, block_filter: ColumnElement[bool], select_rows: RowSelector
) -> int:
    """Delete the selected rows, repeating the scan to reach copies that were stored meanwhile."""
    query = select(dataset_blocks).join(datasets).where(IS_AVAILABLE, block_filter)
    with database.begin_read() as tx:
        blocks = tx.execute(query.execution_options(yield_per=1))
        keys = [(b.dataset_id, b.position) for b in blocks if any(select_rows(tx, b))]
    if not keys:
        return 0
    deleted_count = 0
    for dataset_id, position in keys:
        with database.begin_write(caller) as tx:
            deleted_count += _rewrite_block(tx, dataset_id, position, select_rows)
    for dataset_id in {dataset_id for dataset_id, _ in keys}:
        _update_summary(database, caller, dataset_id)
    return deleted_count + _delete_rows(database, caller, block_filter, select_rows)


def _rewrite_block(
    tx: Transaction, dataset_id: str, position: int, select_rows: RowSelector
) -> int:
    if (dataset := _lock_dataset(tx, dataset_id)) is None:
        return 0
    key = {"dataset_id": dataset_id, "position": position}
    block = tx.execute(select(dataset_blocks).filter_by(**key)).one()
    selected = np.array(select_rows(tx, block), dtype=bool)
    remaining = decode_blocks(tx, dataset, [block]).take(~selected)
    tx.execute(dataset_blocks.update().filter_by(**key).values(encode_block(remaining)))
    return int(selected.sum())


def _update_summary(database: Database, caller: Caller, dataset_id: str) -> None:
    with database.begin_read() as tx:
        available = select(datasets.c.id).filter_by(id=dataset_id).where(IS_AVAILABLE)
        if tx.execute(available).first() is None:
            return
        dataset, responses = get_dataset(tx, dataset_id), load_responses(tx, dataset_id)
    summary = summarize_responses(responses, [dataset]).model_dump(mode="json")
    row_count = select(func.sum(dataset_blocks.c.rows)).filter_by(dataset_id=dataset_id)
    with database.begin_write(caller) as tx:
        # If the row count has changed, the erasure that changed it updates the summary.
        if _lock_dataset(tx, dataset_id) and tx.execute(row_count).scalar() == len(responses):
            tx.execute(datasets.update().filter_by(id=dataset_id).values(account=summary))
        record_audit_entry(tx, "dataset.erase_rows", dataset_id)


def _lock_dataset(tx: Transaction, dataset_id: str) -> AnyRow | None:
    """Lock and return the dataset's record, or return None if it has been erased."""
    query = select(datasets).filter_by(id=dataset_id).where(IS_AVAILABLE)
    return tx.execute(query.with_for_update(key_share=True)).first()
