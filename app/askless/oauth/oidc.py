"""OpenID Connect's authorization code flow with PKCE, as a relying party.

Authlib and joserfc are imported at the point of use, since most installations never need them.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel

from askless.auth.accounts.errors import SignInRefusedError
from askless.oauth.client import ERROR_CODE, JsonClient, TokenResponse
from askless.oauth.errors import UpstreamError
from askless.oauth.flows import Flow

if TYPE_CHECKING:
    from joserfc.jwk import KeySet

CLOCK_SKEW_SECONDS = 60
# Asymmetric only: `none` proves nothing, and HMAC would accept a public key as its secret.
ID_TOKEN_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "ES256", "ES384", "ES512")

Claims = dict[str, Any]


class ProviderMetadata(BaseModel):
    """The members of an OpenID or SMART discovery document that a sign-in needs."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]
    authorization_response_iss_parameter_supported: bool = False


@dataclass(frozen=True, slots=True)
class Authorization:
    claims: Claims = field(repr=False)  # verified
    token: TokenResponse = field(repr=False)


@dataclass(frozen=True, slots=True)
class RelyingParty:
    client: JsonClient
    metadata: ProviderMetadata
    client_id: str
    scope: str
    fetch_token: Callable[..., Awaitable[TokenResponse]]  # takes a grant's form fields

    def build_authorization_url(self, flow: Flow, **parameters: str) -> str:
        from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
        from authlib.oauth2.rfc7636 import create_s256_code_challenge

        if flow.min_auth_time:
            parameters |= {"prompt": "login", "max_age": "0"}
        return prepare_grant_uri(
            self.metadata.authorization_endpoint,
            self.client_id,
            "code",
            flow.key.redirect_uri,
            self.scope,
            flow.key.state,
            nonce=flow.nonce,
            code_challenge=create_s256_code_challenge(flow.code_verifier),
            code_challenge_method="S256",
            **parameters,
        )

    async def complete_flow(self, flow: Flow, query: Mapping[str, str]) -> Authorization:
        """Exchange the code in a callback's `query`, and verify the ID token."""
        token = await self.fetch_token(
            grant_type="authorization_code",
            code=self._parse_code(query),
            redirect_uri=flow.key.redirect_uri,
            code_verifier=flow.code_verifier,
        )
        return Authorization(self._verify_id_token(token, await self.fetch_keys(), flow), token)

    async def fetch_keys(self) -> "KeySet":
        """Fetch the provider's keys. They are never cached, so a rotation applies at once."""
        from joserfc.errors import JoseError
        from joserfc.jwk import KeySet

        response = await self.client.send_request("the key request", "GET", self.metadata.jwks_uri)
        response.raise_for_status()
        try:
            return KeySet.import_key_set(cast(Any, response.document))
        except (JoseError, KeyError, TypeError, ValueError):
            raise UpstreamError(f"The {response.server}'s 'jwks_uri' has no valid keys.") from None

    def _parse_code(self, query: Mapping[str, str]) -> str:
        server, issuer = self.client.server, self.metadata.issuer
        if "error" in query or not query.get("code"):
            error_code = query.get("error", "")
            suffix = f" ({error_code})" if ERROR_CODE.fullmatch(error_code) else ""
            raise SignInRefusedError(f"The {server} did not authorize the sign-in{suffix}.")
        # RFC 9207: a provider that announces the parameter must send it.
        is_required = self.metadata.authorization_response_iss_parameter_supported
        if query.get("iss", None if is_required else issuer) != issuer:
            raise SignInRefusedError(f"The response's 'iss' is not the {server}'s issuer.")
        return query["code"]

    def _verify_id_token(self, token: TokenResponse, keys: "KeySet", flow: Flow) -> Claims:
        from authlib.oidc.core import CodeIDToken
        from joserfc import jwt
        from joserfc.errors import ClaimError, JoseError

        try:
            decoded = jwt.decode(token.id_token or "", keys, ID_TOKEN_ALGORITHMS)
        except (JoseError, ValueError):
            detail = f"The {self.client.server} sent no ID token with a valid signature."
            raise SignInRefusedError(detail) from None
        claims = CodeIDToken(
            decoded.claims,
            decoded.header,
            {"iss": {"essential": True, "value": self.metadata.issuer}, "sub": {"essential": True}},
            {"client_id": self.client_id, "nonce": flow.nonce, "access_token": token.access_token},
        )
        try:
            claims.validate(leeway=CLOCK_SKEW_SECONDS)
        except ClaimError as error:
            raise SignInRefusedError(f"The ID token has no valid '{error.claim}'.") from None
        # The user can remove `prompt` from the URL, so the result is what counts.
        if flow.min_auth_time and (
            (claims.get("auth_time") or 0) < flow.min_auth_time.timestamp() - CLOCK_SKEW_SECONDS
        ):
            raise SignInRefusedError("The ID token's 'auth_time' shows no new sign-in.")
        return dict(claims)
