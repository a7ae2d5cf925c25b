"""Synthetic responses, for tests that must run without the reference data."""

import numpy as np

PHQ9_ITEMS = [f"phq{number}" for number in range(1, 10)]


def generate_phq9_answers(row_count, seed=0, shift=0.0):
    """Return PHQ-9 values from one trait with mean `shift`. At 0, about a quarter reach 10."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(shift, size=(row_count, 1))
    return np.digitize(trait + rng.normal(0, 0.7, (row_count, 9)), [0.3, 1.0, 1.7])


def format_as_csv(values, header=PHQ9_ITEMS):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *values])
