"""The p99 latency of an answer during a calibration and an upload, against an idle server's."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import SPI135_FILE, Result, load_reference
from benchmarks.load import Respondent
from benchmarks.services import (
    AsklessServer,
    compute_score_percentile,
    create_settings,
    load_respondents,
    repeat_in_background,
    run_askless_server,
    upload_responses,
)
from tests.synthetic import format_as_csv, generate_phq9_answers

UPLOAD_ROW_COUNT = 500_000


def run_benchmark() -> Iterator[Result]:
    responses = load_reference(SPI135_FILE)
    upload_content = format_as_csv(generate_phq9_answers(UPLOAD_ROW_COUNT)).encode()
    workloads = {1: load_respondents(0, 1_000), 32: load_respondents(1_000, 7_000)}
    with create_settings() as settings, run_askless_server(settings) as server:
        admin = server.admin
        cutoffs = [compute_score_percentile(responses, 80)]
        calibrate = partial(admin.run_calibration, upload_responses(admin, responses), cutoffs)
        upload = partial(admin.create_dataset, upload_content)
        server.send_answers(load_respondents(7_000, 10_000))  # warm-up
        idle_p99_ms = _measure_p99_ms(server, workloads)
        with repeat_in_background(calibrate), repeat_in_background(upload):
            time.sleep(3)  # until both are computing
            busy_p99_ms = _measure_p99_ms(server, workloads)
    for connection_count in workloads:
        yield Result(
            f"p99 beside a calibration and an upload, {connection_count} at once",
            busy_p99_ms[connection_count],
            "ms",
            max_value=3 * idle_p99_ms[connection_count],
            note=f"idle: {idle_p99_ms[connection_count]:.1f} ms",
        )


def _measure_p99_ms(
    server: AsklessServer, workloads: dict[int, list[Respondent]]
) -> dict[int, float]:
    """Return the p99 of each workload. Both dictionaries are keyed by connection count."""
    return {
        connection_count: server.send_answers(respondents, connection_count).p99_ms
        for connection_count, respondents in workloads.items()
    }
