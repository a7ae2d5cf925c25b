"""Synthetic responses to a small instrument with edge cases, and helpers that run them."""

from functools import cache

import numpy as np

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.data.responses import Responses
from tests.reference import build_numbered_instrument

# Option values that start at 1 or have gaps, and a reversed, an unscored and an alerting item.
INSTRUMENT = build_numbered_instrument(
    {
        "low": [0, 1, 2, 3],
        "tired": [1, 2, 3, 4],
        "calm": [0, 1, 2, 3],
        "sleep": [0, 2, 5],
        "work": [0, 1, 2],
        "appetite": [0, 1],
        "focus": [0, 1, 2, 3],
        "harm": [0, 1, 2],
    },
    calm={"reverse": True},
    work={"scored": False},
    harm={"alert_values": [1, 2]},
)
CUTOFF = 11
ALERT_ITEM_INDEX = INSTRUMENT.get_item_index("harm")


def generate_responses(row_count, seed=0, shift=0.0, instrument=INSTRUMENT):
    """Generate the answers and the column `diagnosis` from one normal trait with mean `shift`."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(shift, size=row_count)
    answers = np.empty((row_count, len(instrument.items)), np.int8)
    for column, item in zip(answers.T, instrument.items, strict=True):
        thresholds = np.linspace(0, 1.6, len(item.options) - 1) + bool(item.alert_values)
        ranks = thresholds.searchsorted(trait + rng.normal(0, 0.7, row_count))
        column[:] = len(item.options) - 1 - ranks if item.reverse else ranks
    diagnosis = (trait + rng.normal(0, 0.7, row_count) > 1).astype(float)
    sex = rng.choice(np.array(["f", "m"], dtype=object), row_count)
    return Responses(instrument, answers, {"diagnosis": diagnosis, "sex": sex})


def build_request(engine="lscat", cutoffs=(CUTOFF,), outcome=None, always_ask=None, **stopping):
    return CalibrationRequest(
        engine=engine,
        target={"outcome": outcome} if outcome else {"cutoffs": cutoffs},
        stopping=stopping,
        always_ask=always_ask,
        options={"classes": 3, "starts": 2} if engine == "lscat" else {},
    )


@cache
def get_cached_calibration(*args, **kwargs):
    return calibrate(generate_responses(2500), build_request(*args, **kwargs))


def run_session(stepper, answers, full_form=False):
    """Step through a session, declining missing answers. Return the items and the decision."""
    state, asked_items = [UNASKED] * len(answers), []
    while (step := stepper.step_one(tuple(state), full_form)).decision is None:
        assert state[step.item] == UNASKED
        state[step.item] = int(answers[step.item]) if answers[step.item] >= 0 else DECLINED
        asked_items.append(step.item)
    return asked_items, step.decision


def add_missing_answers(responses, missing_rate, seed=0):
    is_missing = np.random.default_rng(seed).random(responses.answers.shape) < missing_rate
    answers = np.where(is_missing, np.int8(UNASKED), responses.answers)
    return Responses(responses.instrument, answers, responses.columns)
