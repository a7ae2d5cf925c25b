"""Pages that sign in, sign out and set a password."""

import re
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from askless.auth.accounts import links, passwords
from askless.auth.accounts.schemas import AccountRequest, NewPassword
from askless.auth.accounts.service import get_account, has_administrator
from askless.auth.accounts.sign_on import are_passwords_allowed, find_provider
from askless.context import Context
from askless.core.secrets import derive_csrf_token, generate_secret
from askless.database.transaction import Transaction
from askless.http.bodies import SMALL_BODY_BYTES
from askless.http.routing import get_client_address
from askless.web import authentication, cookies
from askless.web.forms.form import Form, parse_form
from askless.web.launch_state import LAUNCH_PARAMETER
from askless.web.rendering import PAGE_HEADERS, redirect_to, render_form, render_page
from askless.web.routing import (
    LaunchablePage,
    StaffPage,
    allow_registered_frames,
    build_public_rate_limit,
    check_csrf,
    create_page_router,
    find_current_sign_in,
    get_system_context,
)

router = create_page_router(max_body_size=SMALL_BODY_BYTES)

HOME_PATH = "/worklist"
SIGNED_OUT_SECONDS = 30 * 24 * 3600  # meant to outlast a session at the identity provider
PUBLIC = [Depends(build_public_rate_limit("sign_in"))]
_LOCAL_PATH = re.compile(rf"(/[\w.-]+)+(\?{LAUNCH_PARAMETER}=[\w-]+)?", re.ASCII)
NextPath = Annotated[str, Query(alias="next")]


@router.get("/", dependencies=PUBLIC)
async def redirect_to_home(request: Request) -> Response:
    return redirect_to(request, HOME_PATH)


@router.get("/sign-in", dependencies=PUBLIC)
async def show_sign_in(request: Request) -> Response:
    return await _render_sign_in_form(request, Form())


@router.post("/sign-in", dependencies=PUBLIC)
async def sign_in(request: Request, next_path: NextPath = HOME_PATH) -> Response:
    form = Form(data=await parse_form(request))
    with form.capture_errors():
        await check_csrf(request, request.cookies.get(cookies.CSRF_SECRET, ""))
        secret = await authentication.sign_in_with_password(
            get_system_context(request),
            form.get_text("username"),
            form.get_text("password"),
            get_client_address(request),
        )
        return await redirect_signed_in(request, secret, sanitize_next_path(next_path))
    return await _render_sign_in_form(request, form)


@router.post("/sign-out")
async def sign_out(request: Request, context: StaffPage) -> Response:
    await authentication.end_sign_in(context, request.cookies[cookies.SIGN_IN])
    response = redirect_to(request, "/sign-in", "You are signed out.")
    response.delete_cookie(cookies.SIGN_IN)
    cookies.set_cookie(request, response, cookies.SIGNED_OUT, "1", max_age=SIGNED_OUT_SECONDS)
    return response


@router.get("/idle", dependencies=[*PUBLIC, Depends(allow_registered_frames)])
async def show_idle(request: Request, next_path: NextPath = HOME_PATH) -> Response:
    """Replace an idle page. This neither renews the sign-in nor ends it for other tabs."""
    signed_in = await find_current_sign_in(request) is not None
    return render_page(
        request, "accounts/idle.html", signed_in=signed_in, next_path=sanitize_next_path(next_path)
    )


@router.get("/still-here")
async def renew_sign_in(_context: LaunchablePage) -> Response:
    return Response(status_code=204, headers=PAGE_HEADERS)


@router.get("/welcome/{secret}", dependencies=PUBLIC)
async def show_welcome(request: Request, secret: str) -> Response:
    account = await get_system_context(request).read(links.get_link_account, secret)
    return _render_public_form(request, "accounts/welcome.html", Form(), account=account)


@router.post("/welcome/{secret}", dependencies=PUBLIC)
async def accept_welcome(request: Request, secret: str) -> Response:
    """Set the password of the link's account, or create the first administrator."""
    context, form = get_system_context(request), Form(data=await parse_form(request))
    account = await context.read(links.get_link_account, secret)
    with form.capture_errors():
        await check_csrf(request, request.cookies.get(cookies.CSRF_SECRET, ""))
        administrator = None if account else _parse_administrator(form)
        password_hash = await passwords.hash_password(_parse_new_password(form))
        sign_in_secret = await context.write(
            links.redeem_link, secret, password_hash, administrator
        )
        path = HOME_PATH if account else "/start"
        return await redirect_signed_in(request, sign_in_secret, path)
    return _render_public_form(request, "accounts/welcome.html", form, account=account)


@router.get("/account")
async def show_account(request: Request, context: StaffPage) -> Response:
    return await _render_account_form(request, context, Form())


@router.post("/account")
async def change_password(request: Request, context: StaffPage) -> Response:
    form = Form(data=await parse_form(request))
    with form.capture_errors():
        current_password, new_password = form.get_text("current"), _parse_new_password(form)
        secret = await authentication.change_password(
            context, current_password, new_password, get_client_address(request)
        )
        return await redirect_signed_in(request, secret, "/account", "Your password is changed.")
    return await _render_account_form(request, context, form)


def _parse_administrator(form: Form) -> AccountRequest:
    name, username = form.get_text("name"), form.get_text("username")
    return AccountRequest(role="admin", name=name, username=username)


def _parse_new_password(form: Form) -> NewPassword:
    return NewPassword(password=form.get_text("password"), repeated=form.get_text("repeated"))


async def _render_account_form(request: Request, context: Context, form: Form) -> Response:
    account = await context.read(get_account, context.caller.id)
    return render_form(request, "accounts/account.html", form, account=account)


async def _render_sign_in_form(request: Request, form: Form) -> Response:
    methods = await get_system_context(request).read(_get_sign_in_methods)
    return _render_public_form(request, "accounts/sign_in.html", form, **methods)


def _get_sign_in_methods(tx: Transaction) -> dict[str, bool]:
    has_sign_on = find_provider(tx) is not None
    return {
        "has_sign_on": has_sign_on,
        "has_passwords": are_passwords_allowed(tx),
        "is_set_up": has_sign_on or has_administrator(tx),
    }


def _render_public_form(request: Request, template: str, form: Form, **values: Any) -> Response:
    """Render a form without a sign-in. Its CSRF token derives from a cookie of its own."""
    csrf_secret = request.cookies.get(cookies.CSRF_SECRET) or generate_secret("")
    request.state.csrf = derive_csrf_token(csrf_secret)
    response = render_form(request, template, form, **values)
    if csrf_secret != request.cookies.get(cookies.CSRF_SECRET):
        cookies.set_cookie(request, response, cookies.CSRF_SECRET, csrf_secret)
    return response


async def redirect_signed_in(
    request: Request, secret: str, path: str, flash: str | None = None
) -> Response:
    """Redirect to `path`, and replace the browser's sign-in with the one of `secret`."""
    if previous_secret := cookies.get_cookie(request, cookies.SIGN_IN):
        await authentication.end_sign_in(get_system_context(request), previous_secret)
    response = redirect_to(request, path, flash)
    cookies.set_cookie(request, response, cookies.SIGN_IN, secret)
    if cookies.SIGNED_OUT in request.cookies:
        response.delete_cookie(cookies.SIGNED_OUT)
    return response


def sanitize_next_path(next_path: str) -> str:
    """Return `next_path` if it is a plain local path, which prevents an open redirect."""
    return next_path if _LOCAL_PATH.fullmatch(next_path) else HOME_PATH
