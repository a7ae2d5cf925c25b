"""Periodic tasks, with intervals in seconds. Every worker runs them, so each must be race-safe."""

from collections.abc import Callable

from askless.auth.accounts.sign_in_limits import delete_expired_attempts
from askless.database.database import Database
from askless.datasets.storage import delete_incomplete_uploads
from askless.ehr.launches import delete_expired_launches
from askless.erasure.service import enforce_retention
from askless.notifications.outbox import delete_old_notifications
from askless.schedules.runner import run_due_schedules
from askless.sessions.lifecycle import expire_idle_sessions
from askless.sessions.reminders import enqueue_alert_reminders

PERIODIC_TASKS: list[tuple[Callable[[Database], object], float]] = [
    (expire_idle_sessions, 5),
    (enqueue_alert_reminders, 5),
    (run_due_schedules, 0.5),
    (enforce_retention, 3600),
    (delete_incomplete_uploads, 3600),
    (delete_old_notifications, 3600),
    (delete_expired_attempts, 3600),
    (delete_expired_launches, 3600),
]
