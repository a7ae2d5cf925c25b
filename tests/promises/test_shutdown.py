"""However the server stops, it leaves no process, and its running job is requeued."""

import json
import os
import signal

import pytest

from tests.commands import start_server
from tests.harness import ApiClient, wait_until
from tests.promises import helpers
from tests.promises.helpers import WORKER_PROCESS, create_api_key, get_job_row
from tests.promises.load_generator import assert_stored_once, generate_load

pytestmark = pytest.mark.spawn

STOP_METHODS = {
    "sigterm": lambda pid: os.kill(pid, signal.SIGTERM),
    "ctrl-c": lambda pid: os.killpg(pid, signal.SIGINT),
    "sigkill": lambda pid: os.kill(pid, signal.SIGKILL),
}


@pytest.mark.parametrize("method", STOP_METHODS)
def test_shutdown_leaves_no_process_and_requeues_job(settings, database, tmp_path, method):
    with (tmp_path / "log").open("w") as log, start_server(settings, log=log) as (url, server):
        with ApiClient(url, create_api_key(database)) as admin:
            job_id = helpers.queue_long_job(admin)
        helpers.wait_for_job_process(database, job_id, server.pid)
        descendants = helpers.list_descendants(server.pid)
        STOP_METHODS[method](server.pid)
        status = server.wait(300)
        helpers.wait_for_exit(descendants)
    job = get_job_row(database, job_id)
    assert (job.status, job.attempts) == ("queued", 0)
    if method != "sigkill":
        assert status in (0, 128 + signal.SIGINT)
        lines = (tmp_path / "log").read_text().splitlines()
        assert {json.loads(line)["level"] for line in lines} == {"info"}


def test_answers_are_stored_once_across_shutdown(settings, database):
    key = create_api_key(database)
    with start_server(settings, "--no-worker") as first, generate_load([first.url], key) as load:
        load.wait_for_answers(300)
        first.process.terminate()
        assert first.process.wait(300) == 0
        with start_server(settings, "--no-worker") as second:
            load.urls[0] = second.url
            load.stop_and_drain()
    assert 503 not in load.failures
    assert_stored_once(database, load)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_server_restarts_dead_worker(settings):
    with start_server(settings) as server:
        first = helpers.wait_for_process(WORKER_PROCESS, ancestor_pid=server.process.pid)
        first.kill()
        wait_until(
            lambda: (
                helpers.wait_for_process(WORKER_PROCESS, ancestor_pid=server.process.pid) != first
            )
        )
        assert server.process.poll() is None
