"""Print the drift rates of docs/methods/monitoring.md: `python -m scripts.drift_figures`."""

from collections import defaultdict

import numpy as np

from askless_engines import UNASKED, CalibrationRequest, calibrate, simulate
from askless_engines.latent.drift import check_drift
from tests.reference import reference_responses

# File name, cutoff and number of monitored sessions.
DATASETS = (
    ("nhanes/phq9_outcomes.csv", 10, 500),
    ("banks/tmas50.csv", 41, 500),
    ("banks/promis28.csv", 69, 200),
)
# Shifts of the mean sum score, in standard deviations.
SHIFTS = (0, 0.2, 0.3, 0.4, -0.3)
SEEDS = range(100, 110)
DRAWS_PER_SEED = 10


def sample_shifted_rows(z_scores, shift, count, rng):
    """Sample `count` rows without replacement, tilted so that their mean z-score reaches `shift`.

    This is Gumbel top-k sampling with weights exp(tilt * z), at the smallest sufficient tilt.
    """
    noise, direction = rng.gumbel(size=len(z_scores)), np.sign(shift)
    for tilt in np.arange(0, 10, 0.01):
        rows = np.argsort(noise + direction * tilt * z_scores)[-count:]
        if direction * z_scores[rows].mean() >= abs(shift):
            return rows
    raise ValueError(f"No sample of count={count} rows has a mean z-score of shift={shift}")


def generate_drift_flags(responses, cutoff, session_count, seed):
    """Calibrate on half of `responses`, and yield `(shift, flagged)` for samples of the rest."""
    rng = np.random.default_rng(seed)
    training, patients = map(responses.take, np.array_split(rng.permutation(len(responses)), 2))
    calibration = calibrate(training, CalibrationRequest(target={"cutoffs": [cutoff]}, seed=seed))
    sessions = np.where(simulate(calibration, patients).item_order > 0, patients.answers, UNASKED)
    totals = responses.scoring.compute_totals(responses.answers)
    z_scores = (responses.scoring.compute_totals(patients.answers) - totals.mean()) / totals.std()
    for shift in SHIFTS * DRAWS_PER_SEED:
        monitored = sessions[sample_shifted_rows(z_scores, shift, session_count, rng)]
        yield shift, check_drift(calibration.baseline, responses.instrument, monitored).flagged


if __name__ == "__main__":
    print("Responses", "Sessions", *SHIFTS, sep=" | ")
    for name, cutoff, session_count in DATASETS:
        responses, flags = reference_responses(name), defaultdict(list)
        full_forms = responses.take(responses.full_form)
        for seed in SEEDS:
            for shift, flagged in generate_drift_flags(full_forms, cutoff, session_count, seed):
                flags[shift].append(flagged)
        print(name, session_count, *(f"{np.mean(flags[shift]):.0%}" for shift in SHIFTS), sep=" | ")
