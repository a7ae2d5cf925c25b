"""Requests to an EHR: SMART discovery, and tokens through a signed client assertion."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from pydantic import BaseModel

from askless.core.ehrs import Ehr
from askless.core.settings import Settings
from askless.ehr.signing import SigningKey, build_client_assertion
from askless.oauth.client import JsonClient, TokenResponse, create_json_http_client

# FHIR allows an id of dots alone, which would change the path of a URL.
RESOURCE_ID = re.compile(r"(?!\.+(?:/|$))[A-Za-z0-9.-]{1,64}")
WRITTEN_TYPES = ("QuestionnaireResponse", "Observation")
_LAUNCH_FIELDS = ("authorization_endpoint", "issuer", "jwks_uri")


class SmartConfiguration(BaseModel):
    """The document at `.well-known/smart-configuration`."""

    token_endpoint: str
    authorization_endpoint: str | None = None
    issuer: str | None = None
    jwks_uri: str | None = None
    authorization_response_iss_parameter_supported: bool = False
    capabilities: list[str] = []

    @property
    def has_v2_scopes(self) -> bool:
        return "permission-v2" in self.capabilities

    def find_launch_error(self) -> str | None:
        missing = [name for name in _LAUNCH_FIELDS if not getattr(self, name)]
        return f"The SMART configuration lacks {', '.join(missing)}." if missing else None


@dataclass(frozen=True, slots=True)
class EhrClient(JsonClient):
    ehr: Ehr
    key: SigningKey

    async def fetch_configuration(self) -> SmartConfiguration:
        url = f"{self.ehr.base_url}/.well-known/smart-configuration"
        response = await self.send_request("SMART discovery", "GET", url)
        return response.parse_document(SmartConfiguration)

    async def fetch_token(
        self, configuration: SmartConfiguration, client_id: str, **fields: str
    ) -> TokenResponse:
        """Request a token with the form `fields` of a grant, authenticated as `client_id`."""
        url = configuration.token_endpoint
        # Loading an RSA key validates it, which would block the event loop.
        assertion = await anyio.to_thread.run_sync(build_client_assertion, self.key, client_id, url)
        response = await self.send_request(
            "the token request", "POST", url, data=fields | assertion
        )
        return response.parse_document(TokenResponse)

    async def fetch_backend_token(self, configuration: SmartConfiguration) -> TokenResponse:
        """Request a Backend Services token that can create, update and search what is written."""
        permissions = ("cus",) if configuration.has_v2_scopes else ("read", "write")
        scopes = (f"system/{name}.{each}" for name in WRITTEN_TYPES for each in permissions)
        client_id = self.ehr.backend_client_id or self.ehr.client_id
        return await self.fetch_token(
            configuration, client_id, grant_type="client_credentials", scope=" ".join(scopes)
        )


@asynccontextmanager
async def open_ehr_client(
    ehr: Ehr, key: SigningKey, settings: Settings
) -> AsyncIterator[EhrClient]:
    async with create_json_http_client(settings) as http_client:
        yield EhrClient(http_client, "EHR", ehr, key)
