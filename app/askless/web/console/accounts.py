"""Pages that invite users and manage their accounts."""

from fastapi import Request, Response

from askless.auth.accounts import links, service
from askless.auth.accounts.schemas import Account, AccountRequest, AccountUpdate, Link
from askless.context import Context
from askless.http.routing import get_public_url
from askless.web.forms.choices import build_access_controls
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, parse_form
from askless.web.forms.state import write_once
from askless.web.rendering import redirect_to, render_form, render_page
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Name

_LIST_PATH = "/admin/people"
router = create_page_router("/people")

_NAME_CONTROL = Control("name", "Name", "Alerts and reviews are recorded under it.", required=True)
_USERNAME_CONTROL = Control("username", "Username", "An email address will do.", required=True)


@router.get("")
async def show_accounts(request: Request, context: AdminPage) -> Response:
    return await _render_account_list(request, context, await _build_invitation_form(context))


@router.post("")
async def invite_user(request: Request, context: AdminPage) -> Response:
    form = await _build_invitation_form(context, await parse_form(request))
    with form.capture_errors(username_taken="username"):
        account, link = await write_once(
            request, context, links.invite_user, AccountRequest(**form.parse_values())
        )
        return _render_password_link(request, account, link)
    return await _render_account_list(request, context, form)


@router.get("/{account_id}")
async def show_account(request: Request, context: AdminPage, account_id: Name) -> Response:
    account = await context.read(service.get_account, account_id)
    form = await _build_update_form(context)
    form.set_values(account.model_dump())
    return render_form(request, "console/user_account.html", form, account=account)


@router.post("/{account_id}")
async def update_account(request: Request, context: AdminPage, account_id: Name) -> Response:
    form = await _build_update_form(context, await parse_form(request))
    with form.capture_errors(own_account="role"):
        await context.write(
            service.update_account, account_id, AccountUpdate(**form.parse_values())
        )
        return redirect_to(request, _LIST_PATH, "The account is saved.")
    account = await context.read(service.get_account, account_id)
    return render_form(request, "console/user_account.html", form, account=account)


@router.post("/{account_id}/link")
async def issue_password_link(request: Request, context: AdminPage, account_id: Name) -> Response:
    account, link = await write_once(request, context, links.create_password_link, account_id)
    return _render_password_link(request, account, link)


@router.post("/{account_id}/disable")
async def disable_account(request: Request, context: AdminPage, account_id: Name) -> Response:
    await context.write(service.disable_account, account_id)
    return redirect_to(request, _LIST_PATH, "The account is disabled, and signed out everywhere.")


@router.post("/{account_id}/enable")
async def enable_account(request: Request, context: AdminPage, account_id: Name) -> Response:
    await context.write(service.enable_account, account_id)
    return redirect_to(request, _LIST_PATH, "The account is enabled.")


async def _build_invitation_form(context: Context, data: FormData | None = None) -> Form:
    return Form([_NAME_CONTROL, _USERNAME_CONTROL, *await build_access_controls(context)], data)


async def _build_update_form(context: Context, data: FormData | None = None) -> Form:
    return Form([_NAME_CONTROL, *await build_access_controls(context)], data)


async def _render_account_list(request: Request, context: Context, form: Form) -> Response:
    accounts = await context.read(service.list_all_accounts)
    return render_form(request, "console/user_accounts.html", form, accounts=accounts)


def _render_password_link(request: Request, account: Account, link: Link) -> Response:
    url = get_public_url(request) + link.path
    return render_page(request, "console/password_link.html", account=account, link=link, url=url)
