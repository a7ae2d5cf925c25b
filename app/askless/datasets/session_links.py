"""The links from stored dataset rows to the sessions that they were copied from."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from sqlalchemy import select

from askless.audit.service import find_audited_resources
from askless.core.clock import ID_PATTERN
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.datasets.service import IS_AVAILABLE
from askless.datasets.tables import dataset_blocks, datasets

SESSION_ERASED = "session.erase"

# Only a dataset that holds sessions, copied or exported, has the `adaptive` column.
HOLDS_SESSIONS = dataset_blocks.c.adaptive.is_not(None)


def find_erased_sessions(tx: Transaction, session_ids: Iterable[str | None]) -> set[str]:
    """Return the ids that the audit log records as erased.

    Absence from the sessions table proves nothing: an export may come from another installation.
    """
    return find_audited_resources(tx, SESSION_ERASED, set(filter(None, session_ids)))


def get_session_ids(block: AnyRow) -> list[str | None]:
    """Return the session id of each row in a block, or None where it is unknown.

    Release 0.1.0 stored an uploaded export without `sources`. Its session ids exist only if the
    mapping named that column in `keep` or `respondent`.
    """
    kept = [cells for name, cells in block.columns.items() if name.casefold() == "session"]
    candidates = [cells for cells in (block.sources, *kept, block.respondents) if cells]
    if not candidates:
        return [None] * int(block.rows)
    return [next(filter(_is_id, cells), None) for cells in zip(*candidates, strict=True)]


def load_source_ids(tx: Transaction, dataset_id: str) -> set[str]:
    """Return the session ids in a dataset's `sources`."""
    query = select(dataset_blocks.c.sources).filter_by(dataset_id=dataset_id)
    return {source for sources in tx.execute(query).scalars() for source in sources or () if source}


def count_unlinked_rows(tx: Transaction, uploaded_after: datetime) -> Iterator[tuple[str, int]]:
    """Yield the id of each uploaded export that has rows without a session id, and their count."""
    query = select(datasets.c.id, datasets.c.origin).where(
        IS_AVAILABLE, datasets.c.created_at > uploaded_after
    )
    for dataset_id, origin in tx.execute(query.order_by(datasets.c.id)).all():
        if origin["kind"] == "upload":
            blocks = select(dataset_blocks).filter_by(dataset_id=dataset_id).where(HOLDS_SESSIONS)
            if row_count := sum(get_session_ids(block).count(None) for block in tx.execute(blocks)):
                yield dataset_id, row_count


def is_unlinked_export(tx: Transaction, dataset_id: str) -> bool:
    """Return whether an upload is an export of sessions that was stored without `sources`."""
    query = select(dataset_blocks.c.position).filter_by(dataset_id=dataset_id)
    unlinked = query.where(HOLDS_SESSIONS, dataset_blocks.c.sources.is_(None))
    return tx.execute(unlinked.limit(1)).first() is not None


def _is_id(cell: object) -> bool:
    return isinstance(cell, str) and ID_PATTERN.fullmatch(cell) is not None
