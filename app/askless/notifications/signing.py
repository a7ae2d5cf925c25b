"""Signing secrets, and request signatures in the Standard Webhooks format."""

import base64
import secrets
from datetime import datetime, timedelta
from typing import TypedDict

from standardwebhooks import Webhook

from askless.core.clock import get_current_time

ROTATION_OVERLAP = timedelta(days=1)
MAX_PREVIOUS_SECRETS = 10  # bounds the size of the signature header


class PreviousSecret(TypedDict):
    secret: str
    expires_at: str


def generate_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def retire_secret(secret: str, previous: list[PreviousSecret] | None) -> list[PreviousSecret]:
    """Return the unexpired entries of `previous`, preceded by a new entry for `secret`.

    Earlier entries are kept because the receiver may not have been updated since their rotation.
    """
    retired = PreviousSecret(
        secret=secret, expires_at=(get_current_time() + ROTATION_OVERLAP).isoformat()
    )
    return [retired, *_filter_unexpired(previous)][:MAX_PREVIOUS_SECRETS]


def list_active_secrets(secret: str, previous: list[PreviousSecret] | None) -> list[str]:
    return [secret, *(entry["secret"] for entry in _filter_unexpired(previous))]


def build_signature_headers(
    message_id: str, body: str, active_secrets: list[str], sent_at: datetime
) -> dict[str, str]:
    """Return the headers of a request, with one signature for each of `active_secrets`."""
    signatures = (Webhook(secret).sign(message_id, sent_at, body) for secret in active_secrets)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": " ".join(signatures),
    }


def _filter_unexpired(previous: list[PreviousSecret] | None) -> list[PreviousSecret]:
    return [
        entry
        for entry in previous or ()
        if datetime.fromisoformat(entry["expires_at"]) > get_current_time()
    ]
