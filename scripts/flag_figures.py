"""Print the flag rates of docs/methods/monitoring.md: `python -m scripts.flag_figures`."""

import numpy as np

from askless.monitoring.sequential_test import SIGNIFICANCE_LEVEL, find_excess_start
from askless_engines.stats.metrics import compute_upper_limit

RUN_COUNT = 1000
# A screener with one cutoff has two tests.
LEVEL = SIGNIFICANCE_LEVEL / 2
# The bound, the true rate, the number of patients, and how many came first at half the bound.
SCENARIOS = (
    (0.02, 0.02, 5_000, 0),
    (0.005, 0.005, 10_000, 0),
    (0.02, 0.033, 5_000, 0),
    (0.02, 0.05, 2_000, 0),
    (0.02, 0.1, 1_000, 0),
    (0.02, 0.25, 200, 0),
    (0.02, 0.1, 1_000, 2_000),
    (0.005, 0.02, 5_000, 0),
)


def count_patients_until_flag(is_error, bound):
    """Check after every patient, and return how many there are at the first flag, or None.

    Only an error increases the evidence, so no other patient can raise the flag.
    """
    counts = (np.flatnonzero(is_error) + 1).tolist()
    return next(
        (n for n in counts if find_excess_start(is_error[:n], bound, LEVEL) is not None), None
    )


def has_interval_above_bound(is_error, bound):
    """Return whether a 95% interval that is checked after every patient is ever above `bound`."""
    totals = np.flatnonzero(is_error) + 1
    correct_counts = totals - np.arange(1, len(totals) + 1)
    return bool((1 - compute_upper_limit(correct_counts, totals, 0.975) > bound).any())


def main():
    print("| Bound | True rate | Patients | Flagged | Median patients | Repeated 95% interval |")
    for bound, rate, patient_count, earlier_count in SCENARIOS:
        rng = np.random.default_rng(0)
        rates = np.repeat([bound / 2, rate], [earlier_count, patient_count])
        runs = [rng.random(len(rates)) < rates for _ in range(RUN_COUNT)]
        counts = [count_patients_until_flag(run, bound) or np.inf for run in runs]
        interval_rate = np.mean([has_interval_above_bound(run, bound) for run in runs])
        print(
            f"| {bound:.1%} | {rate:.1%} | {patient_count:,} after {earlier_count:,} "
            f"| {np.isfinite(counts).mean():.1%} | {np.median(counts) - earlier_count:,.0f} "
            f"| {interval_rate:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
