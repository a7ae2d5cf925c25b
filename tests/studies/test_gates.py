"""Studies and drift on an instrument with a gate."""

from dataclasses import replace

import numpy as np
import pytest

from askless_engines.core.arrays import UNASKED
from askless_engines.latent.baseline import fit_baseline
from askless_engines.latent.drift import check_drift
from askless_engines.studies.catalog import run_study
from tests.reference import build_numbered_instrument
from tests.studies.synthetic import generate_responses

ITEM_IDS = [f"q{index}" for index in range(8)]
CONDITION = {"enable_when": {"item": "q0", "values": [3, 4]}}
INSTRUMENT = build_numbered_instrument(
    dict.fromkeys(ITEM_IDS, range(1, 5)), **dict.fromkeys(ITEM_IDS[5:], CONDITION)
)


def generate_gated_responses(row_count, disabled_answer=0, seed=0):
    """By default a disabled item holds its lowest option, as in an uploaded dataset."""
    responses = generate_responses(row_count, len(ITEM_IDS), seed)
    responses.answers[responses.answers[:, 0] < 2, 5:] = disabled_answer
    return replace(responses, instrument=INSTRUMENT)


def test_disabled_items_cause_no_drift():
    baseline = fit_baseline(generate_gated_responses(3_000), seed=0)
    sessions = generate_gated_responses(3_000, UNASKED, seed=1)
    drift = check_drift(baseline, INSTRUMENT, sessions.answers)
    assert drift.reasons == ()
    assert drift.signs[0].shift == pytest.approx(0, abs=0.05)


def test_item_analysis_ignores_disabled_items():
    filled, blank = (
        run_study(generate_gated_responses(600, answer), {"kind": "item_analysis"}).result
        for answer in (0, UNASKED)
    )
    assert filled == blank


@pytest.mark.parametrize("method", ["sum_score", "irt_score"])
def test_items_can_be_selected_without_their_gate(method):
    responses = generate_gated_responses(200)
    ungated = replace(
        responses, instrument=build_numbered_instrument(dict.fromkeys(ITEM_IDS, range(1, 5)))
    )
    options = {"kind": "consistency", "outcome": "case", "method": method, "items": ITEM_IDS[3:]}
    options |= {"iterations": 10, "draws": 100}
    np.testing.assert_equal(*(run_study(each, options).result for each in (responses, ungated)))
