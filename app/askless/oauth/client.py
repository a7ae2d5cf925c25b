"""JSON requests to an EHR or an identity provider, limited in time and size.

Every failure is an `UpstreamError`. Its message never quotes a response's text, which may hold
a token or a patient's data.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
import httpx
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from askless.core.clock import get_current_time
from askless.core.settings import Settings
from askless.notifications.scheduling import parse_retry_after
from askless.notifications.transport import create_http_client, describe_failure
from askless.oauth.errors import UpstreamError

REQUEST_TIMEOUT_SECONDS = 15
MAX_RESPONSE_BYTES = 4 * 2**20
ERROR_CODE = re.compile(r"[a-z_-]{1,40}")  # what is safe to quote

Model = TypeVar("Model", bound=BaseModel)


class TokenResponse(BaseModel):
    """The launch context, such as `patient`, is in `model_extra`."""

    model_config = ConfigDict(extra="allow")

    access_token: str = Field(repr=False, pattern=r"^[!-~]+$")
    id_token: str | None = Field(None, repr=False)
    scope: str | None = None


@dataclass(frozen=True, slots=True)
class JsonResponse:
    server: str
    action: str  # what was requested, for error messages
    status: int
    headers: httpx.Headers = field(repr=False)
    document: dict[str, Any] = field(repr=False)  # empty unless the body is a JSON object

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status)

    def raise_for_status(self) -> None:
        if not self.is_success:
            code = self._find_error_code()
            suffix = f" ({code})" if code else ""
            detail = f"The {self.server} answered {self.status}{suffix} to {self.action}."
            error = UpstreamError(detail)
            error.retry_after = parse_retry_after(self.headers, get_current_time())
            raise error

    def parse_document(self, model: type[Model]) -> Model:
        self.raise_for_status()
        try:
            return model.model_validate(self.document)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            detail = f"The {self.server}'s response to {self.action} has no valid `{name}`."
            raise UpstreamError(detail) from None

    def _find_error_code(self) -> str | None:
        """Return the code of an OAuth error or of an OperationOutcome's first issue."""
        match self.document:
            case {"error": str(code)} | {"issue": [{"code": str(code)}, *_]}:
                return code if ERROR_CODE.fullmatch(code) else None
        return None


@dataclass(frozen=True, slots=True)
class CheckResult:
    """One step of a connection test."""

    name: str
    error: str | None = None


@dataclass(frozen=True, slots=True)
class JsonClient:
    http_client: httpx.AsyncClient
    server: str  # what the other side is, for error messages

    async def send_request(
        self, action: str, method: str, url: str, **options: Any
    ) -> JsonResponse:
        """Return the response, whatever its status. `options` are those of `httpx.request`."""
        try:
            with anyio.fail_after(REQUEST_TIMEOUT_SECONDS):
                async with self.http_client.stream(method, url, **options) as response:
                    document = await _read_json_object(response)
        except TimeoutError:
            limit = f"{REQUEST_TIMEOUT_SECONDS} seconds"
            raise UpstreamError(
                f"The {self.server} did not answer {action} within {limit}."
            ) from None
        except Exception as error:
            raise UpstreamError(describe_failure(error, self.server)) from None
        return JsonResponse(self.server, action, response.status_code, response.headers, document)


def create_json_http_client(settings: Settings) -> httpx.AsyncClient:
    http_client = create_http_client(settings)
    # Without compression, the size limit also bounds memory.
    http_client.headers.update({"Accept": "application/json", "Accept-Encoding": "identity"})
    return http_client


async def _read_json_object(response: httpx.Response) -> dict[str, Any]:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise UpstreamError(f"The response exceeds {MAX_RESPONSE_BYTES >> 20} MB.")
    with suppress(orjson.JSONDecodeError):
        if isinstance(document := orjson.loads(body), dict):
            return document
    return {}
