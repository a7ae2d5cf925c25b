"""The client of the identity provider, and the mapping of its claims to an account."""

from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import quote_plus

from askless.auth.accounts.errors import SignInRefusedError
from askless.auth.accounts.external import Identity
from askless.core.identity_providers import AccessRule, IdentityProvider
from askless.core.settings import Settings
from askless.oauth.client import (
    CheckResult,
    JsonClient,
    JsonResponse,
    TokenResponse,
    create_json_http_client,
)
from askless.oauth.errors import UpstreamError
from askless.oauth.oidc import Authorization, Claims, ProviderMetadata, RelyingParty

_SERVER = "identity provider"


@asynccontextmanager
async def open_relying_party(
    provider: IdentityProvider, settings: Settings
) -> AsyncIterator[RelyingParty]:
    """Run OpenID discovery, and yield the provider's client."""
    async with create_json_http_client(settings) as http_client:
        client = JsonClient(http_client, _SERVER)
        url = f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration"
        response = await client.send_request("OpenID discovery", "GET", url)
        metadata = response.parse_document(ProviderMetadata)
        if metadata.issuer != provider.issuer:
            raise UpstreamError(
                f"The {_SERVER}'s 'issuer' is {metadata.issuer[:200]!r}, not {provider.issuer!r}."
            )
        scope = " ".join(dict.fromkeys(["openid", *provider.scope.split()]))
        fetch_token = partial(_fetch_token, client, metadata, provider)
        yield RelyingParty(client, metadata, provider.client_id, scope, fetch_token)


async def fetch_claims(
    party: RelyingParty, provider: IdentityProvider, authorization: Authorization
) -> Claims:
    """Return the ID token's claims. UserInfo supplies the name or mapped claims that it lacks."""
    claims, url = authorization.claims, party.metadata.userinfo_endpoint
    names = {"name", *(rule.claim for rule in provider.rules)}
    if url is None or all(_list_claim_values(claims, name) for name in names):
        return claims
    headers = {"Authorization": f"Bearer {authorization.token.access_token}"}
    response = await party.client.send_request("the UserInfo request", "GET", url, headers=headers)
    response.raise_for_status()
    if response.document.get("sub") != claims["sub"]:
        raise SignInRefusedError("The UserInfo response's 'sub' is not the ID token's.")
    return response.document | claims


def find_access_rule(provider: IdentityProvider, claims: Claims) -> AccessRule | None:
    """Return the first rule that the claims match."""
    matches = (
        rule for rule in provider.rules if rule.value in _list_claim_values(claims, rule.claim)
    )
    return next(matches, None)


def build_identity(claims: Claims, fallback_name: str, ehr_url: str | None = None) -> Identity:
    """Return whom verified `claims` identify. The name and the login are only for display."""
    login = _find_text(claims, "preferred_username") or _find_text(claims, "email") or fallback_name
    name = _find_text(claims, "name") or login
    return Identity(claims["iss"], str(claims["sub"]), ehr_url, name=name, login=login)


async def check_provider(
    provider: IdentityProvider, settings: Settings, redirect_uri: str
) -> list[CheckResult]:
    """Run the connection test up to its first failure. It signs nobody in."""
    names, passed_count = ("OpenID discovery", "Signing keys", "Client credentials"), 0
    try:
        async with open_relying_party(provider, settings) as party:
            passed_count += 1
            await party.fetch_keys()
            passed_count += 1
            await _check_credentials(party, provider, redirect_uri)
    except UpstreamError as error:
        failure = CheckResult(names[passed_count], error.detail)
        return [*map(CheckResult, names[:passed_count]), failure]
    return list(map(CheckResult, names))


async def _check_credentials(
    party: RelyingParty, provider: IdentityProvider, redirect_uri: str
) -> None:
    """Send an invalid code, which gets `invalid_grant` only from an authenticated client."""
    grant = {"grant_type": "authorization_code", "code": "test", "code_verifier": "0" * 43}
    response = await _send_token_request(
        party.client, party.metadata, provider, grant | {"redirect_uri": redirect_uri}
    )
    if response.document.get("error") != "invalid_grant":
        response.raise_for_status()


async def _fetch_token(
    client: JsonClient, metadata: ProviderMetadata, provider: IdentityProvider, **fields: str
) -> TokenResponse:
    response = await _send_token_request(client, metadata, provider, fields)
    return response.parse_document(TokenResponse)


async def _send_token_request(
    client: JsonClient,
    metadata: ProviderMetadata,
    provider: IdentityProvider,
    fields: dict[str, str],
) -> JsonResponse:
    """Post `fields`, with the client authentication of RFC 6749, section 2.3.1."""
    headers, secret = {}, provider.client_secret and provider.client_secret.get_secret_value()
    if not secret:
        fields = fields | {"client_id": provider.client_id}
    elif "client_secret_basic" in metadata.token_endpoint_auth_methods_supported:
        credentials = f"{quote_plus(provider.client_id)}:{quote_plus(secret)}"
        headers["Authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
    else:
        fields = fields | {"client_id": provider.client_id, "client_secret": secret}
    return await client.send_request(
        "the token request", "POST", metadata.token_endpoint, data=fields, headers=headers
    )


def _list_claim_values(claims: Claims, name: str) -> list[str]:
    """Return a claim's strings. A `name` that is no claim is a path, like `realm_access.roles`."""
    value: object = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if name == "email" and claims.get("email_verified") not in (True, "true"):
        return []  # some providers let a user enter any address
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]


def _find_text(claims: Claims, name: str) -> str | None:
    value = claims.get(name)
    return value.strip() if isinstance(value, str) and value.isprintable() else None
