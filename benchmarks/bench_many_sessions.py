"""The latency of an answer and of the worklist with a million stored sessions, against a thousand.

It runs on SQLite, and on PostgreSQL if ASKLESS_TEST_POSTGRES_URL is set. The stored sessions are
copies of real respondents' sessions, each with a token and audit entries. All but the newest have
been reviewed, as in a clinic with no backlog. A million take about 3 GB of disk.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from statistics import median
from typing import NamedTuple

from sqlalchemy import false, literal

from askless.audit.tables import audit_log
from askless.auth.tables import tokens
from askless.database.database import Database
from askless.sessions.tables import alerts, sessions
from benchmarks.copies import LARGE_SESSION_COUNT, ORIGINAL_SESSION_COUNT, Copier, fill_database
from benchmarks.harness import Result, measure_call
from benchmarks.services import (
    AsklessServer,
    create_settings,
    load_respondents,
    run_askless_server,
)
from tests.harness import ApiClient, Service
from tests.postgres import POSTGRES_URL, create_postgres_database
from tests.web.clients import create_form_client

ROUND_COUNT = 5
SESSIONS_PER_ROUND = 100

# Returns a context manager of an empty database's URL, or of None for SQLite.
DatabaseFactory = Callable[[], AbstractContextManager[str | None]]


class Deployment(NamedTuple):
    server: AsklessServer
    page_clients: list[ApiClient]


def run_benchmark() -> Iterator[Result]:
    yield from _compare_sizes("SQLite", nullcontext)
    if POSTGRES_URL:
        yield from _compare_sizes("PostgreSQL", create_postgres_database)


def _compare_sizes(database_name: str, create_database: DatabaseFactory) -> Iterator[Result]:
    measurements = {"The worklist": _measure_worklist_ms, "An answer": _measure_answer_ms}
    with ExitStack() as stack:
        small = _start_deployment(stack, create_database, ORIGINAL_SESSION_COUNT)
        large = _start_deployment(stack, create_database, LARGE_SESSION_COUNT)
        for name, measure in measurements.items():
            small_ms, large_ms = [], []
            # The sizes alternate, so that other load on the machine affects both equally.
            for round_index in range(ROUND_COUNT):
                small_ms.append(measure(small, round_index))
                large_ms.append(measure(large, round_index))
            yield Result(
                f"{name} with {LARGE_SESSION_COUNT:,} sessions, {database_name}",
                median(large_ms),
                "ms",
                peer_name=f"With {ORIGINAL_SESSION_COUNT:,}",
                peer_value=median(small_ms),
                min_ratio=0.5,
            )


def _start_deployment(
    stack: ExitStack, create_database: DatabaseFactory, session_count: int
) -> Deployment:
    """Start a server on a new database with `session_count` sessions. `stack` stops it."""
    database_url = stack.enter_context(create_database())
    settings = stack.enter_context(create_settings(database_url=database_url))
    with run_askless_server(settings) as server:
        server.send_answers(load_respondents(0, ORIGINAL_SESSION_COUNT))
    database = stack.enter_context(closing(Database(settings)))
    fill_database(database, session_count, _copy_tables)
    server = stack.enter_context(run_askless_server(settings))
    service = Service(server.url, None, database, stack)
    return Deployment(server, [create_form_client(service, role) for role in ("clinic", "admin")])


def _measure_answer_ms(deployment: Deployment, round_index: int) -> float:
    start = ORIGINAL_SESSION_COUNT + SESSIONS_PER_ROUND * round_index
    respondents = load_respondents(start, start + SESSIONS_PER_ROUND)
    return deployment.server.send_answers(respondents).median_ms


def _measure_worklist_ms(deployment: Deployment, _round_index: int) -> float:
    """Return the median latency for a clinician or for an administrator, whichever is higher."""
    return 1000 * max(
        median(_measure_worklist_seconds(client) for _ in range(10))
        for client in deployment.page_clients
    )


def _measure_worklist_seconds(client: ApiClient) -> float:
    seconds, response = measure_call(client.get, "/worklist")
    response.raise_for_status()
    return seconds


def _copy_tables(copier: Copier) -> None:
    """Copy the original sessions and their related rows."""
    subject = copier.replace_prefix(sessions.c.id)
    copier.copy_rows(sessions, ["id"], subject=subject, search_key=subject, awaiting_review=false())
    copier.copy_rows(
        alerts,
        ["id", "session_id"],
        acknowledged_at=alerts.c.raised_at,
        acknowledged_by=literal("Nurse"),
    )
    copier.copy_rows(tokens, ["session_id"], digest=tokens.c.digest + copier.id_prefix)
    copier.copy_rows(audit_log, ["id", "resource"])
