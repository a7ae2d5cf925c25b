"""Answers a second on the patient's pages, 32 at once. Each is a form and the next page."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.harness import Result
from benchmarks.load import PagePatient
from benchmarks.rounds import compare_sides
from benchmarks.services import create_settings, run_askless_server

SESSIONS_PER_ROUND = 400


def run_benchmark() -> Iterator[Result]:
    # On one server, the second side of a round would find its steps cached by the first.
    with ExitStack() as stack:
        page_server, server = (
            stack.enter_context(run_askless_server(stack.enter_context(create_settings())))
            for _ in range(2)
        )
        send_forms = partial(page_server.send_answers, patient_class=PagePatient)
        comparison = compare_sides(
            send_forms, server.send_answers, "Our REST route", SESSIONS_PER_ROUND
        )
    yield comparison.build_rate_result("Answers on the patient's pages", min_ratio=0.5)
