"""A consistency study at the size of its paper, while the server answers patients."""

import time
from collections.abc import Iterator

from benchmarks.harness import Result, load_reference
from benchmarks.services import (
    create_settings,
    load_respondents,
    run_askless_server,
    upload_responses,
)
from tests.harness import assert_success

TREE_COUNT = 500
ITERATION_COUNT = 2_000


def run_benchmark() -> Iterator[Result]:
    labelled_responses, _ = load_reference("banks/promis28.csv").extract_outcome("cesd_16")
    responses = labelled_responses.take(slice(600))
    with create_settings() as settings, run_askless_server(settings) as server:
        request = {
            "kind": "consistency",
            "dataset": upload_responses(server.admin, responses),
            "outcome": "cesd_16",
            "items": responses.instrument.item_ids[:16],
            "method": "forest",
            "trees": TREE_COUNT,
            "iterations": ITERATION_COUNT,
        }
        start_time = time.perf_counter()
        study = assert_success(server.admin.post("/v1/studies", json=request))
        progress_values, p99_values_ms = set(), []
        while not study["finished_at"]:
            time.sleep(2)
            load = server.send_answers(load_respondents(0, 5), connection_count=1)
            study = assert_success(server.admin.get(f"/v1/studies/{study['id']}"))
            progress_values.add(study["progress"])
            p99_values_ms.append(load.p99_ms)
    yield Result(
        f"Consistency: 300 training rows, 16 items, {TREE_COUNT} trees, "
        f"{ITERATION_COUNT:,} iterations",
        time.perf_counter() - start_time,
        is_correct=study["status"] == "ready",
        note=f"{len(progress_values)} progress updates; slowest answer {max(p99_values_ms):.0f} ms",
    )
