"""Staff accounts for the pages. An account is never deleted, because the audit log refers to it."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from askless.audit.schemas import AuditFilter
from askless.audit.service import list_changes, record_audit_entry, search_audit_log
from askless.auth.accounts.errors import (
    AccountNotFoundError,
    ExternalAccountError,
    OwnAccountError,
    UsernameTakenError,
)
from askless.auth.accounts.schemas import (
    Account,
    AccountRequest,
    AccountUpdate,
    Credentials,
    normalize_username,
)
from askless.auth.accounts.sign_ins import delete_account_sign_ins
from askless.auth.accounts.tables import account_links, accounts
from askless.core.clock import generate_id, get_current_time
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction
from askless.sites.service import get_site

_CAN_SIGN_IN = accounts.c.disabled_at.is_(None) & accounts.c.password_hash.is_not(None)


def lock_accounts(tx: Transaction) -> None:
    """Serialize changes to passwords, links and sign-ins, so that none escapes a revocation."""
    tx.acquire_advisory_lock("accounts")


def create_account(tx: Transaction, request: AccountRequest) -> Account:
    get_site(tx, request.site)
    account_id = generate_id()
    if not tx.insert_if_absent(
        accounts, id=account_id, created_at=get_current_time(), **request.model_dump()
    ):
        raise UsernameTakenError(f"The username {request.username!r} is taken. Choose another.")
    audit_account(tx, "account.create", account_id, **request.model_dump(exclude={"username"}))
    return get_account(tx, account_id)


def get_account(tx: Transaction, account_id: str) -> Account:
    return _select_account(tx, accounts.c.id == account_id, account_id)


def get_local_account(tx: Transaction, account_id: str) -> Account:
    """Return an account that may be edited and have a password."""
    account = get_account(tx, account_id)
    if account.issuer:
        raise ExternalAccountError(
            f"The account {account.username} has its sign-in, role and site from {account.issuer}."
        )
    return account


def get_account_by_username(tx: Transaction, username: str) -> Account:
    return _select_account(tx, accounts.c.username == normalize_username(username), username)


def list_all_accounts(tx: Transaction) -> list[Account]:
    """Return all accounts by name, with the disabled ones last."""
    order = accounts.c.disabled_at.is_not(None), accounts.c.name
    return [_build_account(row) for row in tx.execute(select(accounts).order_by(*order))]


def update_account(tx: Transaction, account_id: str, update: AccountUpdate) -> None:
    """Apply `update`, which takes effect on the account's next request."""
    lock_accounts(tx)
    changes = list_changes(get_local_account(tx, account_id).model_dump(), update.model_dump())
    if "role" in changes:
        _reject_own_account(tx, account_id)
    get_site(tx, update.site)
    tx.execute(accounts.update().filter_by(id=account_id).values(update.model_dump()))
    if changes:
        audit_account(tx, "account.change", account_id, **changes)


def disable_account(tx: Transaction, account_id: str) -> None:
    lock_accounts(tx)
    _reject_own_account(tx, get_account(tx, account_id).id)
    tx.execute(accounts.update().filter_by(id=account_id).values(disabled_at=get_current_time()))
    _revoke_access(tx, account_id)
    audit_account(tx, "account.disable", account_id)


def enable_account(tx: Transaction, account_id: str) -> None:
    get_account(tx, account_id)
    tx.execute(accounts.update().filter_by(id=account_id).values(disabled_at=None))
    audit_account(tx, "account.enable", account_id)


def set_password(tx: Transaction, account_id: str, password_hash: str) -> None:
    """Set the password, and revoke the account's sign-ins and links."""
    lock_accounts(tx)
    tx.execute(accounts.update().filter_by(id=account_id).values(password_hash=password_hash))
    _revoke_access(tx, account_id)
    audit_account(tx, "account.set_password", account_id)


def audit_account(tx: Transaction, action: str, account_id: str, **details: Any) -> None:
    """Record an `action` on an account, with the username that says whose it is."""
    username = get_account(tx, account_id).username
    record_audit_entry(tx, action, account_id, username=username, **details)


def find_credentials(tx: Transaction, username: str) -> Credentials | None:
    query = select(accounts.c.id, accounts.c.password_hash).filter_by(username=username)
    row = tx.execute(query.where(_CAN_SIGN_IN)).first()
    return Credentials(*row) if row else None


def was_disabled_since(tx: Transaction, account_id: str, since: datetime) -> bool:
    filters = AuditFilter(action="account.disable", resource=account_id, limit=1)
    return any(entry.at >= since for entry in search_audit_log(tx, filters).items)


def has_administrator(tx: Transaction) -> bool:
    query = select(accounts.c.id).where(accounts.c.role == "admin", _CAN_SIGN_IN)
    return tx.execute(query.limit(1)).first() is not None


def _revoke_access(tx: Transaction, account_id: str) -> None:
    delete_account_sign_ins(tx, account_id)
    tx.execute(account_links.delete().filter_by(account_id=account_id))


def _reject_own_account(tx: Transaction, account_id: str) -> None:
    if account_id == tx.caller.id:
        raise OwnAccountError("You would lock yourself out. Ask another administrator to do this.")


def _select_account(tx: Transaction, condition: ColumnElement[bool], name: str) -> Account:
    row = tx.execute(select(accounts).where(condition)).first()
    if row is None:
        raise AccountNotFoundError(name)
    return _build_account(row)


def _build_account(row: AnyRow) -> Account:
    return Account(**row._asdict(), has_password=row.password_hash is not None)


def list_sites_with_clinicians(tx: Transaction) -> set[str]:
    """Return the sites that have an enabled clinician's account."""
    query = select(accounts.c.site).filter_by(role="clinic", disabled_at=None)
    return set(tx.execute(query).scalars())
