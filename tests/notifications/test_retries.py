"""Backoff, Retry-After, reminders, and clock changes."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from askless.notifications.outbox import claim_notification, delete_old_notifications
from askless.notifications.scheduling import compute_backoff, parse_retry_after
from askless.notifications.tables import notifications
from askless.notifications.webhook_channel import WebhookChannel
from askless.sessions.reminders import enqueue_alert_reminders
from tests.harness import assert_success
from tests.notifications.helpers import (
    deliver_notifications,
    get_only_row,
    get_webhook,
    set_webhook,
    shift_clock,
)

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
RESPONSE_DATE = "Sat, 02 Jan 2027 09:30:00 GMT"
TEN_MINUTES_LATER = "Sat, 02 Jan 2027 09:40:00 GMT"


def get_retry_seconds(service):
    row = get_only_row(service, notifications)
    return (row.due_at - row.scheduled_at).total_seconds()


def count_reminders(service, receiver):
    enqueue_alert_reminders(service.database)
    deliver_notifications(service)
    return [event["type"] for event in receiver.verify_events()].count("alert.unacknowledged")


def test_redirect_fails_with_exponential_backoff(service, clinic, receiver):
    receiver.status, receiver.headers = 307, {"Location": "/elsewhere"}
    clinic.complete_session(clinic.start_session())
    for max_seconds in (2, 4, 8):
        deliver_notifications(service)
        assert max_seconds / 2 <= get_retry_seconds(service) <= max_seconds
        shift_clock(service, timedelta(seconds=max_seconds))
    assert receiver.paths == ["/hook"] * 3


@pytest.mark.parametrize(
    ("attempt_count", "max_seconds"), [(1, 2), (5, 32), (10, 900), (9999, 900)]
)
def test_backoff_has_jitter_and_upper_bound(attempt_count, max_seconds):
    random.seed(0)
    delays = [compute_backoff(attempt_count).total_seconds() for _ in range(200)]
    assert min(delays) == pytest.approx(max_seconds / 2, rel=0.05)
    assert 0.95 * max_seconds < max(delays) <= max_seconds


@pytest.mark.parametrize(
    ("value", "expected_seconds"),
    [
        ("120", 120),
        ("9" * 5000, 3600),
        (TEN_MINUTES_LATER, 600),
        ("Saturday, 02-Jan-27 09:40:00 GMT", 600),
        ("Sat Jan  2 09:40:00 2027", 600),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 3600),
        ("Sat, 02 Jan 2027 09:00:00 GMT", 0),
        ("Sat, 02 Jan 99999999999999999999 09:00:00 GMT", 0),
        ("-5", 0),
        ("nan", 0),
        ("²", 0),
        ("", 0),
    ],
    ids=lambda value: str(value)[:40],
)
def test_parse_retry_after(value, expected_seconds):
    received_at = datetime(2027, 1, 2, 9, 30, tzinfo=UTC)
    delay = parse_retry_after({"retry-after": value}, received_at)
    assert delay == timedelta(seconds=expected_seconds)


@pytest.mark.parametrize(
    "headers", [{"Retry-After": "600"}, {"Retry-After": TEN_MINUTES_LATER, "Date": RESPONSE_DATE}]
)
def test_retry_after_pauses_all_events_of_site(service, admin, clinic, receiver, headers):
    receiver.status, receiver.headers = 429, headers
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    assert get_retry_seconds(service) == 600
    receiver.status = 204
    clinic.complete_session(clinic.start_session())
    shift_clock(service, timedelta(minutes=5))
    deliver_notifications(service)
    assert len(receiver.paths) == 1
    assert get_webhook(admin)["paused_until"] is not None
    shift_clock(service, timedelta(minutes=5))
    deliver_notifications(service)
    assert len(receiver.accepted) == 2
    assert get_webhook(admin)["paused_until"] is None


@pytest.mark.parametrize("trigger", ["save", "clock_set_back"])
def test_paused_event_is_retried_immediately(service, admin, clinic, receiver, trigger):
    receiver.status, receiver.headers = 503, {"Retry-After": "3600"}
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    receiver.status = 204
    if trigger == "save":
        set_webhook(admin, receiver.url)
    else:
        shift_clock(service, -timedelta(minutes=10))
    deliver_notifications(service)
    assert len(receiver.accepted) == 1


def test_clock_set_back_does_not_suspend_first_attempt(service, clinic, receiver):
    clinic.complete_session(clinic.start_session())
    shift_clock(service, -timedelta(days=1))
    deliver_notifications(service)
    assert len(receiver.accepted) == 1


@pytest.mark.parametrize("offset", [timedelta(minutes=2), -timedelta(days=1)])
def test_abandoned_claim_expires(service, clinic, receiver, offset):
    clinic.complete_session(clinic.start_session())
    with service.database.begin_write() as tx:
        assert claim_notification(tx, WebhookChannel(), "north")
        assert claim_notification(tx, WebhookChannel(), "north") is None
    shift_clock(service, offset)
    deliver_notifications(service)
    assert len(receiver.accepted) == 1


def test_reminders_repeat_until_acknowledged(service, clinic, receiver):
    session = clinic.complete_session(clinic.start_session(), phq9=1)
    alert_id = session["alerts"][0]["id"]
    assert count_reminders(service, receiver) == 0
    shift_clock(service, timedelta(hours=1))
    assert [count_reminders(service, receiver) for _ in range(2)] == [1, 1]
    expected = {"needs_review": True, "session": session["id"], "site": "north", "alert": alert_id}
    assert receiver.verify_events()[-1]["data"] == expected
    assert_success(clinic.post(f"/v1/alerts/{alert_id}/acknowledge"))
    shift_clock(service, timedelta(hours=1))
    assert count_reminders(service, receiver) == 1


def test_clock_set_back_does_not_suspend_reminders(service, clinic, receiver):
    clinic.complete_session(clinic.start_session(), phq9=1)
    shift_clock(service, -timedelta(days=1))
    assert [count_reminders(service, receiver) for _ in range(2)] == [1, 1]
    shift_clock(service, timedelta(minutes=31))
    assert count_reminders(service, receiver) == 2


def test_cleanup_deletes_only_old_finished_notifications(service, admin, clinic, receiver):
    clinic.complete_session(clinic.start_session())
    deliver_notifications(service)
    pending_session = clinic.complete_session(clinic.start_session())
    for days, expected_count in ((29, 2), (2, 1)):
        shift_clock(service, timedelta(days=days))
        delete_old_notifications(service.database)
        assert len(assert_success(admin.get("/v1/notifications"))["items"]) == expected_count
    assert get_only_row(service, notifications).session_id == pending_session["id"]
    assert get_webhook(admin)["last_success_at"] is not None
