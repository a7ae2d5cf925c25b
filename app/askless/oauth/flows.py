"""Authorization code flows in progress. Each belongs to one browser, and completes once."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from askless.auth.accounts.errors import SignInRefusedError
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest, generate_secret
from askless.database.transaction import Transaction
from askless.oauth.tables import code_flows

FLOW_LIFETIME = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class FlowKey:
    """What a callback must present. With `redirect_uri`, no server can complete another's flow."""

    state: str = field(repr=False)
    browser_secret: str = field(repr=False)
    redirect_uri: str

    @property
    def digest(self) -> str:
        return compute_digest(repr((self.state, self.browser_secret, self.redirect_uri)))


@dataclass(frozen=True, slots=True)
class Flow:
    key: FlowKey
    nonce: str = field(repr=False)
    code_verifier: str = field(repr=False)
    next_path: str | None
    min_auth_time: datetime | None  # if set, an earlier sign-in at the provider does not count


def create_flow(
    tx: Transaction, redirect_uri: str, next_path: str | None, *, requires_login: bool
) -> Flow:
    current_time = get_current_time()
    tx.execute(code_flows.delete().where(code_flows.c.expires_at <= current_time))
    flow = Flow(
        FlowKey(generate_secret(""), generate_secret(""), redirect_uri),
        nonce=generate_secret(""),
        code_verifier=generate_secret(""),
        next_path=next_path,
        min_auth_time=current_time if requires_login else None,
    )
    tx.insert(
        code_flows,
        digest=flow.key.digest,
        nonce=flow.nonce,
        code_verifier=flow.code_verifier,
        next_path=next_path,
        min_auth_time=flow.min_auth_time,
        expires_at=current_time + FLOW_LIFETIME,
    )
    return flow


def consume_flow(tx: Transaction, key: FlowKey) -> Flow:
    """Delete and return the flow of `key`."""
    is_current = (code_flows.c.digest == key.digest) & (
        code_flows.c.expires_at > get_current_time()
    )
    row = tx.execute(code_flows.delete().where(is_current).returning(code_flows)).first()
    if row is None:
        raise SignInRefusedError(
            "This sign-in has expired, was already used, or began in another browser. Start again."
        )
    return Flow(key, row.nonce, row.code_verifier, row.next_path, row.min_auth_time)
