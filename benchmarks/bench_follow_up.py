"""A history with a million sessions against a thousand, and answers during an outcomes report.

Each subject has ten full forms of real respondents and one schedule, so a million sessions come
with 100,000 schedules. It runs on SQLite, and takes about 5 GB of disk.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import cycle
from statistics import median

from sqlalchemy import false, literal

from askless.core.clock import get_current_time
from askless.database.database import Database
from askless.schedules.schemas import ScheduleRequest
from askless.schedules.service import create_schedule
from askless.schedules.tables import schedules
from askless.server.bootstrap import open_database
from askless.sessions.lifecycle import create_session
from askless.sessions.schemas import SessionRequest
from askless.sessions.service import Submission, submit_responses
from askless.sessions.tables import alerts, sessions
from benchmarks.copies import LARGE_SESSION_COUNT, ORIGINAL_SESSION_COUNT, Copier, fill_database
from benchmarks.harness import Result, measure_call
from benchmarks.services import AsklessServer, create_settings, load_respondents, run_askless_server
from tests.harness import ApiClient, Service, assert_success
from tests.web.clients import create_form_client

VISIT_COUNT = 10
SUBJECTS = [f"s{index}" for index in range(ORIGINAL_SESSION_COUNT // VISIT_COUNT)]
ROUND_COUNT = 5
SESSIONS_PER_ROUND = 200


def run_benchmark() -> Iterator[Result]:
    with ExitStack() as stack:
        small, small_pages = _start_server(stack, ORIGINAL_SESSION_COUNT)
        large, large_pages = _start_server(stack, LARGE_SESSION_COUNT)
        for name, measure, clients in (
            ("A history", _measure_history_ms, (small.admin, large.admin)),
            ("A subject's page", _measure_page_ms, (small_pages, large_pages)),
        ):
            # The sizes alternate, so that other load on the machine affects both equally.
            pairs = [[measure(client, subject) for client in clients] for subject in SUBJECTS]
            small_ms, large_ms = map(median, zip(*pairs, strict=True))
            yield Result(
                f"{name} with {LARGE_SESSION_COUNT:,} sessions",
                large_ms,
                "ms",
                peer_name=f"With {ORIGINAL_SESSION_COUNT:,}",
                peer_value=small_ms,
                min_ratio=0.5,
            )
        yield from _measure_report(large)


def _measure_report(server: AsklessServer) -> Iterator[Result]:
    respondents = load_respondents(0, SESSIONS_PER_ROUND)

    def measure_p99_ms() -> float:
        return server.send_answers(respondents, connection_count=1).p99_ms

    idle_ms, busy_ms = median(measure_p99_ms() for _ in range(ROUND_COUNT)), []
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(measure_call, server.admin.get, "/v1/reports/outcomes", timeout=None)
        while not future.done() and len(busy_ms) < 2 * ROUND_COUNT:
            busy_ms.append(measure_p99_ms())
    seconds, response = future.result()
    (site,) = assert_success(response)["sites"]
    subject_count = LARGE_SESSION_COUNT // VISIT_COUNT
    yield Result(
        f"An outcomes report of {subject_count:,} subjects",
        seconds,
        is_correct=site["scores"][0]["followed_up"]["count"] == subject_count,
    )
    yield Result(
        "An answer's p99 during that report",
        median(busy_ms),
        "ms",
        peer_name="Idle",
        peer_value=idle_ms,
        min_ratio=0.5,
    )


def _measure_history_ms(client: ApiClient, subject: str) -> float:
    seconds, response = measure_call(client.get, "/v1/history", params={"subject": subject})
    assert len(assert_success(response)["items"]) == VISIT_COUNT
    return 1000 * seconds


def _measure_page_ms(client: ApiClient, subject: str) -> float:
    path = client.submit("/subjects", subject=subject).headers["location"]
    seconds, response = measure_call(client.get, path)
    assert "Next due" in response.text
    return 1000 * seconds


def _start_server(stack: ExitStack, session_count: int) -> tuple[AsklessServer, ApiClient]:
    """Return a server with `session_count` sessions, and a client of its pages."""
    settings = stack.enter_context(create_settings())
    database = stack.enter_context(closing(open_database(settings)))
    _create_originals(database)
    fill_database(database, session_count, _copy_tables)
    server = stack.enter_context(run_askless_server(settings))
    return server, create_form_client(Service(server.url, None, database, stack), "clinic")


def _create_originals(database: Database) -> None:
    respondents = load_respondents(0, ORIGINAL_SESSION_COUNT)
    terms = {"screeners": ["phq9"], "every_days": 14, "count": 6}
    terms["starts_at"] = get_current_time() + timedelta(days=1)
    with database.begin_write() as tx:
        for subject, answers in zip(cycle(SUBJECTS), respondents, strict=False):
            request = SessionRequest(screener="phq9", subject=subject, full_form=True)
            session, _ = create_session(tx, request)
            submit_responses(tx, session.id, Submission([*answers.items()], "form"))
        for subject in SUBJECTS:
            create_schedule(tx, ScheduleRequest(subject=subject, **terms))


def _copy_tables(copier: Copier) -> None:
    def rename_subject(table) -> dict:
        return {name: table.c[name] + f"x{copier.id_prefix}" for name in ("subject", "search_key")}

    copier.copy_rows(sessions, ["id"], awaiting_review=false(), **rename_subject(sessions))
    copier.copy_rows(schedules, ["id", "stop_code"], **rename_subject(schedules))
    copier.copy_rows(
        alerts,
        ["id", "session_id"],
        acknowledged_at=alerts.c.raised_at,
        acknowledged_by=literal("Nurse"),
    )
