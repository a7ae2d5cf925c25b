"""Routers for pages, with their sign-in guard, CSRF check and rate limit."""

import asyncio
from collections.abc import Awaitable, Callable
from secrets import compare_digest
from typing import Annotated

from fastapi import APIRouter, Depends, Request

from askless.auth.accounts.sign_ins import SignIn
from askless.auth.errors import ForbiddenError, TooManyRequestsError
from askless.auth.rate_limits import RouteGroup
from askless.context import Context
from askless.core.caller import SYSTEM, Role
from askless.core.secrets import derive_csrf_token
from askless.ehr.errors import LaunchExpiredError
from askless.ehr.service import find_ehr_by_url, list_ehrs
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.routing import Guard, GuardedRoute, get_client_address, get_runtime
from askless.web import cookies
from askless.web.authentication import find_valid_sign_in, record_activity
from askless.web.errors import SignedOutError, StaleFormError
from askless.web.launch_state import LAUNCH_PARAMETER, load_launch

MAX_FORM_FIELDS = 20_000  # enough for the editor of the longest instrument
# A page that refreshes itself sends this header, with the version that it shows. Such a request
# does not restart the sign-in's idle timeout.
UNATTENDED_HEADER = "askless-unattended"
# A 429 page costs as much to render as any other, so it is delayed to slow each connection.
REJECTION_DELAY_SECONDS = 0.1


def create_page_router(prefix: str = "", max_body_size: int | None = None) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        route_class=GuardedRoute,
        include_in_schema=False,
        max_body_size=max_body_size,
    )


def get_system_context(request: Request) -> Context:
    return Context(get_runtime(request), SYSTEM)


async def check_csrf(request: Request, secret: str) -> None:
    """Derive the token for the page's forms from `secret`, and reject a form that lacks it."""
    expected = request.state.csrf = derive_csrf_token(secret)
    if request.method in ("GET", "HEAD"):
        return
    if secret and request.headers.get("sec-fetch-site", "none") in ("same-origin", "none"):
        form = await request.form(max_fields=MAX_FORM_FIELDS, max_part_size=MAX_DOCUMENT_BYTES)
        if compare_digest(str(form.get("csrf")).encode(), expected.encode()):
            return
        await form.close()
    raise StaleFormError("This form is out of date. Go back, reload the page and try again.")


async def find_current_sign_in(request: Request) -> SignIn | None:
    secret = cookies.get_cookie(request, cookies.SIGN_IN)
    if not secret:
        return None
    return await find_valid_sign_in(get_system_context(request), secret)


async def count_unauthenticated_request(request: Request, group: RouteGroup = "pages") -> None:
    """Count a request that has no valid credential, and raise 429 past its address's limit."""
    rate_limiter = get_runtime(request).rate_limiter
    try:
        rate_limiter.count_unauthenticated_request(get_client_address(request), group)
    except TooManyRequestsError:
        await asyncio.sleep(REJECTION_DELAY_SECONDS)
        raise


def build_public_rate_limit(group: RouteGroup) -> Callable[[Request], Awaitable[None]]:
    """Return a dependency for public pages, which counts requests unless they are signed in."""

    async def apply_rate_limit(request: Request) -> None:
        if await find_current_sign_in(request) is None:
            await count_unauthenticated_request(request, group)

    return apply_rate_limit


async def allow_registered_frames(request: Request) -> None:
    """Let any registered EHR frame the reply, which must hold nothing of a patient."""
    if cookies.is_framed(request):
        ehrs = await get_system_context(request).read(list_ehrs)
        request.state.frame_origins = {origin for ehr in ehrs for origin in ehr.frame_origins}


class SignInGuard(Guard):
    def __init__(self, *roles: Role, accepts_launch: bool = False) -> None:
        self.roles, self.accepts_launch = roles, accepts_launch

    async def authorize_request(self, request: Request) -> Context:
        sign_in = await find_current_sign_in(request)
        is_in_launch = cookies.is_framed(request) or (
            self.accepts_launch and LAUNCH_PARAMETER in request.query_params
        )
        if sign_in is None:
            await count_unauthenticated_request(request)
            await allow_registered_frames(request)
            raise LaunchExpiredError() if is_in_launch else SignedOutError("Sign in to continue.")
        context = Context(get_runtime(request), sign_in.caller)
        if is_in_launch:
            await self._enter_launch(request, context, sign_in)
        secret = cookies.get_cookie(request, cookies.SIGN_IN)
        request.state.user, request.state.csrf = sign_in.caller, derive_csrf_token(secret)
        request.state.site_titles = sign_in.site_titles
        if sign_in.caller.role not in self.roles:
            raise ForbiddenError("Only an administrator can open this page.")
        await check_csrf(request, secret)
        if UNATTENDED_HEADER not in request.headers:
            await record_activity(context, secret, sign_in)
        return context

    async def _enter_launch(self, request: Request, context: Context, sign_in: SignIn) -> None:
        """Load the request's launch. A frame shows no page without one, so no other patient."""
        if cookies.is_framed(request):
            ehr = await context.read(find_ehr_by_url, sign_in.ehr_url or "")
            request.state.frame_origins = ehr.frame_origins if ehr else ()
        if not self.accepts_launch:
            raise LaunchExpiredError
        request.state.launch = await context.read(
            load_launch,
            request.query_params.get(LAUNCH_PARAMETER, ""),
            request.path_params,
        )


AdminPage = Annotated[Context, Depends(SignInGuard("admin"))]
StaffPage = Annotated[Context, Depends(SignInGuard("admin", "clinic"))]
# A staff page about one subject. During a launch, that is the launch's patient.
LaunchablePage = Annotated[Context, Depends(SignInGuard("admin", "clinic", accepts_launch=True))]
