"""Durable answers a second over HTTP: 32 connections, session tokens, CORS, SQLite, one process."""

from collections.abc import Iterator

from benchmarks.harness import Result
from benchmarks.load import generate_load
from benchmarks.rounds import compare_sides
from benchmarks.services import create_settings, run_askless_server, run_plain_server

PEER_NAME = "Plain FastAPI and ORM"
SESSIONS_PER_ROUND = 1_000
PEER_SESSIONS_PER_ROUND = 300


def run_benchmark() -> Iterator[Result]:
    with (
        run_plain_server() as peer,
        create_settings() as settings,
        run_askless_server(settings) as server,
    ):
        comparison = compare_sides(
            server.send_answers,
            lambda respondents: generate_load([peer], "", respondents[:PEER_SESSIONS_PER_ROUND]),
            PEER_NAME,
            SESSIONS_PER_ROUND,
        )
    yield comparison.build_rate_result("Durable answers", min_ratio=5)
    yield Result(
        "Their p99",
        comparison.median_round.askless.p99_ms,
        "ms",
        peer_name=PEER_NAME,
        peer_value=comparison.median_round.peer.p99_ms,
        min_ratio=10,
    )
