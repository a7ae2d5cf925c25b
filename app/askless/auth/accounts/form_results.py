"""The encrypted results of forms that must not run twice. They end with their sign-in."""

from sqlalchemy import select

from askless.auth.accounts.tables import form_results
from askless.core.secrets import compute_digest
from askless.database.transaction import Transaction


def claim_form(tx: Transaction, sign_in_secret: str, form_digest: str) -> str | None:
    """Return the stored result of a form, or None if this transaction is the first to run it."""
    sign_in_digest = compute_digest(sign_in_secret)
    if tx.insert_if_absent(form_results, digest=form_digest, sign_in_digest=sign_in_digest):
        return None
    query = select(form_results.c.encrypted_result).filter_by(digest=form_digest)
    encrypted_result: str = tx.execute(query).scalar_one()
    return encrypted_result


def save_form_result(tx: Transaction, form_digest: str, encrypted_result: str) -> None:
    update = form_results.update().filter_by(digest=form_digest)
    tx.execute(update.values(encrypted_result=encrypted_result))
