"""Accounts that an identity provider or an EHR vouches for. They never have a password."""

from dataclasses import dataclass

from sqlalchemy import select

from askless.audit.service import list_changes
from askless.auth.accounts.errors import SignInRefusedError
from askless.auth.accounts.schemas import normalize_username
from askless.auth.accounts.service import audit_account, get_account, lock_accounts
from askless.auth.accounts.sign_ins import attribute_to_account, delete_account_sign_ins
from askless.auth.accounts.tables import accounts
from askless.core.caller import StaffRole
from askless.core.clock import generate_id, get_current_time
from askless.database.transaction import Transaction

_MAX_NAME_LENGTH = 150


@dataclass(frozen=True, slots=True)
class Identity:
    """A user, identified by `issuer`, `sub` and `ehr_url` alone.

    An EHR names its own issuer, so without `ehr_url` it could claim any other issuer's accounts.
    """

    issuer: str
    sub: str
    ehr_url: str | None  # None for single sign-on
    name: str
    login: str


def save_external_account(tx: Transaction, identity: Identity, role: StaffRole, site: str) -> str:
    """Create or update the identity's account, and return its id."""
    lock_accounts(tx)
    values = {"name": identity.name[:_MAX_NAME_LENGTH], "role": role, "site": site}
    account_id = _find_account_id(tx, identity)
    if account_id is None:
        return _create_account(tx, identity, values)
    account = get_account(tx, account_id)
    if account.disabled_at:
        raise SignInRefusedError(f"The account {account.username} is disabled.")
    if changes := list_changes(account.model_dump(), values):
        tx.execute(accounts.update().filter_by(id=account_id).values(values))
        audit_account(attribute_to_account(tx, account_id), "account.change", account_id, **changes)
    return account_id


def end_external_sign_ins(tx: Transaction, identity: Identity) -> None:
    lock_accounts(tx)
    if account_id := _find_account_id(tx, identity):
        delete_account_sign_ins(tx, account_id)


def _find_account_id(tx: Transaction, identity: Identity) -> str | None:
    query = select(accounts.c.id).filter_by(
        issuer=identity.issuer, sub=identity.sub, ehr_url=identity.ehr_url
    )
    return tx.execute(query).scalar()


def _create_account(tx: Transaction, identity: Identity, values: dict[str, str]) -> str:
    account_id = generate_id()
    tx.insert(
        accounts,
        id=account_id,
        # The random suffix keeps a claim from taking a username that someone else has or needs.
        username=normalize_username(f"{identity.login[:_MAX_NAME_LENGTH]}#{account_id[-8:]}"),
        issuer=identity.issuer,
        sub=identity.sub,
        ehr_url=identity.ehr_url,
        created_at=get_current_time(),
        **values,
    )
    audit_account(
        attribute_to_account(tx, account_id),
        "account.create",
        account_id,
        issuer=identity.issuer,
        sub=identity.sub,
        **values,
    )
    return account_id
