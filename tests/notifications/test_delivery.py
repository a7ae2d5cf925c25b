"""Event payloads, the delivery timeout, and isolation between sites."""

import socket
import ssl
import threading

import pytest
import trustme

from askless.core.clock import get_current_time
from askless.notifications import transport, webhook_client
from askless.notifications.tables import notifications
from askless.sessions.tables import sessions
from tests.harness import assert_success, wait_until
from tests.notifications.helpers import (
    deliver_notifications,
    get_only_row,
    get_webhook,
    set_webhook,
    update_rows,
)
from tests.webhook_receiver import run_receiver

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
TIMEOUT_ERROR = "The receiver did not respond within 0.5 seconds."
STALLED_SITE_COUNT = 45  # more than the default size of any thread pool involved


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(webhook_client, "DELIVERY_TIMEOUT_SECONDS", 0.5)


@pytest.fixture
def no_timeout(monkeypatch):
    monkeypatch.setattr(webhook_client, "DELIVERY_TIMEOUT_SECONDS", 3600)


@pytest.fixture
def blocked_lookups(monkeypatch):
    """Block every lookup of the host `blocked.test`, and return the list of those lookups."""
    lookups, released, getaddrinfo = [], threading.Event(), socket.getaddrinfo

    def resolve_or_block(host, *args, **kwargs):
        if host != b"blocked.test":
            return getaddrinfo(host, *args, **kwargs)
        lookups.append(host)
        released.wait()
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", resolve_or_block)
    yield lookups
    released.set()


def mock_dns(monkeypatch, *addresses):
    """Resolve the host `receiver.test` to `addresses`."""
    getaddrinfo = socket.getaddrinfo

    def resolve_host(host, *args, **kwargs):
        hosts = addresses if host == b"receiver.test" else [host]
        return [entry for name in hosts for entry in getaddrinfo(name, *args, **kwargs)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)


def create_sites_with_test_events(admin, url):
    for index in range(STALLED_SITE_COUNT):
        path = f"/v1/sites/site{index}"
        assert_success(admin.put(path, json={}))
        assert_success(admin.put(f"{path}/webhook", json={"url": url}))
        assert_success(admin.post(f"{path}/webhook/test"))


def test_events_are_signed_and_contain_only_ids(admin, clinic, receiver, worker):
    admin.complete_session(admin.start_session())  # at another site
    session = clinic.complete_session(clinic.start_session(subject="MRN 7"), phq9=1)
    wait_until(lambda: len(receiver.accepted) == 2)
    ids = {"needs_review": True, "session": session["id"], "site": "north"}
    assert {event["type"]: event["data"] for event in receiver.verify_events()} == {
        "session.completed": ids,
        "alert.raised": ids | {"alert": session["alerts"][0]["id"]},
    }
    assert get_webhook(admin)["secret"] is None


def test_expired_session_sends_event(service, clinic, receiver, worker):
    clinic.start_session()
    update_rows(service, sessions, expires_at=get_current_time())
    assert [event["type"] for event in wait_until(receiver.verify_events)] == ["session.expired"]


def test_every_event_is_delivered_after_receiver_outage(admin, clinic, receiver, worker):
    receiver.status = 503
    session_ids = {clinic.complete_session(clinic.start_session())["id"] for _ in range(3)}
    wait_until(lambda: get_webhook(admin)["failing"] == 3)
    failing = assert_success(admin.get("/v1/notifications?failing=true"))["items"]
    assert {entry["last_error"] for entry in failing} == {"The receiver answered 503."}
    assert get_webhook(admin)["last_success_at"] is None
    receiver.status = 204
    wait_until(lambda: get_webhook(admin)["waiting"] == 0)
    delivered_ids = [event["data"]["session"] for event in receiver.verify_events()]
    assert sorted(delivered_ids) == sorted(session_ids)
    assert get_webhook(admin)["last_success_at"] is not None


