"""Peak memory of default calibrations on large synthetic datasets of one latent trait."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Result, measure_call
from benchmarks.services import (
    compute_score_percentile,
    create_settings,
    measure_memory,
    repeat_in_background,
    run_askless_server,
    upload_responses,
)
from tests.engines.latent.synthetic import sample_graded_model, sample_graded_responses


class Case(NamedTuple):
    engine: str
    row_count: int
    item_count: int


CASES = (
    Case("lscat", 100_000, 9),
    Case("lscat", 100_000, 50),
    Case("lscat", 5_000, 500),
    Case("lscat", 100_000, 500),
    Case("curtailment", 100_000, 500),
    Case("tree", 100_000, 500),
    Case("irt", 100_000, 500),
)


def run_benchmark() -> Iterator[Result]:
    return map(_measure_case, CASES)


def _measure_case(case: Case) -> Result:
    rng = np.random.default_rng(0)
    model = sample_graded_model(case.item_count, 4, rng)
    responses = sample_graded_responses(model, case.row_count, rng)
    cutoffs = [compute_score_percentile(responses, 80)]
    byte_counts = []

    def sample_memory() -> None:
        byte_counts.append(measure_memory(server.pid))
        time.sleep(0.1)

    with create_settings() as settings:
        # A separate server takes the upload, so that the parser's memory is not counted.
        with run_askless_server(settings, "--no-worker") as upload_server:
            dataset_id = upload_responses(upload_server.admin, responses)
        with run_askless_server(settings) as server, repeat_in_background(sample_memory):
            calibrate = server.admin.run_calibration
            seconds, _ = measure_call(calibrate, dataset_id, cutoffs, engine=case.engine)
    return Result(
        f"Peak memory of the service, {case.engine}, {case.row_count:,} x {case.item_count}",
        max(byte_counts) / 1e6,
        "MB",
        max_value=2_000,
        note=f"took {seconds:.0f} s",
    )
