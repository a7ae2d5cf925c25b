"""Start-up time, idle memory, and the requests whose latency could grow with the database."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

import httpx

from askless.core.settings import Settings
from askless.database.database import Database
from benchmarks.harness import Result, measure_call
from benchmarks.services import (
    create_settings,
    load_respondents,
    measure_memory,
    run_askless_server,
)
from tests.commands import start_server
from tests.harness import ApiClient, Service, assert_success
from tests.web.clients import create_form_client


def run_benchmark() -> Iterator[Result]:
    with create_settings() as settings:
        for name in ("First start", "Later start"):
            yield Result(f"{name}, until ready", _measure_start_seconds(settings))
        with run_askless_server(settings) as server, ExitStack() as stack:
            service = Service(server.url, None, Database(settings), stack)
            page_client = create_form_client(service, "admin")
            server.send_answers(load_respondents(0, 100))
            time.sleep(5)
            megabytes = measure_memory(server.pid) / 1e6
            yield Result("Idle service with its worker", megabytes, "MB", max_value=250)
            yield from _measure_requests(server.admin, page_client, "100 sessions")
            server.send_answers(load_respondents(100, 10_000))
            yield from _measure_requests(server.admin, page_client, "10,000 sessions")


def _measure_start_seconds(settings: Settings) -> float:
    start_time = time.perf_counter()
    with start_server(settings) as server, ApiClient(server.url) as client:
        assert_success(client.get("/readyz"))
        return time.perf_counter() - start_time


def _measure_requests(
    admin: ApiClient, page_client: ApiClient, size_label: str
) -> Iterator[Result]:
    session, patient = admin.start_session(), ApiClient(str(admin.base_url))
    calibration_path = f"/admin/calibrations/{session['calibration']}"
    requests = {
        "A patient's page": partial(patient.get, session["url"], follow_redirects=True),
        "The worklist page": partial(page_client.get, "/worklist"),
        "A calibration's page": partial(page_client.get, calibration_path),
        "A committee's report": partial(page_client.get, f"{calibration_path}/report.html"),
        "A list of sessions": partial(admin.get, "/v1/sessions"),
        "Monitoring": partial(admin.get, "/v1/screeners/phq9/monitoring"),
        "A wide export": partial(admin.get, "/v1/exports/sessions.csv"),
        "A long export": partial(admin.get, "/v1/exports/sessions.csv?layout=long"),
        "A dataset from sessions": partial(
            admin.post, "/v1/datasets/from-sessions", json={"screener": "phq9"}
        ),
    }
    for name, send_request in requests.items():
        first_ms, *later_ms = (_measure_request_ms(send_request) for _ in range(4))
        note = f"first: {first_ms:.0f} ms"
        yield Result(f"{name}, {size_label}", median(later_ms), "ms", note=note)


def _measure_request_ms(send_request: Callable[[], httpx.Response]) -> float:
    seconds, response = measure_call(send_request)
    response.raise_for_status()
    return 1000 * seconds
