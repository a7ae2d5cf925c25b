"""An unavailable database causes 503s, and the service recovers without a restart."""

import time

import pytest
from sqlalchemy import exc, func, select

from askless.core.settings import Settings
from askless.database.connection import disable_timeouts
from askless.sessions.storage import lock_session
from tests.harness import assert_error_response, assert_success, wait_until
from tests.promises.helpers import execute_sql, get_job_row, queue_quick_job, suspend_job_processes
from tests.promises.load_generator import assert_stored_once, generate_load

TIMEOUT_SECONDS = 5
# Every commit that changed a session fails with disk_full, while `full_disk` has a row.
FULL_DISK_TRIGGER_SQL = """
    CREATE TABLE full_disk ();
    CREATE FUNCTION check_disk_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (SELECT FROM full_disk) THEN RAISE disk_full; END IF;
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER check_disk_space AFTER INSERT OR UPDATE ON sessions
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION check_disk_space()
"""


@pytest.fixture
def settings(cluster, tmp_path):
    """No lease expires, however long a restart takes."""
    timeouts = {"database_timeout_seconds": TIMEOUT_SECONDS, "job_lease_seconds": 3_600}
    return Settings(data_dir=tmp_path, database_url=cluster.url, **timeouts)


def assert_unavailable(reply):
    assert_error_response(reply, 503, "database_unavailable")
    assert int(reply.headers["Retry-After"]) > 0


def retry_until_available(request):
    """Repeat `request` while it returns 503, as a client does, and return its JSON."""
    deadline = time.monotonic() + 600
    while (reply := request()).status_code == 503:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return assert_success(reply)


def test_answers_are_stored_once_across_postgresql_restarts(cluster, service, clinic):
    with generate_load([service.url], clinic.secret) as load:
        for _ in range(3):
            load.wait_for_answers(100)
            failure_count = len(load.failures) + 32
            cluster.crash()
            load.wait_for(lambda failure_count=failure_count: len(load.failures) >= failure_count)
            cluster.start()
        load.wait_for_answers(100)
    assert_stored_once(service.database, load)


def test_unreachable_database_returns_503(cluster, service, clinic):
    session = clinic.start_session()
    cluster.crash()
    assert_unavailable(clinic.submit_response(session, 0))
    assert_unavailable(service.create_client().get("/readyz"))
    assert service.create_client().get(session["url"]).status_code == 503
    assert_success(service.create_client().get("/healthz"))
    cluster.start()
    assert len(retry_until_available(lambda: clinic.submit_response(session, 0))["responses"]) == 1


def test_database_restart_between_requests_fails_no_request(cluster, service, clinic):
    with generate_load([service.url], clinic.secret) as load:  # it fills the pool of connections
        load.wait_for_answers(50)
    cluster.crash()
    cluster.start()
    assert clinic.complete_session(clinic.start_session())["status"] == "completed"


def test_answers_are_stored_once_across_full_postgresql_disk(service, clinic):
    execute_sql(service.database, FULL_DISK_TRIGGER_SQL)
    with generate_load([service.url], clinic.secret) as load:
        load.wait_for_answers(300)
        execute_sql(service.database, "INSERT INTO full_disk DEFAULT VALUES")
        load.wait_for(lambda: load.failures.count(503) > 64)
        assert_unavailable(clinic.get("/readyz"))
        execute_sql(service.database, "DELETE FROM full_disk")
        load.wait_for_answers(100)
    assert_stored_once(service.database, load)
    retry_until_available(lambda: clinic.get("/readyz"))


def test_hung_database_returns_503(cluster, clinic):
    session = clinic.start_session()
    with cluster.suspend_processes():
        assert_unavailable(clinic.submit_response(session, 0))
    assert len(retry_until_available(lambda: clinic.submit_response(session, 0))["responses"]) == 1


def test_read_only_database_returns_503_for_writes(cluster, clinic):
    session = clinic.start_session()
    cluster.execute(
        "ALTER DATABASE askless SET default_transaction_read_only = on",
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = 'askless'",
    )
    assert_unavailable(clinic.submit_response(session, 0))
    assert_unavailable(clinic.get("/readyz"))
    assert clinic.get_session(session)["item"] == session["item"]
    cluster.execute("ALTER DATABASE askless RESET default_transaction_read_only")
    assert len(retry_until_available(lambda: clinic.submit_response(session, 0))["responses"]) == 1


def test_hung_replica_loses_its_row_lock(service, clinic):
    session = clinic.start_session()

    def hold_lock_while_idle():
        with service.database.begin_write() as tx:
            lock_session(tx, session["id"])
            retry_until_available(lambda: clinic.submit_response(session, 0))

    with pytest.raises(exc.OperationalError):  # raised by its commit
        hold_lock_while_idle()
    assert len(clinic.get_session(session)["responses"]) == 1


def test_locked_session_returns_503_and_blocks_no_other(service, clinic):
    locked, other = clinic.start_session(), clinic.start_session()
    with service.database.begin_write() as tx:
        disable_timeouts(tx.connection)
        lock_session(tx, locked["id"])
        assert_unavailable(clinic.submit_response(locked, 0))
        retry_until_available(lambda: clinic.submit_response(other, 0))


def test_disable_timeouts_applies_to_one_transaction(database):
    with database.begin_write() as tx:
        disable_timeouts(tx.connection)
        tx.execute(select(func.pg_sleep(TIMEOUT_SECONDS + 0.5)))
    with pytest.raises(exc.OperationalError), database.begin_write() as tx:
        tx.execute(select(func.pg_sleep(300)))


def test_worker_and_job_survive_database_outage(cluster, service, admin, worker):
    with suspend_job_processes() as suspended:
        job_id = queue_quick_job(admin)
        wait_until(lambda: suspended)
        cluster.crash()
        assert_unavailable(admin.get("/readyz"))
        cluster.start()
    retry_until_available(lambda: admin.get("/readyz"))
    assert admin.wait_for_job(f"/v1/calibrations/{job_id}")["status"] == "ready"
    assert get_job_row(service.database, job_id).attempts == 1
    assert admin.wait_for_job(f"/v1/calibrations/{queue_quick_job(admin)}")["status"] == "ready"
