"""The ids of the sessions that each export sent.

They are stored a batch to a row: an entry for each session would add millions of rows per export.
Like the log's own ids, they remain after a session is erased, so that its copies can be traced.
"""

import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Select, func, select

from askless.audit.tables import export_batches, export_contents
from askless.core.secrets import compute_digest
from askless.database.transaction import Transaction

SESSIONS_EXPORTED = "session.export"


class ExportBatch(NamedTuple):
    """A row of `export_batches`."""

    digest: str
    first_id: str
    last_id: str
    session_count: int
    session_ids: bytes


def encode_batch(session_ids: Sequence[str]) -> ExportBatch:
    """Compress `session_ids`, which must not be empty. Call it outside a write transaction."""
    text = "\n".join(session_ids)
    return ExportBatch(
        digest=compute_digest(text),
        first_id=min(session_ids),
        last_id=max(session_ids),
        session_count=len(session_ids),
        session_ids=zlib.compress(text.encode(), level=1),
    )


def record_export_batch(tx: Transaction, entry_id: str, batch: ExportBatch) -> None:
    """Add `batch` to the contents of the export whose audit entry is `entry_id`."""
    tx.insert_if_absent(export_batches, **batch._asdict())
    tx.insert(export_contents, entry_id=entry_id, batch_digest=batch.digest)


def build_export_query(tx: Transaction, session_id: str) -> Select[str] | None:
    """Return a query for the entry ids of the exports that held a session, or None if none did."""
    batches = export_batches.c
    candidates = select(batches.digest, batches.session_ids).where(
        batches.last_id >= session_id, batches.first_id <= session_id
    )
    with tx.execute(candidates.execution_options(yield_per=100)) as rows:
        digests = [row.digest for row in rows if _contains_id(row.session_ids, session_id)]
    if not digests:
        return None
    return select(export_contents.c.entry_id).where(export_contents.c.batch_digest.in_(digests))


def count_exported_sessions(tx: Transaction, entry_ids: Collection[str]) -> dict[str, int]:
    """Map each of `entry_ids` whose export sent any session to how many it sent."""
    entry_id = export_contents.c.entry_id
    query = select(entry_id, func.sum(export_batches.c.session_count)).join(export_batches)
    rows = tx.execute(query.where(entry_id.in_(entry_ids)).group_by(entry_id))
    return {row[0]: row[1] for row in rows}


def _contains_id(compressed_ids: bytes, session_id: str) -> bool:
    return session_id.encode() in zlib.decompress(compressed_ids).splitlines()
