"""An acknowledged answer is never lost, and none counts twice."""

import asyncio
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sqlalchemy import exc, select

from askless.core.caller import SYSTEM
from askless.sites.tables import sites
from tests.commands import start_server
from tests.fork_server import fork_server_process
from tests.harness import ApiClient, assert_error_response, assert_success
from tests.promises.helpers import create_api_key, execute_sql, queue_quick_job
from tests.promises.load_generator import assert_stored_once, generate_load

KILL_COUNT = 20
only_on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])

# A deferred foreign key lets every statement succeed, and fails the commit itself.
_CREATE_TABLE = (
    "CREATE TABLE violation (site TEXT REFERENCES sites (name) DEFERRABLE INITIALLY DEFERRED)"
)
_VIOLATE = "INSERT INTO violation VALUES ('nowhere')"
_ALERT_TRIGGER_SQL = {
    "sqlite": [f"CREATE TRIGGER violation AFTER INSERT ON alerts BEGIN {_VIOLATE}; END"],
    "postgresql": [
        "CREATE FUNCTION violation() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN {_VIOLATE}; RETURN NULL; END $$",
        "CREATE TRIGGER violation AFTER INSERT ON alerts EXECUTE FUNCTION violation()",
    ],
}


def test_answers_are_stored_once_across_server_kills(settings, database):
    key = create_api_key(database, "clinic")
    database.close()  # so that each new server must recover the killed one's files
    with start_server(settings, "--no-worker") as server, generate_load([server.url], key) as load:
        load.wait_for_answers(40)
        server.process.kill()
        for _ in range(KILL_COUNT - 1):
            with fork_server_process(settings) as server:
                load.urls[0] = server.url
                load.wait_for_answers(40)
        with start_server(settings, "--no-worker") as server:
            load.urls[0] = server.url
            load.stop_and_drain()
    assert {"ReadError", "RemoteProtocolError"} & set(load.failures), (
        "no kill interrupted a request"
    )
    assert_stored_once(database, load)


@only_on_sqlite
def test_answers_are_stored_once_across_full_disk(settings, database, tmp_path):
    """The server and its worker can write to neither the database nor the log."""
    key = create_api_key(database)
    with (tmp_path / "log").open("w") as log, start_server(settings, log=log) as server:
        with generate_load([server.url], key) as load:
            load.wait_for_answers(300)
            _limit_file_size(server, 0)
            load.wait_for(lambda: load.failures.count(503) > 200)
            _limit_file_size(server, resource.RLIM_INFINITY)
            load.wait_for_answers(100)
        with ApiClient(server.url, key) as admin:
            job = admin.wait_for_job(f"/v1/calibrations/{queue_quick_job(admin)}")
    assert job["status"] == "ready"
    assert_stored_once(database, load)


def _limit_file_size(server, byte_count):
    server_process = psutil.Process(server.process.pid)
    for process in (server_process, *server_process.children()):
        process.rlimit(resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY))


def test_failed_commit_is_not_acknowledged_and_can_be_retried(service, clinic, backend):
    session = clinic.start_session()
    while session["item"]["id"] != "phq9":
        session = assert_success(clinic.submit_response(session, 0))
    execute_sql(service.database, _CREATE_TABLE, *_ALERT_TRIGGER_SQL[backend])
    assert service.create_client(clinic.secret).submit_response(session, 2).status_code >= 500
    assert clinic.get_session(session) == session
    with service.database.begin_write() as tx:
        tx.insert(sites, name="nowhere")
    after = assert_success(clinic.submit_response(session, 2))
    assert after["responses"] == [*session["responses"], {"item": "phq9", "value": 2}]
    assert len(after["alerts"]) == 1


@only_on_sqlite
def test_failed_write_does_not_affect_its_batch(database):
    def insert_sites(*names):
        return database.write(SYSTEM, lambda tx: [tx.insert(sites, name=name) for name in names])

    async def write_concurrently():
        writes = insert_sites("before"), insert_sites("undone", "before"), insert_sites("after")
        return await asyncio.gather(*writes, return_exceptions=True)

    results = asyncio.run(write_concurrently())
    assert [type(result) for result in results] == [list, exc.IntegrityError, list]
    with database.begin_read() as tx:
        assert set(tx.execute(select(sites.c.name)).scalars()) == {"default", "before", "after"}


@pytest.mark.parametrize(("values", "statuses"), [((1, 2), [200, 409]), ((1, 1), [200, 200])])
def test_one_of_two_concurrent_answers_is_stored(service, clinic, values, statuses):
    clients, barrier = [service.create_client(clinic.secret) for _ in values], threading.Barrier(2)

    def send_answer(client, session, value):
        barrier.wait()
        return client.submit_response(session, value)

    with ThreadPoolExecutor(2) as pool:
        for session in [clinic.start_session() for _ in range(20)]:
            replies = [*pool.map(send_answer, clients, [session] * 2, values)]
            replies.sort(key=lambda reply: reply.status_code)
            assert [reply.status_code for reply in replies] == statuses
            assert (
                clinic.get_session(session)["responses"] == assert_success(replies[0])["responses"]
            )
            assert len(assert_success(replies[0])["responses"]) == 1


@pytest.mark.settings(database_timeout_seconds=2)
@only_on_sqlite
def test_locked_sqlite_file_returns_503(service, clinic):
    session = clinic.start_session()
    with service.database.begin_write():
        assert_error_response(clinic.submit_response(session, 0), 503, "database_unavailable")
    assert_success(clinic.submit_response(session, 0))
