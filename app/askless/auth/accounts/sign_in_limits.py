"""Limits on password attempts, counted in the database so that replicas share them."""

from datetime import datetime, timedelta
from math import ceil

from askless.auth.accounts.errors import TooManyAttemptsError
from askless.auth.accounts.tables import sign_in_attempts
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest
from askless.database.database import Database
from askless.database.transaction import Transaction

WINDOW = timedelta(minutes=15)
# The lowest limit is per pair, so that a client elsewhere cannot cheaply lock a clinician out.
PER_USERNAME_AT_ADDRESS = 5
PER_USERNAME = 50
PER_ADDRESS = 200

_COLUMNS = sign_in_attempts.c


def count_attempt(tx: Transaction, username: str, address: str) -> None:
    """Count an attempt, or raise if it exceeds a limit.

    Call it before verifying the password, or concurrent attempts would all be verified.
    """
    tx.acquire_advisory_lock(sign_in_attempts.name)
    for key, limit in get_attempt_limits(username, address).items():
        has_key = _COLUMNS.digest == key
        tx.execute(
            sign_in_attempts.delete().where(has_key, _COLUMNS.resets_at <= get_current_time())
        )
        tx.insert_if_absent(
            sign_in_attempts, digest=key, attempts=0, resets_at=get_current_time() + WINDOW
        )
        increment = sign_in_attempts.update().where(has_key).values(attempts=_COLUMNS.attempts + 1)
        row = tx.execute(increment.returning(sign_in_attempts)).one()
        if row.attempts > limit:
            raise build_lockout_error(row.resets_at)


def reset_failed_attempts(tx: Transaction, username: str, address: str) -> None:
    """Uncount a successful attempt, and clear the failures of this username at this address."""
    tx.acquire_advisory_lock(sign_in_attempts.name)
    *shared_keys, pair_key = get_attempt_limits(username, address)
    decrement = sign_in_attempts.update().values(attempts=_COLUMNS.attempts - 1)
    tx.execute(decrement.where(_COLUMNS.digest.in_(shared_keys)))
    tx.execute(sign_in_attempts.update().filter_by(digest=pair_key).values(attempts=0))


def delete_expired_attempts(database: Database) -> None:
    with database.begin_write() as tx:
        tx.acquire_advisory_lock(sign_in_attempts.name)
        tx.execute(sign_in_attempts.delete().where(_COLUMNS.resets_at <= get_current_time()))


def get_attempt_limits(username: str, address: str) -> dict[str, int]:
    """Return the limit of each counter that an attempt increments. The pair's counter is last."""
    return {
        compute_digest(f"address:{address}"): PER_ADDRESS,
        compute_digest(f"username:{username}"): PER_USERNAME,
        compute_digest(f"pair:{address} {username}"): PER_USERNAME_AT_ADDRESS,
    }


def build_lockout_error(resets_at: datetime) -> TooManyAttemptsError:
    minutes = ceil((resets_at - get_current_time()) / timedelta(minutes=1))
    detail = f"There were too many wrong passwords. Try again in {minutes} min."
    return TooManyAttemptsError(detail)
