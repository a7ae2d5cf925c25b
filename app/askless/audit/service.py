"""The audit log: who read, exported, changed or published what. It holds no subject or answer."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, select

from askless.audit.exports import SESSIONS_EXPORTED, build_export_query, count_exported_sessions
from askless.audit.schemas import AuditEntry, AuditFilter
from askless.audit.tables import audit_log
from askless.core.clock import generate_id, get_current_time
from askless.core.logs import log
from askless.database.paging import AnyRow, Page, fetch_page
from askless.database.transaction import Transaction

_INSERT_ENTRY = audit_log.insert()

_RESOURCES_PER_QUERY = 10_000


def record_audit_entry(
    tx: Transaction, /, action: str, resource: str | None = None, **details: Any
) -> str:
    """Record an `action`, of the form `kind.verb`, on the `resource` id of that kind.

    Args:
        details: JSON values. An entry can never be erased, so they must hold nothing of a patient.

    Returns:
        The entry's id.
    """
    entry_id = generate_id()
    entry = {"id": entry_id, "resource": resource}
    _store_entries(tx, action, [entry | {"details": details} if details else entry])
    return entry_id


def record_audit_entries(tx: Transaction, action: str, resources: Iterable[str | None]) -> None:
    """Record an `action` on each of `resources`."""
    _store_entries(tx, action, [{"id": generate_id(), "resource": each} for each in resources])


def list_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `from` and `to` of each field of `after` that differs, for an entry's details."""
    return {
        field: {"from": before[field], "to": value}
        for field, value in after.items()
        if value != before[field]
    }


def find_audited_resources(tx: Transaction, action: str, resources: Iterable[str]) -> set[str]:
    """Return those of `resources` that have an entry with this action."""
    query, remaining = select(audit_log.c.resource).filter_by(action=action), iter(resources)
    found: set[str] = set()
    while batch := list(islice(remaining, _RESOURCES_PER_QUERY)):
        found.update(tx.execute(query.where(audit_log.c.resource.in_(batch))).scalars())
    return found


def search_audit_log(tx: Transaction, filters: AuditFilter) -> Page[AuditEntry]:
    query = select(audit_log).where(filters.build_filter(audit_log.c.at))
    if filters.actor:
        query = query.filter_by(actor=filters.actor)
    if filters.resource:
        query = query.where(_build_resource_filter(tx, filters.resource, filters.action))
    if filters.action:
        has_kind = audit_log.c.action.startswith(f"{filters.action}.", autoescape=True)
        query = query.where((audit_log.c.action == filters.action) | has_kind)
    page = fetch_page(tx, query, audit_log.c.id, filters, _build_entry)
    _add_session_counts(tx, page.items)
    return page


def _store_entries(tx: Transaction, action: str, entries: list[dict[str, Any]]) -> None:
    """Insert `entries`, with their time, actor and `action`.

    In a write transaction the entries commit with the change. In a read transaction they are
    stored after it, or written to the process log if the database rejects them: open alerts must
    stay readable on a full disk.
    """
    shared = {"at": get_current_time(), "actor": tx.caller.id, "action": action}
    rows = [shared | entry for entry in entries]

    def log_entries() -> None:
        for row in rows:
            log.warning("audit entry not stored", **row)

    if rows:
        tx.write_or_defer(lambda tx: tx.execute(_INSERT_ENTRY, rows), on_failure=log_entries)


def _build_resource_filter(
    tx: Transaction, resource: str, action: str | None
) -> ColumnElement[bool]:
    """Match the entries on `resource` and, if it is a session, the exports that held it."""
    has_resource = audit_log.c.resource == resource
    includes_exports = action in (None, "session", SESSIONS_EXPORTED)
    if not includes_exports or (export_ids := build_export_query(tx, resource)) is None:
        return has_resource
    # With OR in place of the union, PostgreSQL would scan the whole log.
    own_ids = select(audit_log.c.id).where(has_resource).correlate(None)
    return audit_log.c.id.in_(own_ids.union_all(export_ids))


def _build_entry(row: AnyRow) -> AuditEntry:
    return AuditEntry(**row._asdict() | {"details": row.details or {}})


def _add_session_counts(tx: Transaction, entries: list[AuditEntry]) -> None:
    """Add to each export how many sessions it sent. Those of release 0.1.0 have no details."""
    exports = [entry for entry in entries if entry.action == SESSIONS_EXPORTED and entry.details]
    if exports:
        counts = count_exported_sessions(tx, [entry.id for entry in exports])
        for entry in exports:
            entry.details["sessions"] = counts.get(entry.id, 0)
