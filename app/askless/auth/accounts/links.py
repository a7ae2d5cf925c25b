"""One-time links that set a password: for the first administrator, an invitation or a reset."""

from datetime import timedelta

from sqlalchemy import ColumnElement, select

from askless.audit.service import record_audit_entry
from askless.auth.accounts.errors import (
    AccountDisabledError,
    AdministratorExistsError,
    LinkExpiredError,
)
from askless.auth.accounts.schemas import Account, AccountRequest, Link
from askless.auth.accounts.service import (
    audit_account,
    create_account,
    get_account,
    get_local_account,
    has_administrator,
    lock_accounts,
    set_password,
)
from askless.auth.accounts.sign_ins import attribute_to_account, sign_in
from askless.auth.accounts.sign_on import require_passwords
from askless.auth.accounts.tables import account_links
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest, generate_secret
from askless.database.transaction import Transaction

SETUP_LINK_MINUTES = 30
RESET_LINK_LIFETIME = timedelta(hours=1)
INVITATION_LIFETIME = timedelta(hours=24)


def create_setup_link(tx: Transaction) -> Link:
    lock_accounts(tx)
    if has_administrator(tx):
        raise AdministratorExistsError(
            "There is an administrator already. "
            "To reset a password, run: askless accounts reset USERNAME",
        )
    return _issue_link(tx, None, timedelta(minutes=SETUP_LINK_MINUTES))


def invite_user(tx: Transaction, request: AccountRequest) -> tuple[Account, Link]:
    lock_accounts(tx)
    return create_password_link(tx, create_account(tx, request).id)


def create_password_link(tx: Transaction, account_id: str) -> tuple[Account, Link]:
    """Issue an invitation or a reset link. The current password works until it is redeemed."""
    lock_accounts(tx)
    account = get_local_account(tx, account_id)
    if account.disabled_at:
        raise AccountDisabledError("This account is disabled. Enable it first.")
    lifetime = RESET_LINK_LIFETIME if account.has_password else INVITATION_LIFETIME
    return account, _issue_link(tx, account.id, lifetime)


def get_link_account(tx: Transaction, secret: str) -> Account | None:
    """Return the link's account, or None for a setup link.

    This does not redeem the link, because mail scanners open links too.
    """
    require_passwords(tx)
    row = tx.execute(select(account_links).where(_build_validity_filter(secret))).first()
    if row is None or (row.account_id is None and has_administrator(tx)):
        raise _build_expired_link_error()
    return get_account(tx, row.account_id) if row.account_id else None


def redeem_link(
    tx: Transaction, secret: str, password_hash: str, administrator: AccountRequest | None
) -> str:
    """Set the password and sign in. A setup link first creates `administrator`."""
    lock_accounts(tx)
    account = get_link_account(tx, secret) or (administrator and create_account(tx, administrator))
    if (
        not account
        or not tx.execute(account_links.delete().where(_build_validity_filter(secret))).rowcount
    ):
        raise _build_expired_link_error()
    set_password(attribute_to_account(tx, account.id), account.id, password_hash)
    return sign_in(tx, account.id)


def _issue_link(tx: Transaction, account_id: str | None, lifetime: timedelta) -> Link:
    require_passwords(tx)
    secret, expires_at = generate_secret("ask_link_"), get_current_time() + lifetime
    tx.execute(account_links.delete().filter_by(account_id=account_id))
    tx.insert(
        account_links, digest=compute_digest(secret), account_id=account_id, expires_at=expires_at
    )
    if account_id:
        audit_account(tx, "account.issue_link", account_id)
    else:
        record_audit_entry(tx, "account.issue_link")
    return Link(path=f"/welcome/{secret}", expires_at=expires_at)


def _build_validity_filter(secret: str) -> ColumnElement[bool]:
    return (account_links.c.digest == compute_digest(secret)) & (
        account_links.c.expires_at > get_current_time()
    )


def _build_expired_link_error() -> LinkExpiredError:
    return LinkExpiredError(
        "This link has expired, or has been used or replaced. Ask an administrator for a new one.",
    )
