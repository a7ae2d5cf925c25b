"""Real responses that are kept outside the project, in `ASKLESS_REFERENCE_DATA`."""

import os
from functools import cache
from pathlib import Path
from unittest import SkipTest

import numpy as np
import pandas as pd

from askless.instruments.builtin import builtin_instrument
from askless_engines.core.arrays import UNASKED
from askless_engines.data.instrument import EMPTY_INSTRUMENT, Instrument, Item, Option
from askless_engines.data.responses import Responses


def get_reference_path(name):
    """Return the path of a reference file, or skip the test if there is no reference data."""
    directory = os.environ.get("ASKLESS_REFERENCE_DATA")
    if not directory:
        # Not `pytest.skip`: benchmarks and scripts import this module without pytest.
        raise SkipTest("ASKLESS_REFERENCE_DATA is not set to the reference data directory")
    return Path(directory) / name


def build_numbered_instrument(options_by_item, instrument_id="made", **item_fields):
    """Build an instrument from `{item id: option values}`. A keyword adds fields to that item."""
    items = [
        Item(
            id=name,
            text=name,
            options=[Option(value=int(value), label=str(value)) for value in values],
            **item_fields.get(name, {}),
        )
        for name, values in options_by_item.items()
    ]
    return Instrument(id=instrument_id, title=instrument_id, items=items)


@cache
def load_reference_instrument(name):
    """Return the instrument of a reference file such as `banks/tmas50.csv`."""
    path = get_reference_path(name)
    if name.startswith("nhanes/"):
        return builtin_instrument("phq9")
    if name.startswith("latent-class/"):
        frame = pd.read_csv(path)
        values = {column: range(1, int(frame[column].max()) + 1) for column in frame}
        return build_numbered_instrument(values, path.stem)
    instrument_path = path.with_suffix(".instrument.json")
    if not instrument_path.exists():
        return EMPTY_INSTRUMENT
    return Instrument.model_validate_json(instrument_path.read_text())


def read_graded_parameters(name):
    """Read a reference file with the columns `a`, `cb1`, `cb2`... as the `parameters` of `irt`."""
    frame = pd.read_csv(get_reference_path(name), index_col=0)
    thresholds = frame.filter(like="cb")
    return {
        item_id: {"a": float(frame.at[item_id, "a"]), "b": thresholds.loc[item_id].tolist()}
        for item_id in frame.index
    }


@cache
def reference_responses(name):
    """Read a reference file without the product's reader, and keep its other numeric columns."""
    instrument, frame = load_reference_instrument(name), pd.read_csv(get_reference_path(name))
    answers = np.full((len(frame), len(instrument.items)), UNASKED, dtype=np.int8)
    for item_index, item in enumerate(instrument.items):
        cells = frame.pop(item.id if item.id in frame else item.aliases[0]).to_numpy()
        for option_index, value in enumerate(item.values):
            answers[cells == value, item_index] = option_index
    columns = {name: frame[name].to_numpy(float) for name in frame.select_dtypes("number")}
    return Responses(instrument, answers, columns)
