"""The transactional outbox: a notification is stored in the transaction that causes it.

A worker claims a due row, has the row's channel deliver it outside any transaction, and records
the result. Delivery is therefore at least once.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, TypeVar

from sqlalchemy import ColumnElement, Update, exists, false, select

from askless.core.clock import generate_id, get_current_time
from askless.core.settings import Settings
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.notifications.scheduling import compute_backoff, is_in_future
from askless.notifications.tables import notifications
from askless.sites.service import SITE_NAMES

Message = TypeVar("Message")

TEST_EVENT_TYPE = "webhook.test"
MAIL_TEST_EVENT_TYPE = "mail.test"
BOUND_EVENT_TYPE = "screener.bound_exceeded"
# A receiver may reject a type that it does not know, and must not count as failing forever.
# 128 attempts take about a day. Other types are retried without limit.
MAX_ATTEMPTS_BY_TYPE = {TEST_EVENT_TYPE: 1, MAIL_TEST_EVENT_TYPE: 1, BOUND_EVENT_TYPE: 128}

CLAIM_DURATION = timedelta(seconds=60)  # longer than a delivery's timeout plus a database write
RETENTION_PERIOD = timedelta(days=30)

IS_PENDING = notifications.c.due_at.is_not(None)
IS_FAILING = IS_PENDING & notifications.c.last_error.is_not(None)


@dataclass(frozen=True, slots=True)
class Claim:
    """A notification that one worker is delivering."""

    notification_id: str
    site: str
    session_id: str | None
    event: dict[str, Any]
    attempt_number: int
    claimed_at: datetime


@dataclass(frozen=True, slots=True)
class DeliveryResult:
    error: str | None = None  # shown to administrators, so it quotes no secret or subject
    retry_after: timedelta = timedelta(0)
    is_permanent: bool = False  # a retry would fail too
    ended_at: datetime = field(default_factory=get_current_time)


class Channel(ABC, Generic[Message]):
    """A means of delivery. The outbox provides durability, ordering and retries.

    A row holds ids only. Its message is built for each attempt, from the current data.
    """

    name: ClassVar[str]

    @abstractmethod
    def prepare_message(self, tx: Transaction, claim: Claim) -> Message | None:
        """Return what to send and where, or None to delete an obsolete notification."""

    @abstractmethod
    async def send_message(self, message: Message, settings: Settings) -> DeliveryResult:
        """Make one attempt, well within `CLAIM_DURATION`. Return a failure, do not raise it."""

    def record_result(self, tx: Transaction, message: Message, result: DeliveryResult) -> None:
        """Update the channel's own tables, in the transaction that records the attempt."""

    def is_paused(self, site: ColumnElement[str]) -> ColumnElement[bool]:
        """Return the SQL condition that nothing may be sent to `site` now."""
        return false()


def insert_notification(
    tx: Transaction,
    channel: str,
    event_type: str,
    site: str,
    data: dict[str, Any],
    session_id: str | None = None,
) -> str:
    """Insert a row that is due immediately, and return its id. It is erased with its session."""
    notification_id, created_at = generate_id(), get_current_time()
    tx.insert(
        notifications,
        id=notification_id,
        channel=channel,
        site=site,
        session_id=session_id,
        event={"type": event_type, "timestamp": created_at.isoformat(), "data": data},
        attempts=0,
        due_at=created_at,
        scheduled_at=created_at,
    )
    return notification_id


def retry_notifications(
    tx: Transaction, channel: str, site: str, *, includes_claimed: bool = True
) -> None:
    """Make a site's pending notifications due now, as after a change of their destination.

    Args:
        includes_claimed: Whether a second attempt may start beside one that is running.
    """
    is_retried = (notifications.c.channel == channel) & (notifications.c.site == site) & IS_PENDING
    if not includes_claimed:
        query = select(*notifications.c["id", "due_at", "scheduled_at"]).where(is_retried)
        rows = tx.execute(query.with_for_update())
        # A claim is marked only by the delay that it sets.
        claimed_ids = [row.id for row in rows if row.due_at - row.scheduled_at == CLAIM_DURATION]
        is_retried &= notifications.c.id.not_in(claimed_ids)
    update = notifications.update().where(is_retried)
    tx.execute(update.values(due_at=get_current_time(), scheduled_at=get_current_time()))


