"""A site's webhook configuration, and the status of its deliveries."""

from collections import defaultdict
from datetime import timedelta
from typing import Literal

from sqlalchemy import case, func, select

from askless.audit.service import record_audit_entry
from askless.database.paging import AnyRow, Page, fetch_page
from askless.database.transaction import Transaction
from askless.notifications.errors import WebhookNotFoundError
from askless.notifications.events import SITES_WITH_CHANNEL
from askless.notifications.on_call import OnCallChannel
from askless.notifications.outbox import (
    IS_FAILING,
    IS_PENDING,
    MAX_ATTEMPTS_BY_TYPE,
    TEST_EVENT_TYPE,
    delete_notifications,
    insert_notification,
    is_due,
    retry_notifications,
)
from askless.notifications.schemas import (
    NotificationFilter,
    NotificationView,
    WebhookRequest,
    WebhookView,
)
from askless.notifications.signing import generate_secret, retire_secret
from askless.notifications.tables import notifications, webhooks
from askless.notifications.urls import mask_password, unmask_password, validate_url
from askless.notifications.webhook_channel import WebhookChannel, is_webhook_paused
from askless.sites.service import get_site, list_site_names

DeliveryProblem = Literal["failing", "mail_failing", "overdue", "no_channel"]

# A running worker claims a due notification within a second, unless its site has a backlog.
OVERDUE_AFTER = timedelta(minutes=1)
_NO_PAUSE = {"paused_at": None, "paused_until": None}


def set_webhook(tx: Transaction, site: str, request: WebhookRequest) -> WebhookView:
    """Create or update the webhook of `site`, and make its pending notifications due now."""
    validate_url(str(request.url), tx.settings)
    get_site(tx, site)
    secret = generate_secret()
    is_new = tx.insert_if_absent(webhooks, site=site, url="", secret=secret)
    stored = _lock_webhook(tx, site)
    url = unmask_password(str(request.url), stored.url)
    update = webhooks.update().filter_by(site=site).values(url=url, **_NO_PAUSE)
    if url != stored.url:
        update = update.values(last_success_at=None)
    if request.new_secret and not is_new:
        previous_secrets = retire_secret(stored.secret, stored.previous_secrets)
        update = update.values(secret=secret, previous_secrets=previous_secrets)
    tx.execute(update)
    retry_notifications(tx, WebhookChannel.name, site)
    record_audit_entry(tx, "webhook.set", site)
    new_secret = secret if is_new or request.new_secret else None
    return get_webhook(tx, site).model_copy(update={"secret": new_secret})


def find_webhook(tx: Transaction, site: str) -> WebhookView | None:
    """Return the webhook of `site` with its delivery status, or None if it has none."""
    paused_until = case((is_webhook_paused(), webhooks.c.paused_until)).label("paused_until")
    query = select(webhooks.c.url, webhooks.c.last_success_at, paused_until).filter_by(site=site)
    row = tx.execute(query).first()
    if row is None:
        return None
    is_at_site = (notifications.c.channel == WebhookChannel.name) & (notifications.c.site == site)
    counts = select(
        func.count().label("waiting"),
        func.count().filter(IS_FAILING).label("failing"),
        func.count().filter(is_due(OVERDUE_AFTER)).label("overdue"),
    ).where(is_at_site, IS_PENDING)
    errors = select(notifications.c.last_error).where(is_at_site, IS_FAILING)
    return WebhookView(
        site=site,
        url=mask_password(row.url),
        last_error=tx.execute(errors.order_by(notifications.c.id).limit(1)).scalar(),
        last_success_at=row.last_success_at,
        paused_until=row.paused_until,
        **tx.execute(counts).one()._asdict(),
    )


def get_webhook(tx: Transaction, site: str) -> WebhookView:
    webhook = find_webhook(tx, site)
    if webhook is None:
        raise WebhookNotFoundError(site)
    return webhook


def remove_webhook(tx: Transaction, site: str) -> None:
    """Delete the webhook of `site` and its notifications, including the pending ones."""
    if not tx.execute(webhooks.delete().filter_by(site=site)).rowcount:
        raise WebhookNotFoundError(site)
    delete_notifications(tx, WebhookChannel.name, site)
    record_audit_entry(tx, "webhook.remove", site)


def send_test_event(tx: Transaction, site: str) -> NotificationView:
    """Queue a test event and end any Retry-After pause.

    The event goes through the outbox, so that its delivery also shows that a worker is running.
    """
    _lock_webhook(tx, site)
    tx.execute(webhooks.update().filter_by(site=site).values(_NO_PAUSE))
    notification_id = insert_notification(
        tx, WebhookChannel.name, TEST_EVENT_TYPE, site, {"site": site}
    )
    record_audit_entry(tx, "webhook.test", site)
    return _build_view(tx.execute(select(notifications).filter_by(id=notification_id)).one())


def list_notifications(tx: Transaction, filters: NotificationFilter) -> Page[NotificationView]:
    query = select(notifications).filter_by(channel=filters.channel)
    if filters.site:
        query = query.filter_by(site=filters.site)
    if filters.failing:
        query = query.where(IS_FAILING)
    return fetch_page(tx, query, notifications.c.id, filters, _build_view)


def list_delivery_problems(tx: Transaction) -> dict[DeliveryProblem, list[str]]:
    """Return the caller's sites whose notifications are not delivered, grouped by cause."""
    alert_channels = (WebhookChannel.name, OnCallChannel.name)
    query = select(notifications.c.site, notifications.c.channel).distinct()
    query = query.where(notifications.c.channel.in_(alert_channels))
    with_channel = set(tx.execute(SITES_WITH_CHANNEL).scalars())
    # A receiver that rejects only the types that it may not know still gets every alert.
    is_required = notifications.c.event["type"].as_string().not_in(MAX_ATTEMPTS_BY_TYPE)
    failing = set(map(tuple, tx.execute(query.where(IS_FAILING, is_required))))
    overdue = set(tx.execute(query.where(is_due(OVERDUE_AFTER))).scalars())
    sites_by_problem: dict[DeliveryProblem, list[str]] = defaultdict(list)
    for site in list_site_names(tx) if tx.caller.role == "admin" else [tx.caller.site]:
        if site not in with_channel:
            sites_by_problem["no_channel"].append(site)
        elif (site, WebhookChannel.name) in failing:
            sites_by_problem["failing"].append(site)
        elif (site, OnCallChannel.name) in failing:
            sites_by_problem["mail_failing"].append(site)
        elif site in overdue:
            sites_by_problem["overdue"].append(site)
    return dict(sites_by_problem)


def _lock_webhook(tx: Transaction, site: str) -> AnyRow:
    """Return the webhook row of `site`, locked against changes. Events can still be enqueued."""
    row = tx.execute(select(webhooks).filter_by(site=site).with_for_update(key_share=True)).first()
    if row is None:
        raise WebhookNotFoundError(site)
    return row


def _build_view(row: AnyRow) -> NotificationView:
    return NotificationView.model_validate(row, from_attributes=True)


def count_failing_notifications(tx: Transaction) -> int:
    return tx.count_rows(IS_FAILING)
