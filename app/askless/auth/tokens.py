"""Patient tokens. Each answers one session at a time.

A token that is replaced or locked is retired, and not deleted. For `late_alert_days` it still
identifies its session, so that an alerting answer from an outdated page is not lost.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import ColumnElement, bindparam, select

from askless.auth.tables import tokens
from askless.core.caller import Caller
from askless.core.clock import get_current_time
from askless.core.secrets import compute_digest, derive_csrf_token, generate_secret
from askless.database.paging import AnyRow
from askless.database.transaction import Transaction

TOKEN_PREFIX = "ask_token_"

_SELECT_BY_DIGESTS = select(tokens).where(tokens.c.digest.in_(bindparam("digests")))


def issue_token(tx: Transaction, session_id: str, *, tablet: bool) -> str:
    token = generate_secret(TOKEN_PREFIX)
    tx.insert(
        tokens,
        digest=compute_digest(token),
        csrf_digest=compute_digest(derive_csrf_token(token)),
        session_id=session_id,
        tablet=tablet,
        created_at=get_current_time(),
    )
    return token


def move_token(tx: Transaction, token: str, session_id: str) -> None:
    """Point a token at the next session of its series, and restart a tablet's idle timeout."""
    update = tokens.update().filter_by(digest=compute_digest(token))
    tx.execute(update.values(session_id=session_id, created_at=get_current_time()))


def retire_session_tokens(tx: Transaction, session_ids: Collection[str]) -> None:
    _retire_tokens(tx, tokens.c.session_id.in_(session_ids))


def retire_tablet_token(tx: Transaction, token: str) -> None:
    """Retire `token` if it is a tablet's. A link for the patient's own device stays valid."""
    _retire_tokens(tx, (tokens.c.digest == compute_digest(token)) & tokens.c.tablet)


def find_token_callers(tx: Transaction, presented: Collection[str]) -> dict[str, Caller]:
    """Map each known token in `presented` to its holder."""
    if not presented:
        return {}
    tokens_by_digest = {compute_digest(token): token for token in presented}
    rows = tx.execute(_SELECT_BY_DIGESTS, {"digests": list(tokens_by_digest)})
    return {tokens_by_digest[row.digest]: _build_caller(row) for row in rows if _is_known(tx, row)}


def find_csrf_caller(tx: Transaction, csrf_token: str) -> Caller | None:
    """Return the patient whose page had `csrf_token`, with the rights of a retired token."""
    row = tx.execute(select(tokens).filter_by(csrf_digest=compute_digest(csrf_token))).first()
    return replace(_build_caller(row), is_retired=True) if row and _is_known(tx, row) else None


def _retire_tokens(tx: Transaction, condition: ColumnElement[bool]) -> None:
    is_current = tokens.c.retired_at.is_(None)
    tx.execute(tokens.update().where(condition, is_current).values(retired_at=get_current_time()))


def _is_known(tx: Transaction, row: AnyRow) -> bool:
    window = timedelta(days=tx.settings.late_alert_days)
    return row.retired_at is None or get_current_time() < row.retired_at + window


def _build_caller(row: AnyRow) -> Caller:
    return Caller(
        id="patient",
        name="Patient",
        role="patient",
        session_id=row.session_id,
        tablet_since=row.created_at if row.tablet else None,
        is_retired=row.retired_at is not None,
    )
