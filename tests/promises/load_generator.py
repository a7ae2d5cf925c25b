"""Simulated patients who answer continuously, retry failures and record each acknowledgement."""

import random
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import httpx
from sqlalchemy import select

from askless.maintenance.replay import replay_sessions
from askless.sessions.tables import alerts, sessions
from tests.harness import ApiClient, assert_success, wait_until

PATIENT_COUNT = 32
RETRY_DELAY_SECONDS = 0.3


class LoadGenerator:
    """Each patient sends requests to `urls` round-robin. The list may change while they run."""

    def __init__(self, urls, key):
        self.urls, self._key = urls, key
        self.acknowledged = {}  # each session's answers, in order
        self.failures = []  # status codes, and the names of transport errors
        self.stopping, self.aborted = threading.Event(), threading.Event()
        self.futures = []

    @property
    def answer_count(self):
        return sum(map(len, list(self.acknowledged.values())))

    def wait_for(self, condition):
        """Wait until `condition()` is true, or raise the error that ended a patient."""
        wait_until(lambda: any(future.done() for future in self.futures) or condition())
        for future in self.futures:
            if future.done():
                future.result()

    def wait_for_answers(self, additional_count):
        target_count = self.answer_count + additional_count
        self.wait_for(lambda: self.answer_count >= target_count)

    def stop_and_drain(self):
        """Wait until every request that was sent has been acknowledged."""
        self.stopping.set()
        for future in self.futures:
            future.result(timeout=300)

    def run_patient(self, index):
        rng, url_indices = random.Random(index), count(index)
        with ApiClient(self.urls[0]) as client:
            while not self.stopping.is_set():
                self._run_session(client, rng, url_indices)

    def _run_session(self, client, rng, url_indices):
        def post(path, body, secret, **headers):
            headers["Authorization"] = f"Bearer {secret}"
            return self._post_with_retries(client, url_indices, path, json=body, headers=headers)

        idempotency_header = {"Idempotency-Key": uuid.uuid4().hex}
        session = post("/v1/sessions", {"screener": "phq9"}, self._key, **idempotency_header)
        token, answers = session["token"], self.acknowledged.setdefault(session["id"], [])
        while session["item"] and not self.stopping.is_set():
            response = {"item": session["item"]["id"], "value": rng.randrange(4)}
            session = post(f"/v1/sessions/{session['id']}/responses", response, token)
            answers.append(response)

    def _post_with_retries(self, client, url_indices, path, **request):
        while True:
            try:
                reply = client.post(self.urls[next(url_indices) % len(self.urls)] + path, **request)
            except httpx.TransportError as error:
                self.failures.append(type(error).__name__)
            else:
                if reply.status_code != 503:
                    return assert_success(reply)
                assert int(reply.headers["Retry-After"]) > 0
                self.failures.append(503)
            assert not self.aborted.wait(RETRY_DELAY_SECONDS), "the test has failed"


@contextmanager
def generate_load(urls, key):
    load = LoadGenerator(urls, key)
    with ThreadPoolExecutor(PATIENT_COUNT) as pool:
        load.futures = [pool.submit(load.run_patient, index) for index in range(PATIENT_COUNT)]
        try:
            yield load
            load.stop_and_drain()
        finally:
            load.stopping.set()
            load.aborted.set()


def assert_stored_once(database, load):
    """Assert that exactly the acknowledged answers are stored, with one alert per alerting one."""
    with database.begin_read() as tx:
        histories = tx.execute(select(sessions.c.id, sessions.c.response_history)).all()
        alert_rows = tx.execute(select(*alerts.c["session_id", "item", "value"])).all()
        assert all(matches for _, matches in replay_sessions(tx))
    stored = {
        session_id: [{"item": entry["item"], "value": entry["value"]} for entry in history]
        for session_id, history in histories
    }
    assert stored == load.acknowledged
    expected_alerts = Counter(
        (session_id, "phq9", response["value"])
        for session_id, answers in load.acknowledged.items()
        for response in answers
        if response["item"] == "phq9" and response["value"] > 0
    )
    assert Counter(map(tuple, alert_rows)) == expected_alerts
    assert expected_alerts
