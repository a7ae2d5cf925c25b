"""Synthetic datasets with a known structure."""

import numpy as np

from askless_engines.data.instrument import EMPTY_INSTRUMENT
from askless_engines.data.responses import Responses
from tests.reference import build_numbered_instrument


def generate_responses(row_count, item_count=6, seed=0, **item_fields):
    """Generate items q0, q1... scored 0 to 3, and columns `case` and `severity`, from one trait."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=row_count)
    noise = rng.normal(size=(row_count, item_count)) * np.linspace(0.5, 1.2, item_count)
    answers = np.digitize(trait[:, None] + noise, [-0.3, 0.5, 1.3]).astype(np.int8)
    options = {f"q{index}": range(4) for index in range(item_count)}
    severity = 50 + 10 * trait + 3 * rng.normal(size=row_count)
    columns = {"severity": severity, "case": (severity > 56).astype(float)}
    return Responses(build_numbered_instrument(options, **item_fields), answers, columns)


def build_plain_table(respondents=None, **columns):
    """Build a dataset without items, with a text or numeric column for each keyword."""

    def to_column(cells):
        is_text = any(isinstance(cell, str) for cell in cells)
        return np.array(cells, dtype=object if is_text else float)

    row_count = len(next(iter(columns.values())))
    arrays = {name: to_column(cells) for name, cells in columns.items()}
    return Responses(EMPTY_INSTRUMENT, np.empty((row_count, 0), np.int8), arrays, respondents)
