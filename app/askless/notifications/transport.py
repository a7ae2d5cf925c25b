"""HTTP requests to addresses that administrators enter, safe against request forgery."""

import ssl
from collections import defaultdict
from functools import cache

import httpx

from askless.core.errors import ServiceError
from askless.core.settings import Settings
from askless.notifications.urls import resolve_addresses

# For each address of a host but the last, so that time remains for the others.
CONNECT_TIMEOUT_SECONDS = 5


def create_http_client(settings: Settings) -> httpx.AsyncClient:
    """Return a client that follows no redirect and has no timeout: use `anyio.fail_after`.

    A timeout for each socket operation is not enough, since a server can reset it with every byte.
    """
    # An explicit transport disables proxies, which would bypass the validation of the address.
    return httpx.AsyncClient(transport=_PinnedTransport(settings), timeout=None)


def describe_failure(error: Exception, server: str) -> str:
    """Return why a request to `server` failed. An exception's message may quote the URL."""
    if isinstance(error, ServiceError):
        return error.detail
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"The {server}'s TLS certificate was rejected: {cause.verify_message.rstrip('.')}."
    return f"The {server} could not be reached ({type(error).__name__})."


class _PinnedTransport(httpx.AsyncBaseTransport):
    """Connects to the IP addresses that were validated, and verifies TLS against the hostname."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A shared pool would reuse a connection that was verified for another name of its address.
        self._pools_by_host = defaultdict[str, httpx.AsyncHTTPTransport](
            lambda: httpx.AsyncHTTPTransport(verify=_load_tls_context())
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        *addresses, last_address = await resolve_addresses(str(request.url), self._settings)
        for address in addresses:
            try:
                return await self._send_request(request, address, CONNECT_TIMEOUT_SECONDS)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._send_request(request, last_address, connect_timeout=None)

    async def aclose(self) -> None:
        for pool in self._pools_by_host.values():
            await pool.aclose()

    async def _send_request(
        self, request: httpx.Request, address: str, connect_timeout: float | None
    ) -> httpx.Response:
        host = request.url.raw_host.decode()
        pinned_request = httpx.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={"sni_hostname": host, "timeout": {"connect": connect_timeout}},
        )
        return await self._pools_by_host[host].handle_async_request(pinned_request)


@cache
def _load_tls_context() -> ssl.SSLContext:
    """Load the CA certificates once, because that blocks the event loop."""
    return httpx.create_ssl_context()
