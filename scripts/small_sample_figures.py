"""Print the small-sample table of docs/methods/validation.md.

Each draw calibrates `auto` with extrapolated bounds on 300 complete rows, and is simulated on the
other complete rows of the file.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from askless_engines.calibration.pipeline import build_calibration, replace_stopping
from askless_engines.calibration.selection import select_engine
from askless_engines.config.request import AutoCalibrationRequest, Stopping
from askless_engines.core.progress import ignore_progress
from askless_engines.evaluation.simulation import simulate
from tests.reference import reference_responses

DRAW_COUNT = 100
ROW_COUNT = 300
# The exact rule makes no errors here, and its length varies little.
EXACT_DRAW_COUNT = 3
CUTOFFS = {
    "banks/promis28.csv": 69,
    "banks/tmas50.csv": 41,
    "banks/dass42.csv": 86,
    "nhanes/phq9_calibration.csv": 10,
}


class DrawResult(NamedTuple):
    items: float
    miss_rate: float
    false_alarm_rate: float


@threadpool_limits.wrap(limits=1)  # as `calibrate` does, since rounding can move a threshold
def run_draw(file_name, seed, bound_method="extrapolated"):
    responses, cutoff = reference_responses(file_name), CUTOFFS[file_name]
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(responses.full_form))
    training, validation = responses.take(rows[:ROW_COUNT]), responses.take(rows[ROW_COUNT:])
    request = AutoCalibrationRequest(
        target={"cutoffs": [cutoff]}, stopping={"bound_method": "extrapolated"}
    )
    fits = select_engine(training, request, ignore_progress).fits
    calibration = build_calibration(replace_stopping(fits, Stopping(bound_method=bound_method)))
    results = simulate(calibration, validation).results
    is_case = validation.scoring.compute_totals(validation.answers) >= cutoff
    is_positive = results.positive[:, 0]
    return DrawResult(
        results.lengths.mean(), 1 - is_positive[is_case].mean(), is_positive[~is_case].mean()
    )


def print_row(file_name):
    draws = [run_draw(file_name, seed) for seed in range(DRAW_COUNT)]
    items, miss_rates, false_alarm_rates = np.array(draws).T
    exact = np.mean([run_draw(file_name, seed, "exact").items for seed in range(EXACT_DRAW_COUNT)])
    print(
        f"{file_name}, {CUTOFFS[file_name]} | {exact:.1f} | {items.mean():.1f} | "
        f"{(miss_rates > 0.02).mean():.0%} ({miss_rates.max():.1%}) | "
        f"{(false_alarm_rates > 0.005).mean():.0%} ({false_alarm_rates.max():.1%})",
        flush=True,
    )


if __name__ == "__main__":
    print("File, cutoff | Exact | Extrapolated | Over 2% missed (worst) | Over 0.5% false (worst)")
    for name in CUTOFFS:
        print_row(name)