@pytest.mark.parametrize("stall_bytes", [b"", b"H", b"HTTP/1.1 102 Processing\r\n\r\n"])
def test_timeout_covers_stalled_response(
    service, admin, clinic, receiver, short_timeout, stall_bytes
):
    receiver.stall_bytes = stall_bytes
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    webhook = get_webhook(admin)
    assert (webhook["failing"], webhook["last_error"]) == (1, TIMEOUT_ERROR)


def test_timeout_covers_name_resolution(service, admin, clinic, short_timeout, blocked_lookups):
    set_webhook(admin, "https://blocked.test/hook")
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    assert get_webhook(admin)["last_error"] == TIMEOUT_ERROR


def test_timeout_covers_tls_handshake(service, admin, clinic, short_timeout):
    with socket.create_server(("127.0.0.1", 0)) as listener:  # it never calls accept()
        set_webhook(admin, f"https://127.0.0.1:{listener.getsockname()[1]}/hook")
        clinic.complete_session(clinic.start_session())
        deliver_notifications(service)
    assert get_webhook(admin)["last_error"] == TIMEOUT_ERROR


def test_stalled_receivers_do_not_block_new_events(service, admin, clinic, receiver, no_timeout):
    with run_receiver() as stalled_receiver, service.run_worker():
        stalled_receiver.stall_bytes = b"H"
        create_sites_with_test_events(admin, stalled_receiver.url)
        wait_until(lambda: len(stalled_receiver.paths) == STALLED_SITE_COUNT)
        clinic.complete_session(clinic.start_session(), phq9=1)
        wait_until(lambda: len(receiver.accepted) == 2)
        assert len(stalled_receiver.paths) == STALLED_SITE_COUNT


def test_blocked_lookups_do_not_block_new_events(
    service, admin, clinic, receiver, no_timeout, blocked_lookups
):
    with service.run_worker():
        create_sites_with_test_events(admin, "https://blocked.test/hook")
        wait_until(lambda: len(blocked_lookups) == STALLED_SITE_COUNT)
        clinic.complete_session(clinic.start_session())
        (event,) = wait_until(receiver.verify_events)
    assert event["type"] == "session.completed"


def test_worker_shutdown_releases_claim(service, clinic, receiver, no_timeout):
    receiver.stall_bytes = b""
    clinic.complete_session(clinic.start_session())
    with service.run_worker():
        wait_until(lambda: receiver.paths)
    row = get_only_row(service, notifications)
    assert row.due_at <= get_current_time()
    assert row.attempts == 0


def test_next_address_is_tried_after_connection_error(
    service, admin, clinic, receiver, monkeypatch
):
    with socket.socket() as unused:  # bound but not listening, so it refuses connections
        unused.bind(("127.0.0.2", receiver.server_port))
        mock_dns(monkeypatch, "127.0.0.2", "127.0.0.1")
        set_webhook(admin, f"http://receiver.test:{receiver.server_port}/hook")
        clinic.complete_session(clinic.start_session())
        deliver_notifications(service)
    ((_, headers),) = receiver.accepted
    assert headers["Host"] == f"receiver.test:{receiver.server_port}"


@pytest.mark.parametrize(("hostname", "failing_count"), [("receiver.test", 0), ("other.test", 1)])
def test_certificate_must_match_hostname(
    service, admin, clinic, monkeypatch, hostname, failing_count
):
    authority = trustme.CA()
    server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(hostname).configure_cert(server_context)
    client_context = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    monkeypatch.setattr(transport, "_load_tls_context", lambda: client_context)
    mock_dns(monkeypatch, "127.0.0.1")
    with run_receiver(server_context) as receiver:
        set_webhook(admin, f"https://receiver.test:{receiver.server_port}/hook")
        clinic.complete_session(clinic.start_session())
        deliver_notifications(service)
    assert get_webhook(admin)["failing"] == failing_count
    assert len(receiver.accepted) == 1 - failing_count
    assert (
        "TLS certificate was rejected" in str(get_webhook(admin)["last_error"])
    ) == failing_count
