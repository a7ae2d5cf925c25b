"""Unauthenticated requests are rate limited, and valid callers at their address are not."""

import asyncio
import re
import tomllib
from ipaddress import ip_network
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import pytest
import yaml
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from askless.auth.authenticator import MAX_BATCH_SIZE, Authenticator
from askless.auth.rate_limits import RateLimiter
from askless.web import cookies
from tests.harness import assert_error_response, assert_success
from tests.promises.helpers import create_api_key
from tests.web.clients import create_form_client, read_field


@pytest.mark.settings(stranger_requests_per_minute=2)
def test_rate_limit_applies_only_to_unauthenticated_requests(service, clinic):
    session = clinic.start_session()
    anonymous_clients = [
        service.create_client(secret) for secret in (None, "ask_key_guess", "ask_token_guess")
    ]
    assert [each.submit_response(session, 0).status_code for each in anonymous_clients] == [
        401,
        401,
        429,
    ]
    for client in anonymous_clients:
        reply = client.get("/v1/sessions")
        assert (
            "without a valid key"
            in assert_error_response(reply, 429, "too_many_requests")["detail"]
        )
        assert 0 < int(reply.headers["Retry-After"]) <= 60
    assert_success(service.create_client(session["token"]).submit_response(session, 0))
    assert_success(service.create_staff_client("admin").get("/v1/sessions"))
    other_address = {"X-Forwarded-For": "192.0.2.1"}
    assert_error_response(
        anonymous_clients[1].get("/v1/sessions", headers=other_address), 401, "unauthenticated"
    )


def test_concurrent_secrets_share_lookups(database, monkeypatch):
    admin_key, clinic_key = create_api_key(database, "admin"), create_api_key(database, "clinic")
    guesses = [f"ask_key_{index}" for index in range(MAX_BATCH_SIZE)]
    monkeypatch.setattr(database, "read", Mock(wraps=database.read))
    authenticator = Authenticator(database, RateLimiter(database.settings))

    async def identify_all():
        secrets = admin_key, *guesses, clinic_key
        return await asyncio.gather(*(authenticator.find_caller(secret, "") for secret in secrets))

    first, *unknown, last = asyncio.run(identify_all())
    assert (first.role, last.role) == ("admin", "clinic")
    assert unknown == [None] * len(guesses)
    assert database.read.call_count == 2


# Probes and metadata are cheap. A patient's browser sends no credential for the assets.
UNLIMITED_ROUTES = {"GET /healthz", "GET /readyz", "GET /fhir/metadata", "GET /static/{name}"}
PUBLIC_ROUTES = tomllib.loads(Path(__file__).with_name("audiences.toml").read_text())["public"]
PAGE_REQUESTS = [
    *(route for route in PUBLIC_ROUTES["routes"] if route not in UNLIMITED_ROUTES),
    *("GET /worklist", "GET /q/{handle}", "POST /q/{handle}/answer", "GET /unknown", "PUT /start"),
]


def send_page_request(client, route, **options):
    method, path = route.split()
    return client.request(method, re.sub(r"{\w+}", "start.js", path), **options)


@pytest.mark.settings(stranger_requests_per_minute=2)
@pytest.mark.parametrize("backend", ["sqlite"])
def test_pages_are_rate_limited_by_address_without_a_valid_credential(service):
    client = service.create_client()
    client.cookies.set(cookies.SIGN_IN, "forged")
    for index, route in enumerate(PAGE_REQUESTS):
        address = {"X-Forwarded-For": f"192.0.2.{index}"}
        replies = [send_page_request(client, route, headers=address) for _ in range(3)]
        assert [reply.status_code == 429 for reply in replies] == [False, False, True], route
        assert 0 < int(replies[-1].headers["Retry-After"]) <= 60, route


@pytest.mark.settings(stranger_requests_per_minute=1)
def test_page_limit_spares_patients_and_staff_at_the_same_address(service, clinic):
    flooder, patient, staff = (
        service.create_client(),
        service.create_client(),
        create_form_client(service, "clinic"),
    )
    for route in [*PAGE_REQUESTS, "GET /v1/sessions"]:
        send_page_request(flooder, route)
        assert send_page_request(flooder, route).status_code == 429
    for path in ("/", "/worklist", "/idle", "/sign-in", "/docs", "/openapi.json"):
        assert staff.get(path, follow_redirects=True).status_code == 200, path
    session = clinic.start_session()
    page = patient.get(session["url"], follow_redirects=True)
    assets = re.findall(r'"(/static/[^"]+)"', page.text)
    assert {patient.get(path).status_code for path in assets} == {200}
    form = {name: read_field(page, name) for name in ("csrf", "session", "item")} | {"value": "1"}
    assert patient.post(f"{page.url}/answer", data=form, follow_redirects=True).status_code == 200
    assert len(clinic.get_session(session)["responses"]) == 1


@pytest.mark.settings(stranger_requests_per_minute=1)
@pytest.mark.parametrize("backend", ["sqlite"])
def test_flood_of_other_routes_leaves_the_sign_in_page_open(service):
    client = service.create_client()
    for path in ("/v1/sessions", "/openapi.json", "/worklist", "/p/guess"):
        assert [client.get(path).status_code for _ in range(2)][-1] == 429
    assert client.get("/sign-in").status_code == 200


def test_compose_trusts_forwarded_addresses_from_its_gateway_only():
    """Docker connects a proxy on the host from the first address of the network's subnet."""
    compose = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
    (network,) = compose["networks"]["default"]["ipam"]["config"]
    trusted = compose["services"]["service"]["environment"]["FORWARDED_ALLOW_IPS"]
    gateway = ip_network(get_default_value(network["subnet"]))[1]

    def resolve_client(peer):
        app, headers = AsyncMock(), [(b"x-forwarded-for", b"10.0.0.66, 10.0.0.7")]
        scope = {"type": "http", "client": (peer, 1), "headers": headers}
        asyncio.run(ProxyHeadersMiddleware(app, get_default_value(trusted))(scope, None, None))
        return scope["client"][0]

    assert resolve_client(str(gateway)) == "10.0.0.7"  # and not the one that the client claimed
    assert resolve_client("10.0.0.8") == "10.0.0.8"


def get_default_value(interpolation):
    """Return the innermost default of a Compose value such as `${A:-${B:-default}}`."""
    return interpolation.rpartition(":-")[2].rstrip("}")
