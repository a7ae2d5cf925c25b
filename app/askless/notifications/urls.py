"""Webhook URLs: password masking, and validation against server-side request forgery."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

import httpx
from anyio import CapacityLimiter, to_thread

from askless.core.settings import Settings
from askless.notifications.errors import InvalidUrlError, PasswordRequiredError, PrivateAddressError

PASSWORD_MASK = "***"

# A URL parser is not enough: a form echoes invalid input too, and that must also be masked.
_CREDENTIALS = re.compile(
    r"""
    (?P<prefix> (?:[^:/]+://)? [^:/\[]* : )  # scheme and username
    (?P<password>
        [^/?\#]+
      | (?!\d*/) .+  # a password with an unescaped delimiter, as opposed to a port and a path
    )
    (?P<host> @ [^/?\#]* )
    """,
    re.VERBOSE,
)


def mask_password(url: str) -> str:
    """Return `url` with its password, if any, replaced by `PASSWORD_MASK`."""
    match = _CREDENTIALS.match(url)
    return _replace_password(match, PASSWORD_MASK) if match else url


def unmask_password(url: str, stored_url: str) -> str:
    """Return `url` with a masked password replaced by the password of `stored_url`.

    The scheme, username, host and port must be unchanged. Otherwise a caller could read the
    stored password by having it sent to another server.
    """
    match, stored_match = _CREDENTIALS.match(url), _CREDENTIALS.match(stored_url)
    if not match or match["password"] != PASSWORD_MASK:
        return url
    if not stored_match or match.group("prefix", "host") != stored_match.group("prefix", "host"):
        raise PasswordRequiredError(
            f"The password in `url` is {PASSWORD_MASK}, but no password is stored for this scheme, "
            "username, host and port. Enter the password.",
        )
    return _replace_password(match, stored_match["password"])


def validate_url(url: str, settings: Settings) -> None:
    """Reject a URL that is invalid or private, as far as that is known without a DNS lookup."""
    try:
        parsed_url = httpx.URL(url)
        host = parsed_url.host
    except (httpx.InvalidURL, UnicodeError):
        raise InvalidUrlError("The host of `url` is not a valid hostname.") from None
    if settings.webhooks_allow_private:
        return
    with suppress(ValueError):  # the host is a name, not an IP address
        _require_public_address(host)
    if parsed_url.scheme != "https" or host == "localhost":
        raise _build_private_address_error()


async def resolve_addresses(url: str, settings: Settings) -> list[str]:
    """Return the validated IP addresses of the host of `url`.

    Connect to these, not to the hostname: a second lookup could return a private address.
    """
    validate_url(url, settings)
    # getaddrinfo cannot be interrupted, so a timeout abandons its thread. Each lookup has its own
    # limiter, so that blocked lookups cannot exhaust the shared thread limit.
    entries = await to_thread.run_sync(
        lambda: socket.getaddrinfo(httpx.URL(url).raw_host, None, type=socket.SOCK_STREAM),
        abandon_on_cancel=True,
        limiter=CapacityLimiter(1),
    )
    addresses = [str(socket_address[0]) for *_, socket_address in entries]
    if not settings.webhooks_allow_private:
        for address in addresses:
            _require_public_address(address)
    return addresses


def _replace_password(match: re.Match[str], password: str) -> str:
    return match["prefix"] + password + match.string[match.end("password") :]


def _require_public_address(address: str) -> None:
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        parsed = parsed.ipv4_mapped or parsed.sixtofour or parsed
    if not parsed.is_global or parsed.is_multicast or parsed.is_reserved:
        raise _build_private_address_error()


def _build_private_address_error() -> PrivateAddressError:
    return PrivateAddressError(
        "Use a public https address, or have the operator set ASKLESS_WEBHOOKS_ALLOW_PRIVATE.",
    )
