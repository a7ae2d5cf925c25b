"""Synthetic CSV files to upload."""

import numpy as np

from tests.synthetic import PHQ9_ITEMS, format_as_csv, generate_phq9_answers


def generate_clinic_export(row_count=400):
    """Return a CSV that needs a mapping, and the true values of its complete rows.

    It has other column names, codes 1 to 4, one 9 for a missing answer, a name and a diagnosis.
    """
    values = generate_phq9_answers(row_count)
    codes = values + 1
    codes[3, 2] = 9
    header = ["name", *(f"Q3_{number}" for number in range(1, 10)), "diagnosis"]
    rows = [[f"Person {index}", *row, int(row.sum() > 18)] for index, row in enumerate(codes)]
    return format_as_csv(rows, header), np.delete(values, 3, axis=0)


def generate_outcome_csv(row_count=300):
    """Return PHQ-9 responses with a `diagnosis` column that thresholds a noisy sum score."""
    values = generate_phq9_answers(row_count)
    noise = np.random.default_rng(1).normal(0, 3, row_count)
    diagnoses = (values.sum(axis=1) + noise > 9).astype(int)
    return format_as_csv(np.column_stack([values, diagnoses]), [*PHQ9_ITEMS, "diagnosis"])
