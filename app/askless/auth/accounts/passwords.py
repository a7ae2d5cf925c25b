"""Password hashing. It runs in threads, because Argon2 would block the event loop."""

import asyncio
import unicodedata
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from askless.auth.accounts.schemas import NewPassword

_HASHER = PasswordHasher()
# Argon2 uses 64 MiB per hash. Two threads cap peak memory at 128 MiB.
_EXECUTOR = ThreadPoolExecutor(2, "argon2")


async def hash_password(new_password: NewPassword) -> str:
    password = _normalize_password(new_password.password)
    return await asyncio.wrap_future(_EXECUTOR.submit(_HASHER.hash, password))


async def verify_password(password_hash: str | None, password: str) -> bool:
    """Return whether `password` matches. Pass `password_hash=None` for an unknown username."""
    password = _normalize_password(password)
    return await asyncio.wrap_future(_EXECUTOR.submit(_compare_hash, password_hash, password))


def _compare_hash(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        _HASHER.hash(password)  # takes as long, so timing does not reveal which usernames exist
        return False
    try:
        return _HASHER.verify(password_hash, password)
    except VerifyMismatchError:
        return False


def _normalize_password(password: str) -> str:
    """Apply NFKC, because keyboards encode accented characters differently."""
    return unicodedata.normalize("NFKC", password)
