"""Applying an answer and selecting the next item, against mirtCAT, for real respondents.

Both sides calibrate on the first half of a file and then process the same later respondents, one
answer at a time. The stepper starts with an empty cache. Both times are CPU times.
"""

from collections.abc import Iterator
from typing import NamedTuple

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.core.arrays import UNASKED, Answers
from askless_engines.runtime.stepper import Stepper
from benchmarks.harness import (
    PHQ9_FILE,
    SPI135_FILE,
    TMAS50_FILE,
    Result,
    load_reference,
    measure_cpu,
)
from benchmarks.peers import run_r_script


class Case(NamedTuple):
    file_name: str
    cutoff: int
    engine: str
    min_ratio: float


CASES = (
    Case(PHQ9_FILE, 10, "lscat", min_ratio=20),
    Case(TMAS50_FILE, 41, "lscat", min_ratio=20),
    Case(SPI135_FILE, 557, "factor_mixture", min_ratio=10),
)
RESPONDENT_COUNT = 1_000
PEER_RESPONDENT_COUNT = 100  # mirtCAT caches nothing between sessions, so fewer give the same time


def run_benchmark() -> Iterator[Result]:
    for file_name, cutoff, engine, min_ratio in CASES:
        responses = load_reference(file_name, complete_only=True)
        training_count = len(responses) // 2
        request = CalibrationRequest(engine=engine, target=Target(cutoffs=(cutoff,)))
        stepper = Stepper(calibrate(responses.take(slice(training_count)), request))
        answers = responses.answers[training_count:][:RESPONDENT_COUNT]
        seconds, step_count = measure_cpu(run_sessions, stepper, answers)
        mean_length = step_count / RESPONDENT_COUNT
        peer_responses = responses.take(slice(training_count + PEER_RESPONDENT_COUNT))
        peer = run_r_script("mirtcat.R", peer_responses, training_count, round(mean_length))
        yield Result(
            f"Next item, {responses.instrument.id}",
            1_000 * seconds / step_count,
            "ms",
            peer_name="mirtCAT",
            peer_value=1_000 * peer["seconds_per_step"],
            min_ratio=min_ratio,
            note=f"`{engine}`, {RESPONDENT_COUNT:,} respondents, {mean_length:.1f} items each",
        )


def run_sessions(stepper: Stepper, answers: Answers) -> int:
    """Run a session for each row, and return the number of answers applied.

    Selecting a session's first item is timed, but not counted.
    """
    step_count = 0
    for row in answers.tolist():
        state = [UNASKED] * len(row)
        while (item_index := stepper.step_one(tuple(state)).item) is not None:
            state[item_index] = row[item_index]
            step_count += 1
    return step_count
