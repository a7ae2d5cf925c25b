"""The worker's check of live error rates, its flag on the worklist, and its notification."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import event

from askless.core.clock import get_current_time
from askless.monitoring import error_checks as checks
from askless.monitoring.tables import error_checks
from askless.notifications.outbox import BOUND_EVENT_TYPE, MAX_ATTEMPTS_BY_TYPE
from askless.notifications.tables import notifications
from tests.harness import assert_success, wait_until
from tests.monitoring.helpers import (
    complete_missed_cases,
    enable_full_forms,
    get_monitoring_result,
    publish_fixed_calibration,
)
from tests.notifications.helpers import deliver_notifications, get_webhook, set_webhook, update_rows
from tests.shapes import build_instrument, build_items
from tests.web.clients import create_form_client
from tests.webhook_receiver import run_receiver

FLAG_TEXT = "Screener phq9 misses more cases than its limit allows"


@pytest.fixture
def receiver(admin, clinic):
    with run_receiver() as receiver:
        receiver.secret = set_webhook(admin, receiver.url)["secret"]
        yield receiver


@pytest.fixture
def child_calls(monkeypatch):
    """Return a list of the checks' calls to a child process, which then run in this process."""
    calls = []

    class InlineProcess(checks.ChildProcess):
        def __init__(self, _name): ...

        def close(self): ...

        def call(self, function, **_limits):
            calls.append(function)
            return function()

    monkeypatch.setattr(checks, "ChildProcess", InlineProcess)
    return calls


def run_checks(service, *, is_due=True):
    if is_due:
        update_rows(service, error_checks, next_at=get_current_time())
    checks.check_error_rates(service.database, threading.Event())


def list_events(admin):
    return [each["event"] for each in assert_success(admin.get("/v1/notifications"))["items"]]


def is_on_worklist(service):
    client = create_form_client(service, "clinic", site="north")
    return FLAG_TEXT in client.get("/worklist").text


pytestmark = pytest.mark.settings(webhooks_allow_private=True)


def test_worker_flags_the_screener_and_notifies(service, admin, receiver):
    calibration_id = complete_missed_cases(admin, 3)
    assert not is_on_worklist(service)
    with service.run_worker():
        (sent,) = wait_until(receiver.verify_events)
    assert (sent["type"], sent["data"]) == (
        "screener.bound_exceeded",
        {
            "screener": "phq9",
            "calibration": calibration_id,
            "site": "north",
            "session": None,
            "needs_review": False,
        },
    )
    assert is_on_worklist(service)
    assert get_monitoring_result(admin)["flag"]["exceeded"] == [
        {
            "rate": "miss_rate",
            "cutoff": 10,
            "score_id": None,
            "direction": "high",
            "bound": 0.02,
            "errors": 3,
            "respondents": 3,
        }
    ]


def test_one_miss_or_one_subject_is_no_evidence(service, admin, child_calls):
    complete_missed_cases(admin, 1)
    run_checks(service)
    publish_fixed_calibration(admin, stopping={"max_items": 5})
    for _ in range(5):  # each is an undetermined case
        admin.complete_session(admin.start_session(subject="MRN 7"), 2, phq9=0)
    run_checks(service)
    assert (len(child_calls), is_on_worklist(service)) == (2, False)

    for _ in range(2):
        admin.complete_session(admin.start_session(), 2, phq9=0)
    run_checks(service)
    assert is_on_worklist(service)


def test_concurrent_workers_notify_once(service, admin, receiver, child_calls):
    complete_missed_cases(admin, 3)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: run_checks(service, is_due=False), range(4)))
    admin.complete_session(admin.start_session())
    run_checks(service)
    assert (len(child_calls), len(list_events(admin))) == (1, 1)


def test_overlapping_checks_notify_once(service, admin, receiver, child_calls, monkeypatch):
    """A check that outlasts its interval finishes after another worker's."""
    complete_missed_cases(admin, 3)
    find_exceeded_bounds = checks.find_exceeded_bounds

    def find_after_interruption(*arguments):
        if len(child_calls) == 1:
            run_checks(service)
        return find_exceeded_bounds(*arguments)

    monkeypatch.setattr(checks, "find_exceeded_bounds", find_after_interruption)
    run_checks(service)
    assert (len(child_calls), len(list_events(admin))) == (2, 1)


