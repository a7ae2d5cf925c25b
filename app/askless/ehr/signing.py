"""The installation's signing keys, which authenticate it to every EHR.

The JOSE libraries are imported at the point of use, since most installations have no EHR.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import select

from askless.audit.service import record_audit_entry
from askless.core.ehrs import SigningAlgorithm
from askless.database.transaction import Transaction
from askless.ehr.tables import signing_keys

JWKS_PATH = "/.well-known/jwks.json"
ASSERTION_LIFETIME_SECONDS = 240  # SMART allows 300, and the clocks may differ


@dataclass(frozen=True, slots=True)
class SigningKey:
    algorithm: SigningAlgorithm
    public_jwk: dict[str, Any]
    private_pem: str = field(repr=False)


def generate_signing_keys() -> list[SigningKey]:
    """Return a new key for each algorithm. It is too slow for a request's write transaction."""
    from joserfc.jwk import ECKey, RSAKey

    keys: dict[SigningAlgorithm, RSAKey | ECKey] = {
        "RS384": RSAKey.generate_key(2048, auto_kid=True),
        "ES384": ECKey.generate_key("P-384", auto_kid=True),
    }
    return [
        SigningKey(
            algorithm,
            dict(key.as_dict(private=False, alg=algorithm, use="sig")),
            key.as_pem(private=True).decode(),
        )
        for algorithm, key in keys.items()
    ]


def add_missing_signing_keys(tx: Transaction, keys: list[SigningKey]) -> None:
    for key in keys:
        tx.insert_if_absent(
            signing_keys,
            algorithm=key.algorithm,
            public_jwk=key.public_jwk,
            private_pem=key.private_pem,
        )


def replace_signing_keys(tx: Transaction, keys: list[SigningKey]) -> None:
    """Withdraw the current keys at once. An EHR fetches the key set again for an unknown `kid`."""
    tx.execute(signing_keys.delete())
    add_missing_signing_keys(tx, keys)
    record_audit_entry(tx, "ehr.replace_keys")


def get_signing_key(tx: Transaction, algorithm: SigningAlgorithm) -> SigningKey:
    """Return a key. The keys are created with the first registered EHR."""
    return SigningKey(
        **tx.execute(select(signing_keys).filter_by(algorithm=algorithm)).one()._asdict()
    )


def list_public_keys(tx: Transaction) -> list[dict[str, Any]]:
    query = select(signing_keys.c.public_jwk).order_by(signing_keys.c.algorithm.desc())
    return list(tx.execute(query).scalars())


def build_client_assertion(key: SigningKey, client_id: str, token_endpoint: str) -> dict[str, str]:
    """Return the form fields of `private_key_jwt` client authentication (RFC 7523)."""
    from authlib.oauth2.rfc7523 import JWTBearerClientAssertion, private_key_jwt_sign

    assertion = private_key_jwt_sign(
        _import_private_key(key.private_pem, key.public_jwk["kty"]),
        client_id,
        token_endpoint,
        alg=key.algorithm,
        header={"typ": "JWT", "kid": key.public_jwk["kid"]},
        expires_in=ASSERTION_LIFETIME_SECONDS,
    )
    return {
        "client_assertion_type": JWTBearerClientAssertion.CLIENT_ASSERTION_TYPE,
        "client_assertion": assertion,
    }


@lru_cache(8)
def _import_private_key(private_pem: str, key_type: Literal["RSA", "EC"]) -> object:
    """Parse a key once, because validating an RSA key blocks the event loop for 50 ms or more."""
    from joserfc.jwk import import_key

    return import_key(private_pem, key_type)
