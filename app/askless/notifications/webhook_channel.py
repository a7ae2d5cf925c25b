"""The outbox's channel to a site's webhook."""

from sqlalchemy import ColumnElement, exists, select

from askless.core.clock import get_current_time
from askless.core.settings import Settings
from askless.database.transaction import Transaction
from askless.notifications.outbox import Channel, Claim, DeliveryResult
from askless.notifications.scheduling import is_in_future
from askless.notifications.signing import list_active_secrets
from askless.notifications.tables import webhooks
from askless.notifications.webhook_client import WebhookMessage, send_webhook


class WebhookChannel(Channel[WebhookMessage]):
    name = "webhook"

    def prepare_message(self, tx: Transaction, claim: Claim) -> WebhookMessage | None:
        row = tx.execute(select(webhooks).filter_by(site=claim.site)).first()
        if row is None:
            return None
        return WebhookMessage(claim, row.url, list_active_secrets(row.secret, row.previous_secrets))

    async def send_message(self, message: WebhookMessage, settings: Settings) -> DeliveryResult:
        return await send_webhook(message, settings)

    def record_result(
        self, tx: Transaction, message: WebhookMessage, result: DeliveryResult
    ) -> None:
        """Store a success or a Retry-After pause, unless the URL has changed since the attempt."""
        update = webhooks.update().filter_by(site=message.claim.site, url=message.url)
        if result.error is None:
            tx.execute(update.values(last_success_at=result.ended_at))
        elif result.retry_after:
            paused_until = result.ended_at + result.retry_after
            tx.execute(update.values(paused_at=result.ended_at, paused_until=paused_until))

    def is_paused(self, site: ColumnElement[str]) -> ColumnElement[bool]:
        return exists().where(webhooks.c.site == site, is_webhook_paused())


def is_webhook_paused() -> ColumnElement[bool]:
    """Return the SQL condition that a webhook is within the delay of a Retry-After header."""
    has_pause = webhooks.c.paused_until.is_not(None) & (
        webhooks.c.paused_until > get_current_time()
    )
    return has_pause & ~is_in_future(webhooks.c.paused_at)
