"""The rule that a new name must differ from the existing ones in more than letter case.

Call a check in the transaction that stores the name: it locks the table's names until the commit.
"""

import unicodedata

from sqlalchemy import Column, ColumnElement, select

from askless.database.errors import NameConflictError
from askless.database.transaction import Transaction


def reject_case_conflict(
    tx: Transaction, kind: str, column: Column[str], name: str, *conditions: ColumnElement[bool]
) -> None:
    """Raise `NameConflictError` if `name` is new, and differs from one in `column` only in case.

    A name that exists exactly passes, so names that conflict already stay usable.

    Args:
        kind: What is named, for the message, such as "site".
        conditions: Filters on the rows to compare with, such as all but the one being renamed.
    """
    matches = _list_matching_names(tx, column, name, *conditions)
    if matches and name not in matches:
        raise NameConflictError(
            f"{name!r} differs from the {kind} {matches[0]!r} only in letter case. "
            "Use that spelling, or choose another name."
        )


def reject_used_name(
    tx: Transaction, kind: str, column: Column[str], name: str, *conditions: ColumnElement[bool]
) -> None:
    """Raise `NameConflictError` if `column` holds `name` in any letter case, its own included."""
    if matches := _list_matching_names(tx, column, name, *conditions):
        raise NameConflictError(
            f"Another {kind} has the {column.name} {matches[0]!r}. "
            "Choose one that differs in more than letter case."
        )


def _list_matching_names(
    tx: Transaction, column: Column[str], name: str, *conditions: ColumnElement[bool]
) -> list[str]:
    tx.acquire_advisory_lock(f"names of {column.table.name}")
    names = tx.execute(select(column).where(column.is_not(None), *conditions)).scalars()
    # SQL's lower() depends on the locale in PostgreSQL, and handles only ASCII in SQLite.
    return sorted(each for each in names if _fold_case(each) == _fold_case(name))


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
