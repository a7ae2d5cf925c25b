"""The events of sessions and screeners, and the channels that each is queued for."""

from typing import Literal

from sqlalchemy import bindparam, select

from askless.database.transaction import Transaction
from askless.notifications.on_call import enqueue_alert_mail
from askless.notifications.outbox import BOUND_EVENT_TYPE, insert_notification
from askless.notifications.tables import on_call_addresses, webhooks
from askless.notifications.webhook_channel import WebhookChannel

EventType = Literal[
    "session.completed",
    "session.expired",
    "alert.raised",
    "alert.unacknowledged",
    "assessment.due",
    "assessment.missed",
]

SITES_WITH_CHANNEL = select(webhooks.c.site).union(select(on_call_addresses.c.site))

# The lock blocks a concurrent removal, which would leave a pending row with no destination.
_LOCK_WEBHOOKS = select(webhooks.c.site).with_for_update(read=True, key_share=True)
_LOCK_WEBHOOK = _LOCK_WEBHOOKS.where(webhooks.c.site == bindparam("site"))


def enqueue_event(
    tx: Transaction,
    event_type: EventType,
    site: str,
    session_id: str | None,
    *,
    needs_review: bool,
    **ids: str,
) -> None:
    """Queue an event for the webhook of `site`, if it has one.

    The payload contains ids only, never answers or subjects.
    """
    if tx.execute(_LOCK_WEBHOOK, {"site": site}).first():
        data = {"needs_review": needs_review, "session": session_id, "site": site, **ids}
        insert_notification(tx, WebhookChannel.name, event_type, site, data, session_id)


def enqueue_alert_event(
    tx: Transaction, event_type: EventType, site: str, session_id: str, alert_id: str
) -> None:
    """Queue an alert's event for every channel of `site`."""
    enqueue_event(tx, event_type, site, session_id, needs_review=True, alert=alert_id)
    enqueue_alert_mail(tx, event_type, site, session_id, alert_id)


def enqueue_bound_exceeded(tx: Transaction, screener: str, calibration_id: str) -> None:
    """Queue the event of a flagged screener for every site that has a webhook.

    It has the keys of a session's event too, since a receiver may read those of any type.
    """
    data = {"needs_review": False, "session": None, "screener": screener}
    for site in tx.execute(_LOCK_WEBHOOKS).scalars().all():
        site_data = data | {"calibration": calibration_id, "site": site}
        insert_notification(tx, WebhookChannel.name, BOUND_EVENT_TYPE, site, site_data)
