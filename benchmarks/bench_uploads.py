"""Uploads of synthetic PHQ-9 responses in each format, from the request to the stored dataset."""

import math
import multiprocessing
import resource
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Result, measure_call

ROW_COUNTS = (1_000, 100_000, 1_000_000)


def run_benchmark() -> Iterator[Result]:
    # Imported here, so that the child process whose memory is measured loads only the reader.
    from benchmarks.services import create_settings, run_askless_server
    from tests.harness import assert_success
    from tests.reading.writers import WRITERS, generate_answers, write_answers

    with (
        TemporaryDirectory() as directory,
        create_settings() as settings,
        run_askless_server(settings) as server,
    ):
        first_path = write_answers(Path(directory), generate_answers(ROW_COUNTS[0]), "csv")
        seconds, _ = measure_call(server.admin.create_dataset, first_path)
        yield Result("First upload after a start", seconds, note="starts the reading process")
        for row_count in ROW_COUNTS:
            answers = generate_answers(row_count)
            for file_format in WRITERS:
                path = write_answers(Path(directory), answers, file_format)
                seconds, response = measure_call(server.admin.post_dataset, path)
                mean_score = assert_success(response)["mean_score"]
                yield Result(
                    f"Upload, {file_format}, {row_count:,} rows",
                    seconds,
                    is_correct=math.isclose(mean_score, answers.sum() / row_count),
                    note=f"{path.stat().st_size / 2**20:.1f} MB file; "
                    f"reading it peaks at {_measure_peak_megabytes(path):.0f} MB",
                )
                path.unlink()


def _measure_peak_megabytes(path: Path) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_read_in_child, path).result()


def _read_in_child(path: Path) -> float:
    """Read the file at `path`, and return this process's peak resident megabytes."""
    from askless.datasets.reading.mapping import Mapping
    from askless.datasets.reading.reader import read_responses
    from askless.instruments.builtin import builtin_instrument

    read_responses(path, path.name, builtin_instrument("phq9"), Mapping())
    bytes_per_unit = 1 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 2**20
