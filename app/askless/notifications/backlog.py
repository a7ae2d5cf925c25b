"""A channel's undelivered notifications."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import func, select

from askless.database.transaction import Transaction
from askless.notifications.outbox import IS_FAILING, IS_PENDING, Claim, is_due
from askless.notifications.schemas import NotificationView
from askless.notifications.service import OVERDUE_AFTER
from askless.notifications.tables import notifications


@dataclass(frozen=True, slots=True)
class Backlog:
    session_count: int
    oldest: list[NotificationView]  # one for each session


def get_backlog(tx: Transaction, channel: str, limit: int) -> Backlog:
    """Return the failing or overdue notifications of the caller's sites."""
    is_stalled = (notifications.c.channel == channel) & (IS_FAILING | is_due(OVERDUE_AFTER))
    if tx.caller.role != "admin":
        is_stalled &= notifications.c.site == tx.caller.site
    oldest_ids = select(func.min(notifications.c.id)).where(is_stalled)
    is_oldest = notifications.c.id.in_(
        oldest_ids.group_by(notifications.c.session_id).correlate(None)
    )
    rows = tx.execute(
        select(notifications).where(is_oldest).order_by(notifications.c.id).limit(limit)
    )
    views = [NotificationView.model_validate(row, from_attributes=True) for row in rows]
    return Backlog(tx.count_rows(is_oldest) if len(views) == limit else len(views), views)


def has_earlier_notification(
    tx: Transaction, channel: str, claim: Claim, session_ids: Collection[str]
) -> bool:
    """Return whether one of the sessions has a pending notification from before the claimed one."""
    query = select(notifications.c.id).filter_by(channel=channel)
    query = query.where(IS_PENDING, notifications.c.id < claim.notification_id)
    return tx.execute(query.where(notifications.c.session_id.in_(session_ids))).first() is not None


def delete_pending_notifications(tx: Transaction, channel: str, session_id: str) -> bool:
    """Delete a session's undelivered notifications, and return whether it had any."""
    delete = notifications.delete().filter_by(channel=channel, session_id=session_id)
    return tx.execute(delete.where(IS_PENDING)).rowcount > 0
