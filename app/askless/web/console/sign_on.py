"""The page that sets up single sign-on and tests its connection."""

from fastapi import Request, Response
from pydantic import SecretStr

from askless.auth.accounts import sign_on
from askless.context import Context
from askless.core.caller import DEFAULT_SITE
from askless.core.identity_providers import MAX_RULES, IdentityProvider
from askless.http.routing import get_public_url
from askless.notifications.urls import validate_url
from askless.oauth.client import CheckResult
from askless.oauth.sign_on import check_provider
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, build_field_error, parse_form
from askless.web.labels import ROLE_LABELS
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import AdminPage, create_page_router
from askless.web.sign_on import CALLBACK_PATH, get_provider

router = create_page_router("/sign-on")

_PATH = "/admin/sign-on"
_BLANK_RULE_COUNT = 2
_PROVIDER_CONTROLS = (
    Control("issuer", "Issuer", "Exactly as the provider gives it.", required=True),
    Control("client_id", "Client id", required=True),
    Control("client_secret", "Client secret"),
    Control(
        "scope",
        "Scopes",
        "Add any that the provider needs to send your rules' claims, such as groups.",
        default=IdentityProvider.model_fields["scope"].default,
    ),
    Control(
        "allow_passwords",
        "Allow passwords too",
        "To turn them off, first sign in through the provider as an administrator.",
        "flag",
        default=True,
    ),
)


@router.get("")
async def show_sign_on(request: Request, context: AdminPage) -> Response:
    return await _render_sign_on(request, context)


@router.post("")
async def save_sign_on(request: Request, context: AdminPage) -> Response:
    data = await parse_form(request)
    form = _build_form(request, sum(name.endswith(".value") for name in data), data)
    with form.capture_errors(private_address="issuer", invalid_url="issuer"):
        provider = _parse_provider(form, await context.read(sign_on.find_provider))
        validate_url(provider.issuer, context.runtime.settings)
        await context.write(sign_on.save_provider, provider)
        return redirect_to(request, _PATH, "Saved. Now test the connection.")
    return await _render_sign_on(request, context, form)


@router.post("/test")
async def run_provider_test(request: Request, context: AdminPage) -> Response:
    provider, redirect_uri = await context.read(get_provider), _get_redirect_uri(request)
    checks = await check_provider(provider, context.runtime.settings, redirect_uri)
    return await _render_sign_on(request, context, checks=checks)


@router.post("/remove")
async def remove_sign_on(request: Request, context: AdminPage) -> Response:
    await context.write(sign_on.remove_provider)
    return redirect_to(request, _PATH, "Single sign-on is off.")


def _build_form(request: Request, rule_count: int, data: FormData | None = None) -> Form:
    controls, sites = list(_PROVIDER_CONTROLS), request.state.site_titles
    for index in range(min(rule_count, MAX_RULES)):
        controls += [
            Control(f"rules.{index}.claim", "Claim", default="groups"),
            Control(f"rules.{index}.value", "Value"),
            Control(f"rules.{index}.role", "Role", choices=ROLE_LABELS, default="clinic"),
            Control(f"rules.{index}.site", "Site", choices=sites, default=DEFAULT_SITE),
        ]
    return Form(controls, data)


def _parse_provider(form: Form, stored: IdentityProvider | None) -> IdentityProvider:
    """Return the submitted provider. A blank secret keeps the stored one, for the same issuer."""
    rules = [
        {key: form.get_text(f"rules.{index}.{key}") for key in ("claim", "value", "role", "site")}
        for index in range(len(form.get_controls("rules.")) // 4)
    ]
    values = form.parse_values(_PROVIDER_CONTROLS)
    provider = IdentityProvider(**values, rules=[rule for rule in rules if rule["value"].strip()])
    secret: SecretStr | None = stored.client_secret if stored else None
    if provider.client_secret or not (stored and secret):
        return provider
    if provider.issuer != stored.issuer:  # or the secret could be read by sending it elsewhere
        raise build_field_error({"client_secret": "Enter the secret for the new issuer."})
    return provider.model_copy(update={"client_secret": secret})


def _get_redirect_uri(request: Request) -> str:
    return get_public_url(request) + CALLBACK_PATH


async def _render_sign_on(
    request: Request,
    context: Context,
    form: Form | None = None,
    checks: list[CheckResult] | None = None,
) -> Response:
    provider = await context.read(sign_on.find_provider)
    if form is None:
        rules = provider.rules if provider else ()
        form = _build_form(request, len(rules) + _BLANK_RULE_COUNT)
        if provider:
            form.set_values(provider.model_dump(exclude={"client_secret", "rules"}))
        for index, rule in enumerate(rules):
            form.set_values(rule.model_dump(), f"rules.{index}.")
    return render_form(
        request,
        "console/sign_on.html",
        form,
        provider=provider,
        checks=checks,
        redirect_uri=_get_redirect_uri(request),
    )
