"""Servers to measure, each in its own process with an empty database, and their input data."""

import os
import re
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from askless.core.processes import list_process_tree
from askless.core.settings import Settings
from askless_engines.data.responses import Responses
from benchmarks.harness import load_reference
from benchmarks.load import (
    FRONT_END_ORIGIN,
    Endpoint,
    LoadStatistics,
    Respondent,
    RestPatient,
    generate_load,
)
from tests.commands import run_askless, start_server
from tests.harness import ApiClient, assert_success
from tests.web.clients import submit_form


class AsklessServer(NamedTuple):
    url: str
    pid: int
    admin: ApiClient

    def send_answers(
        self,
        respondents: list[Respondent],
        connection_count: int = 32,
        patient_class: type[RestPatient] = RestPatient,
    ) -> LoadStatistics:
        key = self.admin.secret
        return generate_load([self.endpoint], key, respondents, connection_count, patient_class)

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.pid)


@contextmanager
def create_settings(**overrides) -> Iterator[Settings]:
    """Yield settings with a temporary data directory, and SQLite unless it is overridden."""
    with TemporaryDirectory() as directory:
        defaults = {"data_dir": directory, "database_url": None, "cors_origins": FRONT_END_ORIGIN}
        yield Settings(**defaults | overrides)


@contextmanager
def run_askless_server(settings: Settings, *arguments: str) -> Iterator[AsklessServer]:
    """Run `askless serve` with `arguments`. It logs to a file, as it would in production."""
    key = run_askless("keys", "create", "--role", "admin", settings=settings).stdout.strip()
    with (
        (settings.data_dir / "log").open("a") as log,
        start_server(settings, *arguments, log=log) as server,
        ApiClient(server.url, key) as admin,
    ):
        assert_success(admin.get("/readyz"))
        yield AsklessServer(server.url, server.process.pid, admin)


@contextmanager
def run_plain_server() -> Iterator[Endpoint]:
    """Run `plain_service` under uvicorn."""
    with TemporaryDirectory() as directory, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "uvicorn", "benchmarks.plain_service:app"]
        command += ["--fd", str(listener.fileno()), "--log-level", "warning"]
        environment = os.environ | {"PLAIN_DATABASE": f"{directory}/plain.db"}
        with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as process:
            try:
                yield Endpoint(f"http://127.0.0.1:{listener.getsockname()[1]}", process.pid)
            finally:
                process.kill()


def sign_in_administrator(server: AsklessServer, settings: Settings) -> None:
    """Give `server.admin` the cookie of a first administrator, through pages of every release."""
    output = run_askless("accounts", "setup", settings=settings).stdout
    path, password = re.search(r"/welcome/\S+", output)[0], secrets.token_hex()
    fields = {"name": "Benchmark", "username": "benchmark", "password": password}
    response = submit_form(server.admin, path, **fields, repeated=password)
    assert response.status_code == 303, response.text


def load_respondents(start: int, stop: int) -> list[Respondent]:
    """Return rows `start:stop` of real PHQ-9 respondents that the built-in screener never saw."""
    responses = load_reference("nhanes/phq9_validation.csv").take(slice(start, stop))
    item_ids = responses.instrument.item_ids
    return [dict(zip(item_ids, row, strict=True)) for row in responses.answers.tolist()]


def upload_responses(admin: ApiClient, responses: Responses) -> str:
    """Store `responses`, with their instrument and kept columns, and return the dataset's id."""
    instrument = responses.instrument
    assert_success(admin.post("/v1/instruments", json=instrument.model_dump(mode="json")))
    # An unanswered item has the option index -1, which selects the final "".
    item_columns = {
        item.id: np.array([*map(str, item.values), ""], dtype=object)[option_indices]
        for item, option_indices in zip(instrument.items, responses.answers.T, strict=True)
    }
    frames = [pd.DataFrame(item_columns), pd.DataFrame(dict(responses.columns))]
    text = pd.concat(frames, axis=1).to_csv(index=False)
    return admin.create_dataset(text, instrument.id, {"keep": list(responses.columns)})


@contextmanager
def repeat_in_background(function: Callable[[], object]) -> Iterator[None]:
    """Call `function` repeatedly in a thread until the block ends, and re-raise its error."""
    stop_event = threading.Event()

    def call_until_stopped() -> None:
        while not stop_event.is_set():
            function()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call_until_stopped)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


def measure_memory(pid: int) -> int:
    """Return the resident bytes of a process and its descendants."""
    byte_count = 0
    for process in list_process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            byte_count += process.memory_info().rss
    return byte_count


def compute_score_percentile(responses: Responses, percentile: int) -> int:
    """Return a percentile of the complete rows' sum scores, for use as a cutoff."""
    totals = responses.scoring.compute_totals(responses.answers[responses.full_form])
    return int(np.percentile(totals, percentile))
