"""The browser's part of the code flow, for single sign-on and for an EHR launch."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request, Response

from askless.audit.service import record_audit_entry
from askless.auth.accounts.errors import SignInRefusedError
from askless.core.secrets import compute_digest
from askless.http.routing import get_public_url
from askless.oauth.flows import FLOW_LIFETIME, Flow, FlowKey, consume_flow, create_flow
from askless.oauth.oidc import RelyingParty
from askless.web import cookies
from askless.web.rendering import redirect_to
from askless.web.routing import get_system_context


async def redirect_to_provider(
    request: Request,
    party: RelyingParty,
    callback_path: str,
    parameters: dict[str, str],
    *,
    next_path: str | None = None,
    requires_login: bool = False,
) -> Response:
    """Start a flow. It has a cookie of its own, so that several can run in one browser."""
    redirect_uri = get_public_url(request) + callback_path
    flow = await get_system_context(request).write(
        create_flow, redirect_uri, next_path, requires_login=requires_login
    )
    response = redirect_to(request, party.build_authorization_url(flow, **parameters))
    cookies.set_cookie(
        request,
        response,
        _get_cookie_name(flow.key.state),
        flow.key.browser_secret,
        path=callback_path,
        max_age=int(FLOW_LIFETIME.total_seconds()),
    )
    return response


@asynccontextmanager
async def resume_flow(request: Request, callback_path: str) -> AsyncIterator[Flow]:
    """Consume and yield the flow of a callback, and audit a refusal that the block raises."""
    context, state = get_system_context(request), request.query_params.get("state", "")
    browser_secret = cookies.get_cookie(request, _get_cookie_name(state))
    key = FlowKey(state, browser_secret, get_public_url(request) + callback_path)
    flow = await context.write(consume_flow, key)
    try:
        yield flow
    except SignInRefusedError as error:
        await context.read(record_audit_entry, "account.refuse_sign_in", reason=error.detail)
        raise


def _get_cookie_name(state: str) -> str:
    return cookies.FLOW_PREFIX + compute_digest(state)[:16]
