"""A real server on a loopback port, and an API client with the steps that tests share."""

import json
import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from askless.auth.keys import create_key
from askless.auth.schemas import KeyRequest
from askless.server.bootstrap import open_database
from askless.server.uvicorn_server import create_server
from askless.server.worker import Worker
from tests.documented_errors import parse_error_reply

_SHARED_ROUTES = []


def wait_until(condition, timeout_seconds=600):
    """Poll `condition()`, and return its first truthy value.

    The interval is 5% of the elapsed time, from 50 to 500 ms, because polls take CPU time
    from the work that they wait for.
    """
    start = time.monotonic()
    while not (value := condition()):
        elapsed = time.monotonic() - start
        assert elapsed < timeout_seconds, f"{condition} was still false after {timeout_seconds} s"
        time.sleep(min(max(elapsed / 20, 0.05), 0.5))
    return value


def assert_status(response, status):
    """Assert that `response` has `status`, and return its JSON."""
    assert response.status_code == status, response.text
    return response.json()


def assert_success(response, status=None):
    """Assert that `response` has a 2xx status, `status` if it is given, and return its JSON."""
    assert response.is_success, response.text
    return assert_status(response, status or response.status_code)


def assert_error_response(response, status, code=None):
    """Assert that `response` is a problem document with `status` and `code`, and return it."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert code in (None, response.json()["code"]), response.text
    return response.json()


class ApiClient(httpx.Client):
    """A client of the REST API. `secret` is an API key or a session token."""

    def __init__(self, url, secret=None):
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        # Tests use plain HTTP on loopback, and loading the CA certificates is slow.
        super().__init__(base_url=url, headers=headers, timeout=300, trust_env=False, verify=False)
        self.secret = secret

    def post_dataset(
        self, content, instrument="phq9", mapping=None, name="responses.csv", path_suffix=""
    ):
        """Post `content`, which is text, bytes or a path, and return the HTTP response."""
        if isinstance(content, Path):
            content, name = content.read_bytes(), content.name
        fields = {"instrument": instrument, "mapping": json.dumps(mapping) if mapping else None}
        data = {key: value for key, value in fields.items() if value}
        return self.post(f"/v1/datasets{path_suffix}", files={"file": (name, content)}, data=data)

    def create_dataset(self, *args, **kwargs):
        """Upload a dataset, and return its id."""
        return assert_success(self.post_dataset(*args, **kwargs), 201)["id"]

    def wait_for_job(self, path):
        """Return the calibration or study at `path` once its job has ended."""

        def get_ended_job():
            job = assert_success(self.get(path))
            return job if job["status"] not in ("queued", "running") else None

        return wait_until(get_ended_job, timeout_seconds=900)

    def run_job(self, collection_path, request):
        """Create a calibration or study, and return it once its job has ended."""
        job = assert_success(self.post(collection_path, json=request), 202)
        return self.wait_for_job(f"{collection_path}/{job['id']}")

    def run_calibration(self, dataset, cutoffs=(10,), **request):
        """Calibrate on the dataset with this id, and return the ready calibration."""
        request = {"dataset": dataset, "target": {"cutoffs": cutoffs}} | request
        calibration = self.run_job("/v1/calibrations", request)
        assert calibration["status"] == "ready", calibration["error"]
        return calibration

    def run_study(self, kind, **request):
        """Run a study, and return it once it is ready."""
        study = self.run_job("/v1/studies", {"kind": kind, **request})
        assert study["status"] == "ready", study["error"]
        return study

    def publish_screener(self, name, calibration_id, **fields):
        publication = {"calibration": calibration_id, **fields}
        return assert_success(self.put(f"/v1/screeners/{name}", json=publication))

    def publish_fixed_screener(self, name, instrument=None, **request):
        """Publish a `fixed` calibration, by default of the instrument `name`, and return it."""
        request |= {"instrument": instrument or name, "engine": "fixed"}
        calibration = assert_success(self.post("/v1/calibrations", json=request))
        self.publish_screener(name, calibration["id"])
        return calibration

    def start_session(self, screener="phq9", **fields):
        return assert_success(self.post("/v1/sessions", json={"screener": screener, **fields}), 201)

    def submit_response(self, session, value, item=None):
        """Answer `item`, by default the pending one, and return the HTTP response."""
        answer = {"item": item or session["item"]["id"], "value": value}
        return self.post(f"/v1/sessions/{session['id']}/responses", json=answer)

    def complete_session(self, session, default=0, **values):
        """Answer until the session ends, with `values` by item id and `default` for other items."""
        while item := session["item"]:
            session = assert_success(self.submit_response(session, values.get(item["id"], default)))
        return session

    def get_session(self, session):
        return assert_success(self.get(f"/v1/sessions/{session['id']}"))


class Service:
    """A running service. `exit_stack` closes the clients that it creates."""

    def __init__(self, url, app, database, exit_stack):
        self.url, self.app, self.database, self.settings = url, app, database, database.settings
        self.error_replies = set()  # those that its clients received
        self._exit_stack = exit_stack

    def create_client(self, secret=None):
        client = self._exit_stack.enter_context(ApiClient(self.url, secret))
        client.event_hooks["response"].append(self._record_error_reply)
        return client

    def create_staff_client(self, role, **fields):
        """Return a client with a new API key of `role`."""
        with self.database.begin_write() as tx:
            return self.create_client(create_key(tx, KeyRequest(role=role, **fields)).key)

    @contextmanager
    def run_worker(self):
        worker = Worker(self.database)
        with _run_in_thread(worker.run, worker.stop):
            yield worker

    def _record_error_reply(self, response):
        if reply := parse_error_reply(response):
            self.error_replies.add(reply)


@contextmanager
def run_service(settings):
    """Run a server, without a worker, in a thread of this process."""
    with ExitStack() as exit_stack:
        database, server = open_database(settings), create_server(settings)
        exit_stack.callback(database.close)
        _share_routes(server.config.app)
        listener = exit_stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def stop_server():
            server.should_exit = True

        exit_stack.enter_context(_run_in_thread(lambda: server.run([listener]), stop_server))
        yield Service(url, server.config.app, database, exit_stack)


def _share_routes(app):
    """Give `app` the routes of the first app, because FastAPI builds each one on first use.

    A route holds no state: it finds the settings and the database through its request.
    """
    if not _SHARED_ROUTES:
        _SHARED_ROUTES.extend(app.router.routes)
    app.router.routes[:] = _SHARED_ROUTES


@contextmanager
def _run_in_thread(run, stop):
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join()
