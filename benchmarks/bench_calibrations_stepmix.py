"""An `lscat` calibration over HTTP, from the request to `ready`, against one StepMix fit."""

from collections.abc import Iterator

from benchmarks.bench_calibrations import measure_calibration
from benchmarks.harness import PHQ9_FILE, SPI135_FILE, Result
from benchmarks.peers import fit_stepmix

MIN_RATIOS = {PHQ9_FILE: 5, SPI135_FILE: 1}


def run_benchmark() -> Iterator[Result]:
    for file_name, min_ratio in MIN_RATIOS.items():
        measurement = measure_calibration(file_name)
        yield Result(
            f"Full calibration, {measurement.instrument_id}",
            measurement.seconds,
            peer_name="One StepMix fit",
            peer_value=fit_stepmix(file_name).seconds,
            min_ratio=min_ratio,
        )
