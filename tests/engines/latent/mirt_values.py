"""The values that `record_mirt_values.R` recorded from mirt, and the responses that it used."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from askless_engines.data.responses import Responses
from tests.reference import build_numbered_instrument, get_reference_path

MIRT_VALUES = json.loads(Path(__file__).with_suffix(".json").read_text())
CASES = [("anxiety12", "graded"), ("anxiety12", "partial_credit"), ("tmas10", "graded")]


@cache
def load_anxiety(item_count=29):
    """Load the first items of the PROMIS anxiety bank, with the group columns."""
    frame = pd.read_csv(get_reference_path("irt/anxiety29_groups.csv"))
    item_ids = [f"R{number}" for number in range(1, item_count + 1)]
    instrument = build_numbered_instrument(dict.fromkeys(item_ids, range(1, 6)))
    columns = {name: frame[name].to_numpy(float) for name in ("age", "gender", "education")}
    return Responses(instrument, (frame[item_ids].to_numpy() - 1).astype(np.int8), columns)


def load_case_responses(name):
    if name == "anxiety12":
        return load_anxiety(12)
    frame = pd.read_csv(get_reference_path("banks/tmas50.csv")).dropna().iloc[:1000, :10]
    instrument = build_numbered_instrument(dict.fromkeys(frame, range(2)))
    return Responses(instrument, frame.to_numpy().astype(np.int8))
