"""Periodic reminders of unacknowledged alerts."""

from datetime import timedelta

from sqlalchemy import ColumnElement, select

from askless.core.clock import get_current_time
from askless.database.database import Database
from askless.database.transaction import Transaction
from askless.notifications.events import SITES_WITH_CHANNEL, enqueue_alert_event
from askless.notifications.scheduling import is_in_future
from askless.sessions.tables import alerts, sessions

BATCH_SIZE = 500


def enqueue_alert_reminders(database: Database) -> None:
    """Queue an event for each alert that is unacknowledged after the reminder interval."""
    with database.begin_read() as tx:
        query = select(alerts.c.id, alerts.c.session_id).join(sessions)
        query = query.where(_is_reminder_due(tx), sessions.c.site.in_(SITES_WITH_CHANNEL))
        due_alerts = tx.execute(query.limit(BATCH_SIZE)).all()
    for alert_id, session_id in due_alerts:
        with database.begin_write() as tx:
            _enqueue_reminder(tx, alert_id, session_id)


def _enqueue_reminder(tx: Transaction, alert_id: str, session_id: str) -> None:
    """Queue the reminder, unless another worker has done so or the session has been erased."""
    # Erasure locks the session before its alerts. The same order prevents a deadlock.
    lock = select(sessions.c.site).filter_by(id=session_id).with_for_update(key_share=True)
    site = tx.execute(lock).scalar()
    update = alerts.update().where(alerts.c.id == alert_id, _is_reminder_due(tx))
    if site and tx.execute(update.values(notified_at=get_current_time())).rowcount:
        enqueue_alert_event(tx, "alert.unacknowledged", site, session_id, alert_id)


def _is_reminder_due(tx: Transaction) -> ColumnElement[bool]:
    interval = timedelta(minutes=tx.settings.alert_reminder_minutes)
    notified_at = alerts.c.notified_at
    has_elapsed = (notified_at <= get_current_time() - interval) | is_in_future(notified_at)
    return alerts.c.acknowledged_at.is_(None) & has_elapsed
