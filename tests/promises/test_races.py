"""Concurrent writes, each forced into the one interleaving that could corrupt data."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import func, select, text

from askless.auth import authenticator as authentication
from askless.auth.accounts import links
from askless.auth.accounts.errors import AccountDisabledError
from askless.auth.accounts.schemas import AccountRequest
from askless.auth.accounts.service import (
    create_account,
    disable_account,
    find_credentials,
    set_password,
)
from askless.auth.accounts.tables import account_links
from askless.auth.keys import list_keys, revoke_key
from askless.auth.rate_limits import RateLimiter
from askless.core.caller import SYSTEM, Caller
from askless.core.clock import get_current_time
from askless.database.paging import Paging
from askless.datasets import deletion, ingestion, splitting
from askless.datasets.reading.mapping import Mapping
from askless.datasets.schemas import SplitRequest, Upload
from askless.datasets.storage import load_responses
from askless.datasets.tables import datasets
from askless.erasure.errors import UnacknowledgedAlertsError
from askless.erasure.schemas import SubjectErasure
from askless.erasure.service import enforce_retention, erase_dataset, erase_subject
from askless.jobs.errors import QueueFullError
from askless.jobs.service import enqueue_job
from askless.notifications.events import enqueue_event
from askless.notifications.service import remove_webhook
from askless.notifications.tables import notifications, webhooks
from askless.recalibration import service as recalibration
from askless.recalibration.schemas import SessionsRequest
from askless.server.bootstrap import open_database
from askless.sessions.lifecycle import start_series
from askless.sessions.review import void_series
from askless.sessions.schemas import SessionRequest, StaffNote
from askless.sessions.service import Submission, submit_responses
from askless.sessions.storage import list_series, lock_session
from askless.sessions.tables import sessions
from askless.tabular.saved_file import SavedFile
from askless.web.authentication import sign_in_if_unchanged
from askless.web.errors import WrongPasswordError
from tests.harness import assert_success, wait_until
from tests.promises.helpers import create_api_key
from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers

BLOCKED = text(
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@contextmanager
def write_concurrently(database, concurrent_call, caller=SYSTEM, finish_write=None):
    """Open a write whose commit waits until `concurrent_call` has ended or is blocked by it.

    `finish_write` is the rest of the write.
    """

    def is_blocked():
        with database.begin_read() as tx:
            return database.engine.name == "sqlite" or tx.execute(BLOCKED).first()

    with ThreadPoolExecutor(1) as pool:
        with database.begin_write(caller) as tx:
            yield tx
            outcome = pool.submit(concurrent_call)
            wait_until(lambda: outcome.done() or is_blocked())
            if finish_write:
                finish_write(tx)
        outcome.result()


def run_write(database, work, *arguments):
    with database.begin_write() as tx:
        return work(tx, *arguments)


def count_rows(database, table):
    with database.begin_read() as tx:
        return tx.execute(select(func.count()).select_from(table)).scalar()


def patch_before_call(monkeypatch, module, name, interruption):
    """Run `interruption` just before the next call of the named function."""
    function = getattr(module, name)

    def call_after_interruption(*arguments):
        monkeypatch.setattr(module, name, function)
        interruption()
        return function(*arguments)

    monkeypatch.setattr(module, name, call_after_interruption)


@pytest.fixture
def account(database):
    with database.begin_write() as tx:
        created = create_account(tx, AccountRequest(username="ana", name="Ana", role="clinic"))
        set_password(tx, created.id, "old hash")
    return created.id


def test_password_reset_blocks_concurrent_sign_in(database, account):
    verified = run_write(database, find_credentials, "ana")
    with (
        pytest.raises(WrongPasswordError, match="password is wrong"),
        write_concurrently(
            database, lambda: run_write(database, sign_in_if_unchanged, "ana", verified)
        ) as tx,
    ):
        set_password(tx, account, "new hash")


def test_concurrent_links_leave_one_valid(database, account):
    with write_concurrently(
        database, lambda: run_write(database, links.create_password_link, account)
    ) as tx:
        links.create_password_link(tx, account)
    assert count_rows(database, account_links) == 1


def test_disabling_account_blocks_concurrent_link(database, account):
    with (
        pytest.raises(AccountDisabledError, match="disabled"),
        write_concurrently(
            database, lambda: run_write(database, links.create_password_link, account)
        ) as tx,
    ):
        disable_account(tx, account)


def test_key_revoked_during_lookup_is_not_cached(database, monkeypatch):
    key, read = create_api_key(database), database.read
    authenticator = authentication.Authenticator(database, RateLimiter(database.settings))

    async def read_then_revoke(*arguments):
        found = await read(*arguments)
        # Not a blocking write: the event loop may be storing the key's last use.
        await database.write(SYSTEM, lambda tx: revoke_key(tx, list_keys(tx, Paging()).items[0].id))
        authenticator.clear_cache()
        return found

    async def authenticate_twice():
        assert await authenticator.find_caller(key, "")
        assert await authenticator.find_caller(key, "") is None

    monkeypatch.setattr(database, "read", read_then_revoke)
    asyncio.run(authenticate_twice())


@pytest.mark.settings(max_queued_jobs=1)
def test_concurrent_jobs_respect_queue_limit(database):
    with (
        pytest.raises(QueueFullError, match="jobs are waiting"),
        write_concurrently(database, lambda: run_write(database, enqueue_job, "study")) as tx,
    ):
        enqueue_job(tx, "study")


def test_voiding_series_does_not_deadlock_with_answer(service, admin):
    database, requests = service.database, [SessionRequest(screener=s) for s in ("gad7", "phq9")]
    with database.begin_write() as tx:
        first, last = list_series(tx, lock_session(tx, start_series(tx, requests, "").id))
    with write_concurrently(
        database,
        lambda: run_write(database, void_series, last.id, StaffNote()),
        Caller("patient", "Patient", "patient", session_id=first.id),
        finish_write=lambda tx: submit_responses(tx, first.id, Submission([("gad1", 2)])),
    ) as tx:
        lock_session(tx, first.id)
    ended = [admin.get_session({"id": part.id}) for part in (first, last)]
    assert [(s["status"], len(s["responses"])) for s in ended] == [("voided", 1), ("voided", 0)]


def test_removing_webhook_leaves_no_pending_event(service, clinic):
    database, session = service.database, clinic.start_session()
    with database.begin_write() as tx:
        tx.insert(webhooks, site="north", url="http://127.0.0.1", secret="never called")
    with write_concurrently(database, lambda: run_write(database, remove_webhook, "north")) as tx:
        enqueue_event(tx, "session.completed", "north", session["id"], needs_review=False)
    assert count_rows(database, notifications) == 0


@pytest.mark.settings(retention_days=30)
def test_retention_keeps_session_that_just_needs_review(service, clinic):
    database, session = service.database, clinic.complete_session(clinic.start_session())
    with database.begin_write() as tx:
        tx.execute(sessions.update().values(ended_at=get_current_time() - timedelta(days=31)))
    with write_concurrently(database, lambda: enforce_retention(database)) as tx:
        tx.execute(sessions.update().values(awaiting_review=True))
    assert clinic.get_session(session)["awaiting_review"]


def test_alert_raised_during_erasure_blocks_it(service, clinic):
    database, session = service.database, clinic.start_session(subject="17")

    def attempt_erasure():
        with pytest.raises(UnacknowledgedAlertsError, match="unacknowledged alert"):
            erase_subject(database, SYSTEM, SubjectErasure(subject="17"))

    with write_concurrently(database, attempt_erasure) as tx:
        submit_responses(tx, session["id"], Submission([("phq9", 3)]))
    assert len(assert_success(clinic.get("/v1/alerts"))["items"]) == 1


def test_subject_erased_during_export_upload_is_not_stored(service, admin, tmp_path, monkeypatch):
    for subject in "ab":
        admin.complete_session(admin.start_session(subject=subject))
    path = tmp_path / "sessions.csv"
    path.write_text(admin.get("/v1/exports/sessions.csv").text)
    patch_before_call(
        monkeypatch, ingestion, "store_dataset", lambda: erase_respondent(service.database, "a")
    )
    upload = Upload(SavedFile(path, path.name), "phq9", Mapping())
    assert ingestion.store_upload(service.database, SYSTEM, upload, None).rows == 1


@pytest.fixture
def respondent_dataset(admin):
    """A dataset of ten rows for each of the respondents p0 to p4."""
    table = [[f"p{n % 5}", *row] for n, row in enumerate(generate_phq9_answers(50))]
    return admin.create_dataset(
        format_as_csv(table, ["who", *PHQ9_ITEMS]), mapping={"respondent": "who"}
    )


def erase_respondent(database, subject):
    return erase_subject(database, SYSTEM, SubjectErasure(subject=subject, as_respondent=True))


def split_dataset(database, dataset):
    return splitting.split_dataset(database, SYSTEM, dataset, SplitRequest())


def list_respondents(admin, database):
    stored = assert_success(admin.get("/v1/datasets"))["items"]
    with database.begin_read() as tx:
        return {who for each in stored for who in load_responses(tx, each["id"]).respondents}


def test_subject_erased_during_copy_is_not_copied(service, admin, monkeypatch):
    database = service.database
    _, kept = (admin.complete_session(admin.start_session(subject=subject)) for subject in "ab")
    patch_before_call(
        monkeypatch, recalibration, "store_dataset", lambda: erase_respondent(database, "a")
    )
    copy = recalibration.create_session_dataset(database, SYSTEM, SessionsRequest(screener="phq9"))
    with database.begin_read() as tx:
        assert (copy.rows, [*load_responses(tx, copy.id).sources]) == (1, [kept["id"]])


def test_respondent_erased_during_split_is_in_neither_part(
    service, admin, respondent_dataset, monkeypatch
):
    patch_before_call(
        monkeypatch, splitting, "store_dataset", lambda: erase_respondent(service.database, "p1")
    )
    split_dataset(service.database, respondent_dataset)
    assert list_respondents(admin, service.database) == {"p0", "p2", "p3", "p4"}


def test_split_made_during_erasure_is_erased(service, admin, respondent_dataset, monkeypatch):
    patch_before_call(
        monkeypatch,
        service.database,
        "begin_write",
        lambda: split_dataset(service.database, respondent_dataset),
    )
    assert erase_respondent(service.database, "p1").dataset_rows == 20
    assert list_respondents(admin, service.database) == {"p0", "p2", "p3", "p4"}


def test_copy_missed_by_parent_erasure_is_erased(service, admin, respondent_dataset, monkeypatch):
    split_dataset(service.database, respondent_dataset)
    monkeypatch.setattr("askless.erasure.service.list_descendant_ids", lambda _tx, _parent: [])
    assert len(erase_dataset(service.database, SYSTEM, respondent_dataset).datasets) == 3
    assert assert_success(admin.get("/v1/datasets"))["items"] == []


def test_dataset_erased_during_subject_erasure_stays_empty(
    service, respondent_dataset, monkeypatch
):
    database = service.database
    patch_before_call(
        monkeypatch,
        database,
        "begin_write",
        lambda: erase_dataset(database, SYSTEM, respondent_dataset),
    )
    assert deletion.delete_respondent_rows(database, SYSTEM, "p1") == 0
    with database.begin_read() as tx:
        assert tx.execute(select(datasets.c.account)).scalar_one() == {}


@pytest.mark.parametrize("backend", ["sqlite"])
def test_startup_waits_for_concurrent_database_setup(settings):
    settings.data_dir.mkdir()
    with closing(sqlite3.connect(settings.data_dir / "askless.db", check_same_thread=False)) as new:
        new.execute("BEGIN IMMEDIATE")
        done = threading.Timer(0.3, new.commit)
        done.start()
        open_database(settings).close()
        done.join()