def delete_notifications(tx: Transaction, channel: str, site: str) -> None:
    tx.execute(notifications.delete().filter_by(channel=channel, site=site))


def is_due(grace_period: timedelta = timedelta(0)) -> ColumnElement[bool]:
    """Return the SQL condition that a notification has been due for at least `grace_period`."""
    has_elapsed = notifications.c.due_at <= get_current_time() - grace_period
    return IS_PENDING & (has_elapsed | is_in_future(notifications.c.scheduled_at))


def list_due_sites(tx: Transaction, channel: Channel[Any]) -> list[str]:
    site = SITE_NAMES.subquery().c.name
    has_due_row = exists().where(
        notifications.c.channel == channel.name, notifications.c.site == site, is_due()
    )
    return list(tx.execute(select(site).where(has_due_row, ~channel.is_paused(site))).scalars())


def claim_notification(tx: Transaction, channel: Channel[Any], site: str) -> Claim | None:
    """Claim the due notification of `site` that has the fewest attempts, oldest first.

    The claim postpones `due_at`, which excludes other workers and expires if this one dies.
    """
    query = (
        select(notifications)
        .filter_by(channel=channel.name, site=site)
        .where(is_due(), ~channel.is_paused(notifications.c.site))
        .order_by(notifications.c.attempts, notifications.c.id)
        .limit(1)
        .with_for_update(of=notifications, skip_locked=True)
    )
    row = tx.execute(query).first()
    if row is None:
        return None
    claimed_at = get_current_time()
    update = notifications.update().filter_by(id=row.id)
    tx.execute(update.values(due_at=claimed_at + CLAIM_DURATION, scheduled_at=claimed_at))
    return Claim(
        notification_id=row.id,
        site=site,
        session_id=row.session_id,
        event=row.event,
        attempt_number=row.attempts + 1,
        claimed_at=claimed_at,
    )


def release_claim(tx: Transaction, claim: Claim) -> None:
    """Make the notification due again, without counting an attempt."""
    released_at = get_current_time()
    tx.execute(_build_claim_update(claim).values(due_at=released_at, scheduled_at=released_at))


def discard_notification(tx: Transaction, claim: Claim) -> None:
    tx.execute(notifications.delete().filter_by(id=claim.notification_id))


def record_attempt(tx: Transaction, claim: Claim, result: DeliveryResult) -> None:
    """Store the result of an attempt, and schedule the retry of a failed one."""
    if result.error is None:
        _record_success(tx, claim, result.ended_at)
    else:
        _record_failure(tx, claim, result)


def delete_old_notifications(database: Database) -> None:
    """Delete the rows whose final attempt is older than `RETENTION_PERIOD`."""
    is_old = notifications.c.scheduled_at < get_current_time() - RETENTION_PERIOD
    with database.begin_write() as tx:
        tx.execute(notifications.delete().where(~IS_PENDING, is_old))


def _record_success(tx: Transaction, claim: Claim, delivered_at: datetime) -> None:
    tx.execute(
        notifications.update()
        .filter_by(id=claim.notification_id, delivered_at=None)
        .values(attempts=claim.attempt_number, last_error=None, delivered_at=delivered_at)
        .values(due_at=None, scheduled_at=delivered_at)
    )


def _record_failure(tx: Transaction, claim: Claim, result: DeliveryResult) -> None:
    failed_at = result.ended_at
    retry_at = failed_at + max(compute_backoff(claim.attempt_number), result.retry_after)
    max_attempts = MAX_ATTEMPTS_BY_TYPE.get(claim.event["type"], math.inf)
    is_final = result.is_permanent or claim.attempt_number >= max_attempts
    tx.execute(
        _build_claim_update(claim)
        .values(attempts=claim.attempt_number, last_error=result.error)
        .values(due_at=None if is_final else retry_at, scheduled_at=failed_at)
    )


def _build_claim_update(claim: Claim) -> Update:
    """Return an update that matches no row if the notification was rescheduled since the claim."""
    return notifications.update().filter_by(id=claim.notification_id, scheduled_at=claim.claimed_at)
