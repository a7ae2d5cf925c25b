"""An `lscat` calibration over HTTP, from the request to `ready`, against the released commit."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from askless_engines.data.instrument import Instrument
from benchmarks.harness import PHQ9_FILE, SPI135_FILE, Result, load_reference, measure_call
from benchmarks.released import RELEASED_NAME, use_released_commit
from benchmarks.services import (
    compute_score_percentile,
    create_settings,
    run_askless_server,
    upload_responses,
)

RUN_COUNTS = {PHQ9_FILE: 3, SPI135_FILE: 1}
MIN_RATIO = 3
MAX_LENGTH_RATIO = 1.05


class CalibrationMeasurement(NamedTuple):
    instrument_id: str
    seconds: float
    first_seconds: float  # it includes the start of the job's process
    mean_length: float


def run_benchmark() -> Iterator[Result]:
    for file_name in RUN_COUNTS:
        with use_released_commit():
            released = measure_calibration(file_name)
        current = measure_calibration(file_name)
        yield Result(
            f"Full calibration, {current.instrument_id}",
            current.seconds,
            peer_name=RELEASED_NAME,
            peer_value=released.seconds,
            min_ratio=MIN_RATIO,
            is_correct=current.mean_length <= MAX_LENGTH_RATIO * released.mean_length,
            note=f"{current.mean_length:.1f} items against {released.mean_length:.1f}; "
            f"the first run {current.first_seconds:.1f} s against {released.first_seconds:.1f} s",
        )


def measure_calibration(file_name: str) -> CalibrationMeasurement:
    """Calibrate on a new server, and return the median time."""
    responses = load_reference(file_name)
    # The released commit has no named scores. The default score is the same plain sum.
    instrument = Instrument(**responses.instrument.model_dump(exclude={"scores"}))
    responses = replace(responses, instrument=instrument)
    cutoff = 10 if file_name == PHQ9_FILE else compute_score_percentile(responses, 80)
    with create_settings() as settings, run_askless_server(settings) as server:
        dataset_id = upload_responses(server.admin, responses)
        runs = [
            measure_call(server.admin.run_calibration, dataset_id, [cutoff], engine="lscat")
            for _ in range(RUN_COUNTS[file_name])
        ]
    durations, calibrations = zip(*runs, strict=True)
    mean_length = calibrations[0]["performance"]["items"]["mean"]
    return CalibrationMeasurement(
        responses.instrument.id, median(durations), durations[0], mean_length
    )
