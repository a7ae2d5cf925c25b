"""State that outlives one form submission, encrypted with a key that only its browser can supply.

The key derives from the sign-in cookie, of which the database holds only a digest.
"""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar, get_type_hints

import orjson
from cryptography.fernet import Fernet
from fastapi import Request
from pydantic import TypeAdapter

from askless.auth.accounts.form_results import claim_form, save_form_result
from askless.context import Context
from askless.core.secrets import compute_digest, derive_cipher
from askless.database.transaction import Transaction
from askless.web import cookies

P = ParamSpec("P")
T = TypeVar("T")

FORM_ID_FIELD = "form_id"


def get_cipher(request: Request) -> Fernet:
    """Return the cipher of the request's sign-in."""
    secret = cookies.get_cookie(request, cookies.SIGN_IN)
    assert secret
    return derive_cipher(secret)


async def write_once(
    request: Request,
    context: Context,
    work: Callable[Concatenate[Transaction, P], T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run `work` as a write, or return its earlier result if this form was already submitted.

    It is for a page that shows a new secret, which a reload must neither repeat nor replace.
    A form counts as the same if its `FORM_ID_FIELD` and all its other fields are.
    """
    form = await request.form()
    if FORM_ID_FIELD not in form:
        return await context.write(work, *args, **kwargs)
    secret, cipher = cookies.get_cookie(request, cookies.SIGN_IN), get_cipher(request)
    contents = orjson.dumps([request.url.path, form.multi_items()], default=str).decode()
    form_digest = compute_digest(f"{secret}:{contents}")
    adapter = TypeAdapter[T](get_type_hints(work)["return"])

    def run_once(tx: Transaction) -> T:
        if (encrypted := claim_form(tx, secret, form_digest)) is not None:
            return adapter.validate_json(cipher.decrypt(encrypted))
        result = work(tx, *args, **kwargs)
        save_form_result(tx, form_digest, cipher.encrypt(adapter.dump_json(result)).decode())
        return result

    return await context.write(run_once)
