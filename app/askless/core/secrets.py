"""Random secrets and their digests. With 256 bits of entropy, a fast hash protects them at rest."""

import hashlib
import secrets
from base64 import urlsafe_b64encode
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


def generate_secret(prefix: str) -> str:
    return prefix + secrets.token_urlsafe(32)


def compute_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def compute_respondent_id(site: str, subject: str | None, system: str | None) -> str | None:
    """Return a digest that links the dataset rows of one subject without naming them."""
    if not subject:
        return None
    return compute_digest(f"{site}/{subject}\n{system}" if system else f"{site}/{subject}")[:32]


def derive_csrf_token(secret: str) -> str:
    """Derive the CSRF token from a cookie's `secret`, which another origin cannot read."""
    return compute_digest(f"csrf:{secret}")


def derive_cipher(secret: str) -> "Fernet":
    """Derive a cipher from `secret`, which the digest that the database holds does not reveal."""
    from cryptography.fernet import Fernet  # 6 MB that workers and child processes do not need

    return Fernet(urlsafe_b64encode(bytes.fromhex(compute_digest(f"cipher:{secret}"))))
