"""Exchanging a patient's link for a cookie that reaches only that link's pages."""

import time
from typing import Annotated

from fastapi import Depends, Request, Response

from askless.auth.tokens import retire_tablet_token
from askless.context import Context
from askless.core.errors import ServiceError
from askless.core.secrets import compute_digest
from askless.http.problems import build_error_response
from askless.http.routing import Guard, get_client_address, get_runtime, set_identified_caller
from askless.languages.service import list_uploaded_translators
from askless.sessions.errors import TabletLockedError
from askless.web import cookies
from askless.web.authentication import end_sign_in
from askless.web.error_pages import render_error_page
from askless.web.errors import LinkClosedError, LinkNeededError
from askless.web.rendering import redirect_to
from askless.web.routing import check_csrf, count_unauthenticated_request, get_system_context

# The longest that browsers allow. A device stays known as shared between clinic days.
DEVICE_COOKIE_SECONDS = 400 * 24 * 3600
ERROR_TRANSLATORS_TTL_SECONDS = 30


def get_page_path(token: str) -> str:
    """Each token has its own address and cookie path, so two in one browser never mix."""
    return f"/q/{compute_digest(f'page:{token}')[:16]}"


def get_token(request: Request) -> str:
    return request.cookies.get(cookies.PATIENT, "")


def set_token_cookie(request: Request, response: Response, token: str) -> None:
    max_age = int(get_runtime(request).settings.session_idle_hours * 3600)
    path = get_page_path(token)
    cookies.set_cookie(request, response, cookies.PATIENT, token, path=path, max_age=max_age)


async def open_questionnaire(request: Request, token: str) -> Response:
    """Redirect to a link's pages. It consumes nothing, since previews and scanners open links.

    On a shared device it closes the last patient's pages, even if this link turns out invalid.
    """
    last_tablet_token = request.cookies.get(cookies.TABLET)
    if last_tablet_token and last_tablet_token != token:
        await get_system_context(request).write(retire_tablet_token, last_tablet_token)
    try:
        context = await _authenticate_token(request, token)
    except ServiceError as error:
        response = build_error_response(render_error_page, request, error)
    else:
        response = redirect_to(request, get_page_path(token))
        set_token_cookie(request, response, token)
        if context.caller.tablet_since:
            _set_device_cookie(request, response, cookies.TABLET, token)
        if await _sign_out_staff(request, context):
            response.delete_cookie(cookies.SIGN_IN)
    _set_device_cookie(request, response, cookies.LAST_LINK, get_page_path(token))
    return response


def close_link_on_device(request: Request, response: Response) -> None:
    """Make a shared device reject the current link's pages, until a link is opened again."""
    _set_device_cookie(request, response, cookies.LAST_LINK, "closed")


class PatientLinkGuard(Guard):
    roles = ("patient",)

    async def authorize_request(self, request: Request) -> Context:
        token, page_path = get_token(request), f"/q/{request.path_params['handle']}"
        if get_page_path(token) != page_path:
            await count_unauthenticated_request(request)
            await _refresh_error_translators(request)
            raise LinkNeededError("Open the link from your clinic again.")
        context = await _authenticate_token(request, token)
        is_shared_device = cookies.TABLET in request.cookies
        if is_shared_device and request.cookies.get(cookies.LAST_LINK, page_path) != page_path:
            raise TabletLockedError("Another link was opened on this device.")
        await check_csrf(request, token)
        await _sign_out_staff(request, context)
        return context


PatientPage = Annotated[Context, Depends(PatientLinkGuard())]


async def _authenticate_token(request: Request, token: str) -> Context:
    """It bypasses the authenticator's cache, because in a series a token moves between sessions."""
    await _refresh_error_translators(request)
    runtime = get_runtime(request)
    caller = await runtime.authenticator.find_uncached_patient(token, get_client_address(request))
    set_identified_caller(request, caller)
    if caller is None:
        await count_unauthenticated_request(request)
    if caller is None or caller.is_retired:
        is_on_tablet = cookies.TABLET in request.cookies and token == get_token(request)
        error_class = TabletLockedError if is_on_tablet else LinkClosedError
        raise error_class("Ask for a new link.")
    return Context(runtime, caller)


async def _refresh_error_translators(request: Request) -> None:
    runtime = get_runtime(request)
    if time.monotonic() >= runtime.error_translators_expiry:
        runtime.error_translators_expiry = time.monotonic() + ERROR_TRANSLATORS_TTL_SECONDS
        context = get_system_context(request)
        runtime.error_translators = await context.read(list_uploaded_translators)


def _set_device_cookie(request: Request, response: Response, name: str, value: str) -> None:
    cookies.set_cookie(request, response, name, value, max_age=DEVICE_COOKIE_SECONDS)


async def _sign_out_staff(request: Request, context: Context) -> bool:
    """A browser that shows a questionnaire is in a patient's hands."""
    if secret := request.cookies.get(cookies.SIGN_IN):
        await end_sign_in(context, secret)
    return bool(secret)
