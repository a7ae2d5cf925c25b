"""Answers a second on PostgreSQL, with one replica and with two, all on this machine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.harness import MissingRequirementError, Result
from benchmarks.load import generate_load
from benchmarks.released import RELEASED_NAME, use_released_commit
from benchmarks.rounds import compare_sides
from benchmarks.services import (
    AsklessServer,
    create_settings,
    load_respondents,
    run_askless_server,
)
from tests.postgres import POSTGRES_URL, create_postgres_database

SESSIONS_PER_ROUND = 300


def run_benchmark() -> Iterator[Result]:
    if not POSTGRES_URL:
        raise MissingRequirementError("set ASKLESS_TEST_POSTGRES_URL to a server with fsync on")
    with _run_replicas(2) as servers:
        with use_released_commit(), _run_replicas(1) as (released,):
            comparison = compare_sides(
                servers[0].send_answers, released.send_answers, RELEASED_NAME, SESSIONS_PER_ROUND
            )
        yield comparison.build_rate_result("Durable answers, PostgreSQL, 1 replica", min_ratio=2)
        endpoints, key = [server.endpoint for server in servers], servers[0].admin.secret
        generate_load(endpoints, key, load_respondents(2_000, 2_200))  # warm-up
        load = generate_load(endpoints, key, load_respondents(2_200, 3_200))
    yield Result(
        "Durable answers, PostgreSQL, 2 replicas",
        load.answers_per_second,
        "/s",
        note=f"p99 {load.p99_ms:.0f} ms",
    )


@contextmanager
def _run_replicas(replica_count: int) -> Iterator[list[AsklessServer]]:
    """Run servers without workers on one new database."""
    with (
        create_postgres_database() as database_url,
        create_settings(database_url=database_url) as settings,
        ExitStack() as stack,
    ):
        yield [
            stack.enter_context(run_askless_server(settings, "--no-worker"))
            for _ in range(replica_count)
        ]
