"""Signing a browser in and out, and finding who it is.

Each write falls back on `UnsavedState` if the database rejects it.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from askless.audit.service import record_audit_entry
from askless.auth.accounts import passwords, sign_in_limits, sign_ins
from askless.auth.accounts.schemas import Credentials, NewPassword, normalize_username
from askless.auth.accounts.service import (
    find_credentials,
    get_account,
    lock_accounts,
    set_password,
    was_disabled_since,
)
from askless.auth.accounts.sign_ins import SignIn
from askless.auth.accounts.sign_on import (
    are_passwords_allowed,
    is_sign_in_allowed,
    require_passwords,
)
from askless.auth.accounts.unsaved import UnsavedSignIn
from askless.context import Context
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest, generate_secret
from askless.database.connection import DATABASE_ERRORS
from askless.database.transaction import Transaction
from askless.ehr.service import find_ehr_by_url
from askless.sites.service import list_site_titles
from askless.web.errors import WrongPasswordError

# Activity is recorded this often per idle timeout, so that most page views need no write.
RENEWALS_PER_IDLE_TIMEOUT = 60


async def sign_in_with_password(
    context: Context, username: str, password: str, address: str
) -> str:
    """Check the password, and return the secret of a new sign-in."""
    username = normalize_username(username)
    credentials = await _check_password(context, username, password, address)
    with suppress(*DATABASE_ERRORS):
        return await context.write(sign_in_if_unchanged, username, credentials)
    await context.read(sign_ins.audit_sign_in, credentials.id)
    secret = generate_secret(sign_ins.SIGN_IN_PREFIX)
    unsaved = UnsavedSignIn(username, credentials.password_hash, get_current_time())
    context.runtime.unsaved_state.sign_ins[compute_digest(secret)] = unsaved
    return secret


async def change_password(
    context: Context, current_password: str, new_password: NewPassword, address: str
) -> str:
    """Change the caller's password, which ends all their sign-ins. Return a new one's secret."""
    account = await context.read(get_account, context.caller.id)
    credentials = await _check_password(context, account.username, current_password, address)
    new_hash = await passwords.hash_password(new_password)
    return await context.write(sign_in_if_unchanged, account.username, credentials, new_hash)


def sign_in_if_unchanged(
    tx: Transaction, username: str, credentials: Credentials, new_hash: str | None = None
) -> str:
    """Create a sign-in, unless the password was reset while `credentials` were being verified."""
    lock_accounts(tx)
    require_passwords(tx)
    if find_credentials(tx, username) != credentials:
        raise _build_password_error()
    if new_hash:
        set_password(tx, credentials.id, new_hash)
    return sign_ins.sign_in(tx, credentials.id)


async def find_valid_sign_in(context: Context, secret: str) -> SignIn | None:
    digest, state = compute_digest(secret), context.runtime.unsaved_state
    if digest in state.sign_out_times:
        return None
    if unsaved := state.sign_ins.get(digest):
        sign_in = await context.read(_resolve_unsaved_sign_in, unsaved)
    else:
        sign_in = await context.read(_find_allowed_sign_in, digest)
    if sign_in and (active_at := state.activity_times.get(digest)):
        sign_in = replace(sign_in, active_at=max(sign_in.active_at, active_at))
    return None if sign_in is None or sign_in.is_expired(context.runtime.settings) else sign_in


async def record_activity(context: Context, secret: str, sign_in: SignIn) -> None:
    """Restart the sign-in's idle timeout, unless that was done very recently."""
    idle_timeout = timedelta(minutes=context.runtime.settings.sign_in_idle_minutes)
    if get_current_time() - sign_in.active_at <= idle_timeout / RENEWALS_PER_IDLE_TIMEOUT:
        return
    digest = compute_digest(secret)
    with suppress(*DATABASE_ERRORS):
        if await context.write(sign_ins.renew_sign_in, digest):
            return
    context.runtime.unsaved_state.activity_times[digest] = get_current_time()


async def end_sign_in(context: Context, secret: str) -> None:
    digest, state = compute_digest(secret), context.runtime.unsaved_state
    state.sign_ins.pop(digest, None)
    try:
        await context.write(sign_ins.delete_sign_in, digest)
    except DATABASE_ERRORS:
        if await context.read(sign_ins.find_sign_in, digest):  # forged secrets use no memory
            state.sign_out_times[digest] = get_current_time()


async def _check_password(
    context: Context, username: str, password: str, address: str
) -> Credentials:
    """Return the account's credentials, or raise if the password is wrong or over the limit."""
    state = context.runtime.unsaved_state
    await context.read(require_passwords)
    try:
        await context.write(sign_in_limits.count_attempt, username, address)
        is_attempt_stored = True
    except DATABASE_ERRORS:
        state.count_attempt(username, address)
        is_attempt_stored = False
    credentials = await context.read(find_credentials, username) if username.isprintable() else None
    password_hash = credentials.password_hash if credentials else None
    is_correct = await passwords.verify_password(password_hash, password)
    if credentials is None or not is_correct:
        await context.read(
            record_audit_entry, "account.wrong_password", credentials.id if credentials else None
        )
        raise _build_password_error()
    if is_attempt_stored:
        with suppress(*DATABASE_ERRORS):
            await context.write(sign_in_limits.reset_failed_attempts, username, address)
    else:
        state.reset_failed_attempts(username, address)
    return credentials


def _find_allowed_sign_in(tx: Transaction, digest: str) -> SignIn | None:
    """Return the stored sign-in, unless its EHR or its way of signing in has been turned off."""
    sign_in = sign_ins.find_sign_in(tx, digest)
    if sign_in and sign_in.ehr_url:
        return sign_in if find_ehr_by_url(tx, sign_in.ehr_url, sign_in.caller.site) else None
    return sign_in if sign_in and is_sign_in_allowed(tx, sign_in) else None


def _resolve_unsaved_sign_in(tx: Transaction, unsaved: UnsavedSignIn) -> SignIn | None:
    """Return the sign-in, unless something has since happened that revokes stored ones."""
    credentials = find_credentials(tx, unsaved.username)
    if credentials is None or credentials.password_hash != unsaved.password_hash:
        return None
    if was_disabled_since(tx, credentials.id, unsaved.created_at) or not are_passwords_allowed(tx):
        return None
    account = get_account(tx, credentials.id)
    caller = Caller(account.id, account.name, account.role, account.site)
    return SignIn(
        caller,
        created_at=unsaved.created_at,
        active_at=unsaved.created_at,
        site_titles=list_site_titles(tx),
    )


def _build_password_error() -> WrongPasswordError:
    return WrongPasswordError("The username or password is wrong.")