def test_flag_follows_the_live_calibration(service, admin, receiver, child_calls):
    flagged_id = complete_missed_cases(admin, 3)
    run_checks(service)
    publish_fixed_calibration(admin)
    assert (is_on_worklist(service), get_monitoring_result(admin)["flag"]) == (False, None)
    assert get_monitoring_result(admin, calibration=flagged_id)["flag"]

    admin.publish_screener("phq9", flagged_id)
    run_checks(service)
    assert (is_on_worklist(service), len(list_events(admin))) == (True, 1)
    assert admin.delete("/v1/screeners/phq9").is_success
    assert not is_on_worklist(service)


def test_replay_runs_only_when_due_and_the_sample_changed(service, admin, child_calls):
    admin.complete_session(admin.start_session())
    run_checks(service)
    assert not child_calls
    enable_full_forms(admin)
    admin.complete_session(admin.start_session())
    run_checks(service)
    run_checks(service)
    admin.complete_session(admin.start_session())
    run_checks(service, is_due=False)
    assert len(child_calls) == 1

    # The clock was set back by a day.
    update_rows(service, error_checks, started_at=get_current_time() + timedelta(days=1))
    run_checks(service, is_due=False)
    assert len(child_calls) == 2


def test_interrupted_check_is_repeated(service, admin):
    complete_missed_cases(admin, 3)
    stopping = threading.Event()
    stopping.set()
    checks.check_error_rates(service.database, stopping)
    assert not is_on_worklist(service)
    run_checks(service)
    assert is_on_worklist(service)


def test_calibration_without_bounds_is_not_checked(service, admin, child_calls):
    publish_fixed_calibration(admin, stopping={"certainty": 0.9})
    admin.complete_session(admin.start_session())
    run_checks(service)
    assert not child_calls


def test_receiver_may_reject_the_event_type(service, admin, receiver, child_calls):
    complete_missed_cases(admin, 3)
    run_checks(service)
    receiver.status = 400
    deliver_notifications(service)
    assert get_webhook(admin)["failing"] == 1
    assert "delivery-failing" not in create_form_client(service, "admin").get("/worklist").text

    attempt_count = MAX_ATTEMPTS_BY_TYPE[BOUND_EVENT_TYPE] - 1
    update_rows(service, notifications, attempts=attempt_count, due_at=get_current_time())
    deliver_notifications(service)
    assert get_webhook(admin)["waiting"] == 0


@pytest.mark.parametrize("backend", ["sqlite"])
def test_check_reads_sessions_only_through_the_full_form_index(service, admin):
    complete_missed_cases(admin, 1)
    statements = []

    @event.listens_for(service.database.engine, "before_cursor_execute")
    def record_statement(_connection, _cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and "FROM sessions" in statement:
            statements.append((statement, parameters))

    run_checks(service)
    with service.database.begin_read() as tx:
        plans = [
            tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
            .one()
            .detail
            for statement, parameters in statements
        ]
    assert plans
    assert all("ix_sessions_full_forms" in plan for plan in plans), plans


@pytest.mark.usefixtures("child_calls")
def test_flag_names_the_target_that_exceeds_its_bound(service, admin):
    """The only item that it asks settles `first`, so every case of `calm` is undetermined."""
    calm = {"id": "calm", "items": ["q1"], "multiplier": 0.5, "direction": "low"}
    scores = {"id": "first", "items": ["q0"]}, calm
    instrument = build_instrument("pair", build_items(2, range(3)), *scores)
    assert_success(admin.post("/v1/instruments", json=instrument))
    targets = [{"score": "first", "cutoffs": [1]}, {"score": "calm", "cutoffs": [0.5]}]
    request = {"instrument": "pair", "engine": "fixed", "targets": targets}
    request |= {"stopping": {"max_items": 1}, "always_ask": ["q0"]}
    calibration = assert_success(admin.post("/v1/calibrations", json=request))
    admin.publish_screener("pair", calibration["id"], full_form_share=1, accept_unmet_bounds=True)
    for _ in range(6):
        admin.complete_session(admin.start_session("pair"), 1)
    run_checks(service)
    report = assert_success(admin.get("/v1/screeners/pair/monitoring"))
    (exceeded,) = report["result"]["flag"]["exceeded"]
    assert (exceeded["rate"], exceeded["score_id"], exceeded["errors"]) == ("miss_rate", "calm", 6)
    assert "scored 0.5 or less on calm." in report["summary"][0]
