"""Schedules under two worker processes, of which one is killed."""

from collections import Counter
from datetime import timedelta

from sqlalchemy import select

from askless.core.clock import get_current_time
from askless.core.processes import kill_process_tree
from askless.notifications.tables import notifications, webhooks
from askless.schedules.schemas import ScheduleRequest
from askless.schedules.service import create_schedule
from askless.schedules.tables import assessments, schedules
from askless.sessions.tables import sessions
from tests.commands import start_askless
from tests.harness import wait_until

SCHEDULE_COUNT = 300
SCREENERS = ("phq9", "gad7")


def create_overdue_schedules(database):
    """Create schedules as after downtime: one window has closed, and a second is open."""
    now = get_current_time()
    terms = {"screeners": SCREENERS, "every_days": 14, "count": 3}
    with database.begin_write() as tx:
        # Paused, so that its events stay in the outbox.
        pause = {"paused_at": now, "paused_until": now + timedelta(days=1)}
        tx.insert(webhooks, site="default", url="http://127.0.0.1", secret="never called", **pause)
        for index in range(SCHEDULE_COUNT):
            starts_at = now + timedelta(days=1)
            create_schedule(tx, ScheduleRequest(subject=str(index), starts_at=starts_at, **terms))
        tx.execute(schedules.update().values(starts_at=now - timedelta(days=15), check_at=now))


def test_killed_worker_neither_repeats_nor_skips_assessments(service, settings):
    database = service.database
    create_overdue_schedules(database)

    def count_started():
        with database.begin_read() as tx:
            return tx.count_rows(assessments.c.status == "open")

    with start_askless("worker", settings=settings) as first:
        wait_until(count_started)
        with start_askless("worker", settings=settings):
            # Polling without a pause makes the kill land within a batch.
            killed_after = count_started()
            while count_started() == killed_after < SCHEDULE_COUNT:
                pass
            kill_process_tree(first.pid)
            assert count_started() < SCHEDULE_COUNT
            with start_askless("worker", settings=settings):
                wait_until(lambda: count_started() == SCHEDULE_COUNT)

    with database.begin_read() as tx:
        started = tx.execute(select(sessions.c.subject, sessions.c.screener)).all()
        outcomes = tx.execute(select(assessments.c.number, assessments.c.status)).all()
        events = tx.execute(select(notifications.c.event)).scalars().all()
    expected = [(str(index), name) for index in range(SCHEDULE_COUNT) for name in SCREENERS]
    assert sorted(map(tuple, started)) == sorted(expected)
    assert Counter(map(tuple, outcomes)) == dict.fromkeys(
        [(1, "missed"), (2, "open")], SCHEDULE_COUNT
    )
    assert Counter(event["type"] for event in events) == dict.fromkeys(
        ["assessment.missed", "assessment.due"], SCHEDULE_COUNT
    )
