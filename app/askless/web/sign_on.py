"""Single sign-on: the redirect to the identity provider, and its callback."""

from fastapi import Request, Response

from askless.auth.accounts.errors import SignInRefusedError, SignOnOffError
from askless.auth.accounts.external import Identity, end_external_sign_ins, save_external_account
from askless.auth.accounts.service import lock_accounts
from askless.auth.accounts.sign_ins import sign_in
from askless.auth.accounts.sign_on import find_provider
from askless.core.identity_providers import IdentityProvider
from askless.database.transaction import Transaction
from askless.oauth.oidc import Claims
from askless.oauth.sign_on import build_identity, fetch_claims, find_access_rule, open_relying_party
from askless.web import cookies
from askless.web.code_flow import redirect_to_provider, resume_flow
from askless.web.routing import create_page_router, find_current_sign_in, get_system_context
from askless.web.sign_in import HOME_PATH, PUBLIC, NextPath, redirect_signed_in, sanitize_next_path

router = create_page_router()

CALLBACK_PATH = "/sign-on/callback"


@router.get("/sign-on", dependencies=PUBLIC)
async def start_sign_on(request: Request, next_path: NextPath = HOME_PATH) -> Response:
    context = get_system_context(request)
    provider = await context.read(get_provider)
    requires_login = await _may_have_changed_user(request)
    async with open_relying_party(provider, context.runtime.settings) as party:
        return await redirect_to_provider(
            request,
            party,
            CALLBACK_PATH,
            {},
            next_path=sanitize_next_path(next_path),
            requires_login=requires_login,
        )


@router.get(CALLBACK_PATH, dependencies=PUBLIC)
async def finish_sign_on(request: Request) -> Response:
    context = get_system_context(request)
    provider = await context.read(get_provider)
    async with (
        resume_flow(request, CALLBACK_PATH) as flow,
        open_relying_party(provider, context.runtime.settings) as party,
    ):
        authorization = await party.complete_flow(flow, request.query_params)
        claims = await fetch_claims(party, provider, authorization)
        identity = build_identity(claims, "user")
        secret = await context.write(_sign_in_if_mapped, identity, claims)
        if secret is None:
            raise SignInRefusedError(
                f"No rule gives {identity.login[:200]} access to Askless. Ask an administrator."
            )
    return await redirect_signed_in(request, secret, flow.next_path or HOME_PATH)


def get_provider(tx: Transaction) -> IdentityProvider:
    provider = find_provider(tx)
    if provider is None:
        raise SignOnOffError("Single sign-on is not set up.")
    return provider


async def _may_have_changed_user(request: Request) -> bool:
    """Return whether the provider's session might not belong to whoever has the device now.

    That is so after a handover or a sign-out, and once a sign-in has ended or been replaced.
    """
    if cookies.LAST_LINK in request.cookies or cookies.SIGNED_OUT in request.cookies:
        return True
    if cookies.SIGN_IN not in request.cookies:
        return False
    current = await find_current_sign_in(request)
    return current is None or current.issuer is None or current.ehr_url is not None


def _sign_in_if_mapped(tx: Transaction, identity: Identity, claims: Claims) -> str | None:
    """Return a new sign-in's secret. If no rule matches, end the user's sign-ins instead."""
    lock_accounts(tx)
    provider = get_provider(tx)  # it may have changed during the token request
    rule = find_access_rule(provider, claims) if provider.issuer == identity.issuer else None
    if rule is None:
        end_external_sign_ins(tx, identity)
        return None
    return sign_in(tx, save_external_account(tx, identity, rule.role, rule.site))
