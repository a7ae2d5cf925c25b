"""Simulated passage of time, by moving stored timestamps into the past."""

from datetime import datetime, timedelta

from sqlalchemy import select

from askless.auth.tables import tokens
from askless.core.clock import get_current_time
from askless.schedules.tables import assessments, schedules
from askless.sessions.tables import sessions


def advance_time(service, **duration):
    """Move every timestamp of every session, token and schedule back by `timedelta(**duration)`."""
    with service.database.begin_write() as tx:
        for table in (sessions, tokens, schedules, assessments):
            (key,) = table.primary_key
            for row in tx.execute(select(table)).mappings().all():
                moved = {
                    column: row[column] - timedelta(**duration)
                    for column in table.c
                    if isinstance(row[column], datetime)
                }
                tx.execute(table.update().where(key == row[key]).values(moved))
    service.app.state.runtime.authenticator.clear_cache()


def expire_sessions(service):
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(expires_at=get_current_time() - timedelta(seconds=1)))
