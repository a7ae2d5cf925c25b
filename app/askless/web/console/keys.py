"""Pages that create and revoke API keys."""

from fastapi import Request, Response

from askless.auth import keys
from askless.auth.schemas import KeyRequest
from askless.context import Context
from askless.core.clock import get_current_time
from askless.database.paging import Paging
from askless.http.routing import PagingQuery
from askless.web.forms.choices import build_access_controls
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, parse_form
from askless.web.forms.state import write_once
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

router = create_page_router("/keys")

_NAME_CONTROL = Control(
    "name", "What is it for?", "Whatever the key does is recorded under this name.", required=True
)
_EXPIRY_CONTROL = Control(
    "expires_in_days",
    "Days until it expires",
    "Leave it blank for a key that never expires.",
    "number",
)


@router.get("")
async def show_keys(request: Request, context: AdminPage, paging: PagingQuery) -> Response:
    return await _render_key_list(request, context, paging, await _build_form(context))


@router.post("")
async def create_key(request: Request, context: AdminPage) -> Response:
    form = await _build_form(context, await parse_form(request))
    with form.capture_errors(name_conflict="name"):
        key = await write_once(request, context, keys.create_key, KeyRequest(**form.parse_values()))
        return render_page(request, "console/key.html", key=key)
    return await _render_key_list(request, context, Paging(), form)


@router.post("/{key_id}/revoke")
async def revoke_key(request: Request, context: AdminPage, key_id: Name) -> Response:
    await context.write(keys.revoke_key, key_id)
    context.runtime.authenticator.clear_cache()
    return redirect_to(request, "/admin/keys", "The key is revoked.")


async def _build_form(context: Context, data: FormData | None = None) -> Form:
    return Form([_NAME_CONTROL, *await build_access_controls(context), _EXPIRY_CONTROL], data)


async def _render_key_list(
    request: Request, context: Context, paging: Paging, form: Form
) -> Response:
    page = await context.read(keys.list_keys, paging)
    return render_form(request, "console/keys.html", form, page=page, now=get_current_time())
