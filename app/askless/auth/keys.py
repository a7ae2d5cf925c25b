"""API keys: creating, listing and revoking them, and storing their last use."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import ColumnElement, func, or_, select

from askless.audit.service import record_audit_entry
from askless.auth.errors import KeyNotFoundError
from askless.auth.schemas import KeyRequest, KeyView, NewKey
from askless.auth.tables import keys
from askless.core.caller import Caller
from askless.core.clock import generate_id, get_current_time
from askless.core.secrets import compute_digest, generate_secret
from askless.database.names import reject_case_conflict
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.sites.service import ensure_site

KEY_PREFIX = "ask_key_"
# Four random characters tell keys apart, and leave 232 bits secret.
VISIBLE_LENGTH = len(KEY_PREFIX) + 4


def create_key(tx: Transaction, request: KeyRequest) -> NewKey:
    """Create a key. It may share its name with another, so that a replacement can keep it."""
    if request.name:
        reject_case_conflict(tx, "key", keys.c.name, request.name, _build_validity_filter())
    days, secret = request.expires_in_days, generate_secret(KEY_PREFIX)
    new_key = NewKey(
        id=generate_id(),
        key=secret,
        prefix=secret[:VISIBLE_LENGTH],
        name=request.name or f"{request.role} key",
        role=request.role,
        site=request.site,
        created_at=get_current_time(),
        expires_at=get_current_time() + timedelta(days=days) if days else None,
        revoked_at=None,
        last_used_at=None,
    )
    ensure_site(tx, request.site)
    tx.insert(keys, **new_key.model_dump(exclude={"key"}), digest=compute_digest(new_key.key))
    record_audit_entry(tx, "key.create", new_key.id, role=request.role, site=request.site)
    return new_key


def list_keys(tx: Transaction, paging: Paging) -> Page[KeyView]:
    return fetch_page(tx, select(keys), keys.c.id, paging, _build_view)


def revoke_key(tx: Transaction, key_id: str) -> KeyView:
    revoked_at = func.coalesce(keys.c.revoked_at, get_current_time())
    update = keys.update().where(keys.c.id == key_id).values(revoked_at=revoked_at)
    row = tx.execute(update.returning(keys)).first()
    if row is None:
        raise KeyNotFoundError(key_id)
    record_audit_entry(tx, "key.revoke", key_id)
    return _build_view(row)


def find_key_callers(tx: Transaction, presented: Collection[str]) -> dict[str, Caller]:
    """Map each valid key in `presented` to its holder."""
    if not presented:
        return {}
    keys_by_digest = {compute_digest(key): key for key in presented}
    query = select(*keys.c["digest", "id", "name", "role", "site"]).where(_build_validity_filter())
    rows = tx.execute(query.where(keys.c.digest.in_(keys_by_digest)))
    return {
        keys_by_digest[row.digest]: Caller(row.id, row.name, row.role, row.site) for row in rows
    }


def record_key_usage(tx: Transaction, secrets_by_id: Mapping[str, str]) -> None:
    """Set the last use of each key to now, and store its prefix, which an older key lacks."""
    for key_id, secret in sorted(secrets_by_id.items()):  # locking in id order avoids deadlocks
        values = {"last_used_at": get_current_time(), "prefix": secret[:VISIBLE_LENGTH]}
        tx.execute(keys.update().filter_by(id=key_id).values(values))


def _build_validity_filter() -> ColumnElement[bool]:
    is_unexpired = or_(keys.c.expires_at.is_(None), keys.c.expires_at > get_current_time())
    return keys.c.revoked_at.is_(None) & is_unexpired


def _build_view(row: AnyRow) -> KeyView:
    return KeyView.model_validate(row, from_attributes=True)
