"""Stored sign-ins. Each authenticates one browser until it is idle or reaches its maximum age."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.auth.accounts.tables import accounts, sign_ins
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest, generate_secret
from askless.core.settings import Settings
from askless.database.transaction import Transaction
from askless.sites.service import list_site_titles

SIGN_IN_PREFIX = "ask_sign_in_"
MAX_SIGN_IN_AGE = timedelta(hours=12)  # one shift


@dataclass(frozen=True, slots=True)
class SignIn:
    caller: Caller
    created_at: datetime
    active_at: datetime
    site_titles: dict[str, str]  # every page shows some, so they are read with the sign-in
    issuer: str | None = None  # None for a password
    ehr_url: str | None = None  # set if the account comes from an EHR launch

    def is_expired(self, settings: Settings) -> bool:
        idle_timeout = timedelta(minutes=settings.sign_in_idle_minutes)
        return get_current_time() >= min(
            self.active_at + idle_timeout, self.created_at + MAX_SIGN_IN_AGE
        )


def sign_in(tx: Transaction, account_id: str) -> str:
    """Create a sign-in, and return the secret for the browser's cookie."""
    secret, created_at = generate_secret(SIGN_IN_PREFIX), get_current_time()
    is_too_old = sign_ins.c.created_at <= created_at - MAX_SIGN_IN_AGE
    tx.execute(sign_ins.delete().where(sign_ins.c.account_id == account_id, is_too_old))
    tx.insert(
        sign_ins,
        digest=compute_digest(secret),
        account_id=account_id,
        created_at=created_at,
        active_at=created_at,
    )
    audit_sign_in(tx, account_id)
    return secret


def audit_sign_in(tx: Transaction, account_id: str) -> None:
    record_audit_entry(attribute_to_account(tx, account_id), "account.sign_in", account_id)


def find_sign_in(tx: Transaction, digest: str) -> SignIn | None:
    """Return the sign-in with this digest, expired or not, if its account is enabled."""
    query = (
        select(*accounts.c["id", "name", "role", "site", "issuer", "ehr_url"])
        .add_columns(*sign_ins.c["created_at", "active_at"])
        .join_from(accounts, sign_ins)
        .where(sign_ins.c.digest == digest, accounts.c.disabled_at.is_(None))
    )
    if (row := tx.execute(query).first()) is None:
        return None
    caller = Caller(row.id, row.name, row.role, row.site)
    return SignIn(
        caller, row.created_at, row.active_at, list_site_titles(tx), row.issuer, row.ehr_url
    )


def renew_sign_in(tx: Transaction, digest: str) -> bool:
    """Restart the idle timeout. Return whether the sign-in exists."""
    renew = sign_ins.update().filter_by(digest=digest).values(active_at=get_current_time())
    return tx.execute(renew).rowcount == 1


def delete_sign_in(tx: Transaction, digest: str) -> None:
    tx.execute(sign_ins.delete().filter_by(digest=digest))


def delete_account_sign_ins(tx: Transaction, account_id: str) -> None:
    tx.execute(sign_ins.delete().filter_by(account_id=account_id))


def attribute_to_account(tx: Transaction, account_id: str) -> Transaction:
    """Return `tx` with this account as the audit log's actor, for actions before a sign-in."""
    return replace(tx, caller=replace(tx.caller, id=account_id))
