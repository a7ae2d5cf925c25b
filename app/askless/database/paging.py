"""Keyset pagination, with which every page costs the same as the first."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Column, Row, Select

from askless.database.transaction import Transaction
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


class Paging(Frozen):
    cursor: Name | None = None
    """The `next` of the page before."""
    limit: int = Field(50, ge=1, le=200)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None


def fetch_page(
    tx: Transaction,
    query: Select[*tuple[Any, ...]],
    key: Column[str],
    paging: Paging,
    build_item: Callable[[AnyRow], T],
    *,
    ascending: bool = False,
) -> Page[T]:
    """Return one page of `query`, ordered by `key`. For ids, descending is newest first."""
    if paging.cursor:
        query = query.where(key > paging.cursor if ascending else key < paging.cursor)
    rows = tx.execute(
        query.order_by(key if ascending else key.desc()).limit(paging.limit + 1)
    ).all()
    page_rows = rows[: paging.limit]
    next_cursor = page_rows[-1]._mapping[key] if len(rows) > len(page_rows) else None
    return Page(items=[build_item(row) for row in page_rows], next=next_cursor)
