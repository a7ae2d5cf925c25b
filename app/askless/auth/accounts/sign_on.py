"""The identity provider in force, and whether passwords are allowed beside it."""

from datetime import timedelta
from typing import Any

from sqlalchemy import select

from askless.audit.service import list_changes, record_audit_entry
from askless.auth.accounts.errors import OwnAccountError, PasswordsOffError, SignOnReadOnlyError
from askless.auth.accounts.service import get_account, lock_accounts
from askless.auth.accounts.sign_ins import SignIn
from askless.auth.accounts.tables import accounts, identity_providers, recoveries, sign_ins
from askless.core.clock import generate_id, get_current_time
from askless.core.identity_providers import IdentityProvider
from askless.database.transaction import Transaction
from askless.sites.service import get_site

RECOVERY_PERIOD = timedelta(hours=1)


def find_provider(tx: Transaction) -> IdentityProvider | None:
    """Return the provider in the settings, or else the one that the console stored."""
    if tx.settings.sign_on:
        return tx.settings.sign_on
    row = tx.execute(select(identity_providers)).first()
    return IdentityProvider(**row._asdict()) if row else None


def save_provider(tx: Transaction, provider: IdentityProvider) -> None:
    """Replace the stored provider."""
    previous = _lock_stored_provider(tx)
    for site in {rule.site for rule in provider.rules}:
        get_site(tx, site)
    if not provider.allow_passwords and get_account(tx, tx.caller.id).issuer != provider.issuer:
        raise OwnAccountError(
            "You would lock yourself out. First sign in through this provider as an administrator."
        )
    if not provider.allow_passwords and all(rule.role != "admin" for rule in provider.rules):
        raise OwnAccountError("You would lock yourself out. Keep a rule for administrators.")
    if previous and not _keeps_every_grant(previous, provider):
        _end_other_provider_sign_ins(tx)
    secret = provider.client_secret and provider.client_secret.get_secret_value()
    tx.execute(identity_providers.delete())
    tx.insert(identity_providers, **_dump_public_fields(provider), client_secret=secret)
    after = _dump_public_fields(provider)
    details = list_changes(_dump_public_fields(previous), after) if previous else after
    if previous and previous.client_secret != provider.client_secret:
        details["client_secret"] = "changed"
    if details:
        record_audit_entry(tx, "sign_on.save", **details)


def remove_provider(tx: Transaction) -> None:
    """Turn single sign-on off, which allows passwords again."""
    if _lock_stored_provider(tx) is None:
        return
    if get_account(tx, tx.caller.id).issuer:
        raise OwnAccountError("You would lock yourself out. First sign in with a password.")
    _end_other_provider_sign_ins(tx)
    tx.execute(identity_providers.delete())
    record_audit_entry(tx, "sign_on.remove")


def are_passwords_allowed(tx: Transaction) -> bool:
    provider = find_provider(tx)
    if provider is None or provider.allow_passwords:
        return True
    return bool(tx.count_rows(recoveries.c.expires_at > get_current_time()))


def require_passwords(tx: Transaction) -> None:
    if not are_passwords_allowed(tx):
        raise PasswordsOffError(
            "Passwords are turned off, so use single sign-on. "
            "If that fails, the operator can run: askless accounts recover"
        )


def start_recovery(tx: Transaction) -> None:
    """Allow passwords for `RECOVERY_PERIOD`, whatever the provider's `allow_passwords`."""
    tx.execute(recoveries.delete())
    tx.insert(recoveries, id=generate_id(), expires_at=get_current_time() + RECOVERY_PERIOD)
    record_audit_entry(tx, "sign_on.recover")


def is_sign_in_allowed(tx: Transaction, sign_in: SignIn) -> bool:
    """Return whether the provider in force still permits a password or single sign-on sign-in."""
    if sign_in.issuer is None:
        return are_passwords_allowed(tx)
    provider, access = find_provider(tx), (sign_in.caller.role, sign_in.caller.site)
    if provider is None or provider.issuer != sign_in.issuer:
        return False
    return any((rule.role, rule.site) == access for rule in provider.rules)


def _keeps_every_grant(previous: IdentityProvider, provider: IdentityProvider) -> bool:
    """Return whether every user who matched a rule of `previous` keeps their role and site."""
    has_same_first_rules = provider.rules[: len(previous.rules)] == previous.rules
    return provider.issuer == previous.issuer and has_same_first_rules


def _end_other_provider_sign_ins(tx: Transaction) -> None:
    """End all single sign-on sign-ins but the caller's. Claims are not stored to check again."""
    account_ids = select(accounts.c.id).where(
        accounts.c.issuer.is_not(None), accounts.c.ehr_url.is_(None), accounts.c.id != tx.caller.id
    )
    tx.execute(sign_ins.delete().where(sign_ins.c.account_id.in_(account_ids)))


def _lock_stored_provider(tx: Transaction) -> IdentityProvider | None:
    if tx.settings.sign_on:
        raise SignOnReadOnlyError("Single sign-on is set in ASKLESS_SIGN_ON. Change it there.")
    lock_accounts(tx)
    return find_provider(tx)


def _dump_public_fields(provider: IdentityProvider) -> dict[str, Any]:
    return provider.model_dump(mode="json", exclude={"client_secret"})
