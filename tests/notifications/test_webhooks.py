"""Webhook configuration: URLs, passwords, secret rotation and test events."""

import base64
from datetime import timedelta

import pytest
from standardwebhooks import WebhookVerificationError
from structlog.testing import capture_logs

from askless.core.clock import get_current_time
from askless.notifications import signing
from askless.notifications.outbox import DeliveryResult, claim_notification, record_attempt
from askless.notifications.tables import webhooks
from askless.notifications.urls import mask_password
from askless.notifications.webhook_channel import WebhookChannel
from tests.harness import assert_error_response, assert_success
from tests.notifications.helpers import (
    WEBHOOK_PATH,
    deliver_notifications,
    get_webhook,
    set_webhook,
    update_rows,
)

pytestmark = pytest.mark.settings(webhooks_allow_private=True)


def add_credentials(url, password="hunter%402"):
    return url.replace("//", f"//askless:{password}@")


@pytest.mark.parametrize(
    "scheme_and_host", ["http://127.0.0.1", "https://127.0.0.1", "https://localhost"]
)
@pytest.mark.settings(webhooks_allow_private=False)
def test_private_url_is_rejected(admin, clinic, scheme_and_host):
    response = admin.put(WEBHOOK_PATH, json={"url": add_credentials(scheme_and_host)})
    assert_error_response(response, 422, "private_address")
    assert "hunter" not in response.text


@pytest.mark.settings(webhooks_allow_private=False)
def test_private_address_is_rejected_after_resolution(service, admin, clinic, listener):
    with service.database.begin_write() as tx:  # 127.1 is recognized as loopback only when resolved
        url = f"https://127.1:{listener.server_port}"
        tx.insert(webhooks, site="north", url=url, secret="whsec_c2VjcmV0")
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    assert "public https" in get_webhook(admin)["last_error"]
    assert listener.paths == []


def test_invalid_international_hostname_is_rejected(admin, clinic):
    response = admin.put(WEBHOOK_PATH, json={"url": "https://xn--ls8h.test/hook"})
    assert_error_response(response, 422, "invalid_url")


def test_unexpected_error_is_recorded_as_failure(service, admin, clinic, receiver):
    update_rows(service, webhooks, secret="")
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    assert "EmptyWebhookSecretError" in get_webhook(admin)["last_error"]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://user:pw@host.test/a:b@c", "https://user:***@host.test/a:b@c"),
        ("https://:pw@host.test", "https://:***@host.test"),
        ("https://a@b.test:p@w:x@[::1]:8443/", "https://a@b.test:***@[::1]:8443/"),
        ("https://user:p/w#x@host.test", "https://user:***@host.test"),
        ("user:pw@host.test", "user:***@host.test"),
        ("https://host.test:8443/a@b", None),
        ("https://user@[::1]:8443/a@b", None),
        ("https://user@host.test/a:b@c", None),
    ],
)
def test_mask_password(url, expected):
    assert mask_password(url) == (expected or url)


def test_password_is_masked_and_survives_saving_masked_url(service, admin, clinic, receiver):
    masked_url = add_credentials(receiver.url, "***")
    assert set_webhook(admin, add_credentials(receiver.url))["url"] == masked_url
    assert get_webhook(admin)["url"] == masked_url
    set_webhook(admin, f"{masked_url}/v2")
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    ((_, headers),) = receiver.accepted
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"askless:hunter@2"
    assert receiver.paths == ["/hook/v2"]


def test_stored_password_is_not_reused_for_another_origin(admin, receiver):
    masked_url = set_webhook(admin, add_credentials(receiver.url))["url"]
    for old, new in (("127.0.0.1", "localhost"), ("http:", "https:"), ("askless", "other")):
        response = admin.put(WEBHOOK_PATH, json={"url": masked_url.replace(old, new)})
        assert_error_response(response, 422, "password_required")
    assert get_webhook(admin)["url"] == masked_url


def test_password_is_absent_from_errors_and_logs(service, admin, clinic, receiver):
    url = add_credentials(receiver.url).replace("http:", "https:")  # the handshake fails
    with capture_logs() as logs:
        set_webhook(admin, url)
        clinic.complete_session(clinic.start_session())
        deliver_notifications(service)
    assert get_webhook(admin)["failing"] == 1
    assert logs
    texts = [admin.get(path).text for path in (WEBHOOK_PATH, "/v1/notifications", "/v1/audit")]
    texts += [admin.put(WEBHOOK_PATH, json={"url": f"x{url}"}).text, str(logs)]
    assert "hunter" not in "".join(texts)


def test_replaced_secrets_sign_for_one_day(service, admin, clinic, receiver, monkeypatch):
    def deliver_after(elapsed):
        monkeypatch.setattr(signing, "get_current_time", lambda: get_current_time() + elapsed)
        receiver.accepted.clear()
        clinic.complete_session(clinic.start_session())
        deliver_notifications(service)

    second, third = (set_webhook(admin, receiver.url, new_secret=True)["secret"] for _ in range(2))
    assert set_webhook(admin, receiver.url)["secret"] is None
    deliver_after(timedelta(hours=23))
    assert all(receiver.verify_events(secret) for secret in (receiver.secret, second, third))
    deliver_after(timedelta(hours=25))
    assert receiver.verify_events(third)
    for secret in (receiver.secret, second):
        with pytest.raises(WebhookVerificationError):
            receiver.verify_events(secret)


def test_test_event_is_delivered_and_sets_last_success(service, admin, receiver):
    queued = assert_success(admin.post(f"{WEBHOOK_PATH}/test"), 202)
    deliver_notifications(service)
    assert receiver.verify_events() == [queued["event"]]
    assert (queued["event"]["type"], queued["event"]["data"]) == ("webhook.test", {"site": "north"})
    (delivered,) = assert_success(admin.get("/v1/notifications"))["items"]
    assert set_webhook(admin, receiver.url)["last_success_at"] == delivered["delivered_at"]
    assert set_webhook(admin, f"{receiver.url}/v2")["last_success_at"] is None


def test_failed_test_event_is_not_retried(service, admin, receiver):
    receiver.status = 400
    assert_success(admin.post(f"{WEBHOOK_PATH}/test"), 202)
    deliver_notifications(service)
    (failed,) = assert_success(admin.get("/v1/notifications"))["items"]
    assert (failed["due_at"], failed["delivered_at"]) == (None, None)
    assert failed["last_error"] == "The receiver answered 400."


def test_test_event_requires_webhook(admin, clinic):
    assert_error_response(admin.post(f"{WEBHOOK_PATH}/test"), 404, "webhook_not_found")


def test_failure_at_previous_url_does_not_delay_new_url(service, admin, clinic, receiver):
    channel, result = WebhookChannel(), DeliveryResult("Failed.", retry_after=timedelta(hours=1))
    clinic.complete_session(clinic.start_session())
    with service.database.begin_write() as tx:
        claim = claim_notification(tx, channel, "north")
        message = channel.prepare_message(tx, claim)
    set_webhook(admin, f"{receiver.url}/v2")
    with service.database.begin_write() as tx:
        channel.record_result(tx, message, result)
        record_attempt(tx, claim, result)
    deliver_notifications(service)
    assert receiver.paths == ["/hook/v2"]
