"""Compares the step function and LSCAT with a reference that enumerates every response pattern."""

from itertools import product
from math import log, prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from askless_engines import Calibration, CalibrationRequest, Stepper
from askless_engines.builtin.lscat.model import StoredClasses
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.latent.model import LatentClasses
from tests.reference import build_numbered_instrument


@st.composite
def generate_calibrations(draw):
    values = st.lists(st.integers(-2, 6), min_size=2, max_size=3, unique=True)
    options = {f"q{n}": v for n, v in enumerate(draw(st.lists(values, min_size=2, max_size=4)))}
    instrument = build_numbered_instrument(
        options, q0={"reverse": draw(st.booleans())}, q1={"scored": draw(st.booleans())}
    )
    min_score, max_score = (
        sum(bound(item.scores) for item in instrument.items) for bound in (min, max)
    )
    cutoffs = sorted(draw(st.sets(st.integers(min_score + 1, max_score), min_size=1, max_size=3)))
    rng, classes = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(1, 3))
    tables = [rng.dirichlet(np.ones(len(v)), classes) for v in options.values()]
    model = StoredClasses(
        classes=classes,
        log_likelihood=0,
        selection=draw(st.sampled_from(["entropy", "shift"])),
        population=LatentClasses.from_arrays(rng.dirichlet(np.ones(classes)), tables),
    )
    always_ask = draw(st.sets(st.sampled_from(list(options)), max_size=2))
    max_items = draw(st.none() | st.integers(max(len(always_ask), 1), len(options)))
    certainty = draw(st.sampled_from([0.6, 0.9, 1]))
    stopping = {"certainty": certainty, "max_items": max_items}
    return Calibration(
        instrument=instrument,
        request=CalibrationRequest(
            target={"cutoffs": cutoffs}, stopping=stopping, always_ask=sorted(always_ask)
        ),
        model=model.model_dump(mode="json"),
        rule=Rule(
            thresholds=[Thresholds.from_certainty(certainty)] * len(cutoffs), max_items=max_items
        ),
    )


class ReferenceStepper:
    def __init__(self, calibration):
        self.items, self.request = calibration.instrument.items, calibration.request
        self.cutoffs, self.selection = self.request.target.cutoffs, calibration.model["selection"]
        model = calibration.model["population"]
        self.pattern_probabilities = {
            pattern: sum(
                weight * prod(model["probabilities"][j][k][x] for j, x in enumerate(pattern))
                for k, weight in enumerate(model["weights"])
            )
            for pattern in product(*(range(len(item.options)) for item in self.items))
        }

    def list_completions(self, state):
        """Return the score and probability of each pattern that is consistent with `state`."""
        return [
            (sum(item.scores[x] for item, x in zip(self.items, pattern, strict=True)), probability)
            for pattern, probability in self.pattern_probabilities.items()
            if all(answer < 0 or answer == x for answer, x in zip(state, pattern, strict=True))
        ]

    def compute_mass(self, state):
        return sum(probability for _, probability in self.list_completions(state))

    def compute_cutoff_probabilities(self, state):
        completions, mass = self.list_completions(state), self.compute_mass(state)
        return [sum(p for score, p in completions if score >= c) / mass for c in self.cutoffs]

    def compute_utility(self, state, item):
        total = 0
        for option in range(len(self.items[item].options)):
            next_state = (*state[:item], option, *state[item + 1 :])
            if self.selection == "shift":
                gain = np.abs(
                    np.subtract(
                        self.compute_cutoff_probabilities(next_state),
                        self.compute_cutoff_probabilities(state),
                    )
                ).sum()
            else:
                gain = sum(
                    p * log(p)
                    for p in -np.diff([1, *self.compute_cutoff_probabilities(next_state), 0])
                    if p > 0
                )
            total += gain * self.compute_mass(next_state) / self.compute_mass(state)
        return total

    def classify_state(self, state):
        scores, certainty = (
            [s for s, _ in self.list_completions(state)],
            self.request.stopping.certainty,
        )
        uses_model = DECLINED not in state and max(state) >= 0 and certainty < 1
        for cutoff, p in zip(self.cutoffs, self.compute_cutoff_probabilities(state), strict=True):
            if min(scores) >= cutoff or (uses_model and p > certainty):
                yield True
            elif max(scores) < cutoff or (uses_model and 1 - p > certainty):
                yield False
            else:
                yield None

    def select_item(self, state):
        unasked = [j for j, answer in enumerate(state) if answer == UNASKED]
        required = [j for j in unasked if self.items[j].id in self.request.always_ask]
        scored = [j for j in unasked if self.items[j].scored]
        remaining_count = (
            (self.request.stopping.max_items or 99) - (len(state) - len(unasked)) - len(required)
        )
        if None not in self.classify_state(state) or not scored or remaining_count <= 0:
            return required[0] if required else None
        utilities = {j: self.compute_utility(state, j) for j in scored}
        return next(j for j in scored if utilities[j] >= max(utilities.values()) - 1e-9)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(generate_calibrations(), st.data())
def test_step_matches_pattern_enumeration(calibration, data):
    state = tuple(
        data.draw(st.just(UNASKED) | st.integers(DECLINED, len(item.options) - 1))
        for item in calibration.instrument.items
    )
    step, reference = Stepper(calibration).step_one(state), ReferenceStepper(calibration)
    scores, classifications = (
        [score for score, _ in reference.list_completions(state)],
        list(reference.classify_state(state)),
    )
    assert step.item == reference.select_item(state)
    assert step.score_range == (min(scores), max(scores))
    if DECLINED not in state:
        assert step.probability == pytest.approx(
            reference.compute_cutoff_probabilities(state)[0], abs=1e-12
        )
    if step.item is None:
        results = {True: "eligible", False: "not_eligible", None: "undetermined"}
        assert step.decision.result == results[classifications[0]]
        assert step.decision.band == (None if None in classifications else sum(classifications))
