"""The REST routes of API keys."""

from askless.auth import keys
from askless.auth.schemas import KeyRequest, KeyView, NewKey
from askless.database.errors import NameConflictError
from askless.database.paging import Page
from askless.http.declarations import declare_errors
from askless.http.path_parameters import KeyId
from askless.http.routing import Admin, PagingQuery, create_api_router

router = create_api_router("/v1/keys", "Keys")


@router.post("", status_code=201)
@declare_errors(NameConflictError)
async def create_key(context: Admin, request: KeyRequest) -> NewKey:
    return await context.write(keys.create_key, request)


@router.get("")
async def list_keys(context: Admin, paging: PagingQuery) -> Page[KeyView]:
    return await context.read(keys.list_keys, paging)


@router.delete("/{key_id}")
async def revoke_key(context: Admin, key_id: KeyId) -> KeyView:
    """Revoke a key. Every replica rejects it within seconds."""
    revoked = await context.write(keys.revoke_key, key_id)
    context.runtime.authenticator.clear_cache()
    return revoked
