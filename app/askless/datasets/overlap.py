"""Detection of rows that two datasets may share, from their origins and session ids."""

from collections.abc import Iterator
from datetime import date, datetime
from hashlib import sha256
from itertools import product
from typing import Any, NamedTuple

from numpy.typing import NDArray
from sqlalchemy import select

from askless.database.transaction import Transaction
from askless.datasets.schemas import Origin
from askless.datasets.session_links import is_unlinked_export, load_source_ids
from askless.datasets.tables import datasets


class _Source(NamedTuple):
    """The rows of one file, or of one screener's sessions, that a dataset includes."""

    kind: str
    key: str | None
    first_day: date = date.min
    last_day: date = date.max
    split_parts: tuple[tuple[str | None, str | None], ...] = ()
    """The fingerprint and part of each split between the source and the dataset."""

    def overlaps(self, other: "_Source") -> bool:
        other_parts = dict(other.split_parts)
        return (
            (self.kind, self.key) == (other.kind, other.key)
            and max(self.first_day, other.first_day) <= min(self.last_day, other.last_day)
            and all(other_parts.get(split, part) == part for split, part in self.split_parts)
        )


def compute_fingerprint(*arrays: NDArray[Any]) -> str:
    return sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:32]


def find_shared_sources(tx: Transaction, first_id: str, second_id: str) -> set[str]:
    """Return the kinds of row, `upload` and `sessions`, that two datasets may have in common."""
    pairs = product(_trace_sources(tx, first_id), _trace_sources(tx, second_id))
    kinds = {first.kind for first, second in pairs if first.overlaps(second)}
    if load_source_ids(tx, first_id) & load_source_ids(tx, second_id):
        kinds.add("sessions")
    return kinds


def includes_unlinked_export(tx: Transaction, dataset_id: str, uploaded_after: datetime) -> bool:
    """Return whether the dataset descends from an export that was stored without session ids."""
    origin, created_at = _load_origin(tx, dataset_id)
    if origin.kind == "upload":
        return created_at > uploaded_after and is_unlinked_export(tx, dataset_id)
    return any(includes_unlinked_export(tx, parent, uploaded_after) for parent in origin.parents)


def _trace_sources(tx: Transaction, dataset_id: str) -> Iterator[_Source]:
    origin, created_at = _load_origin(tx, dataset_id)
    if origin.kind == "upload":
        yield _Source("upload", origin.fingerprint or dataset_id)
    elif origin.kind == "sessions":
        last_day = min(origin.until or date.max, created_at.date())
        yield _Source("sessions", origin.screener, origin.since or date.min, last_day)
    split_part = ((origin.fingerprint, origin.part),) if origin.kind == "split" else ()
    for parent_id in origin.parents:
        for source in _trace_sources(tx, parent_id):
            yield source._replace(split_parts=source.split_parts + split_part)


def _load_origin(tx: Transaction, dataset_id: str) -> tuple[Origin, datetime]:
    """Return the origin and creation time, also of an erased dataset: calibrations outlive it."""
    query = select(datasets.c.origin, datasets.c.created_at).filter_by(id=dataset_id)
    origin, created_at = tx.execute(query).one()
    return Origin.model_validate(origin), created_at
