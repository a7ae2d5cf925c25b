import anyio
from sqlalchemy import select

from askless.database.schema import UtcDateTime
from askless.notifications.dispatcher import deliver_site_notifications
from askless.notifications.tables import notifications, webhooks
from askless.notifications.webhook_channel import WebhookChannel
from askless.sessions.tables import alerts
from tests.harness import assert_success

WEBHOOK_PATH = "/v1/sites/north/webhook"


def set_webhook(admin, url, **fields):
    return assert_success(admin.put(WEBHOOK_PATH, json={"url": url, **fields}))


def get_webhook(admin):
    return assert_success(admin.get(WEBHOOK_PATH))


def deliver_notifications(service):
    """Deliver the due notifications of the site `north`, without a worker."""
    anyio.run(deliver_site_notifications, service.database, WebhookChannel(), "north")


def get_only_row(service, table):
    with service.database.begin_read() as tx:
        return tx.execute(select(table)).one()


def update_rows(service, table, **values):
    with service.database.begin_write() as tx:
        tx.execute(table.update().values(**values))


def shift_clock(service, offset):
    """Simulate a clock change of `offset` by moving the stored timestamps the opposite way."""
    with service.database.begin_write() as tx:
        for table in (notifications, webhooks, alerts):
            (key,) = table.primary_key
            columns = [column for column in table.c if isinstance(column.type, UtcDateTime)]
            for key_value, *times in tx.execute(select(key, *columns)).all():
                shifted = {c: t and t - offset for c, t in zip(columns, times, strict=True)}
                tx.execute(table.update().where(key == key_value).values(shifted))
