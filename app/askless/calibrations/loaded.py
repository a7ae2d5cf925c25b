"""A calibration loaded for stepping sessions, addressed by item ids and option values."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import compress
from threading import Lock
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from cachetools import LRUCache, cached

from askless.calibrations.errors import ValueNotOfferedError
from askless.calibrations.service import load_calibration
from askless.database.transaction import Transaction
from askless_engines.core.arrays import BLOCKED, DECLINED, DISABLED, UNASKED
from askless_engines.data.gates import Gates
from askless_engines.data.score_values import Scorer
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.stepper import Stepper

# An item's id and the value of the chosen option. A value of None declines the item.
ItemAnswer = tuple[str, int | None]
AnswerValues = Mapping[str, int | None]


class StoredStep(TypedDict):
    """The step function's output as JSON. Reads return it and never recompute it."""

    item: str | None
    probability: float | None
    decision: dict[str, Any] | None
    estimate: NotRequired[dict[str, Any]]  # of the first target, if there is one
    other_estimates: NotRequired[list[dict[str, Any]]]  # of the other targets, in order


def list_step_estimates(step: StoredStep) -> list[dict[str, Any]]:
    """Return the estimate of each target, or nothing if `step` has none."""
    return [step["estimate"], *step.get("other_estimates", ())] if "estimate" in step else []


class GatedItems(NamedTuple):
    disabled: frozenset[str]  # behind a closed gate: they do not apply
    blocked: frozenset[str]  # behind a declined gate: they are unknown


class LoadedCalibration:
    """A calibration with lookup tables from item ids and option values to array indices."""

    def __init__(self, calibration_id: str, calibration: Calibration) -> None:
        self.id = calibration_id
        self.calibration = calibration
        self.instrument = calibration.instrument
        items = calibration.instrument.items
        self.items = {item.id: item for item in items}
        self.alert_values = {item.id: item.alert_values for item in items if item.alert_values}
        self.scores = {score.id: score for score in self.instrument.resolved_scores}
        self.targets = {  # by score id
            self.instrument.get_score(target.score).id: target
            for target in calibration.request.all_targets
        }
        self.gates = Gates(self.instrument)
        self._item_indices = {item.id: index for index, item in enumerate(items)}
        self._option_indices: dict[str, dict[int | None, int]] = {
            item.id: {None: DECLINED} | {value: index for index, value in enumerate(item.values)}
            for item in items
        }

    @cached_property
    def stepper(self) -> Stepper:
        """Built on first use, so that reading an ended session does not depend on its engine."""
        return Stepper(self.calibration)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.instrument)

    def compute_step(self, values: AnswerValues, *, full_form: bool = False) -> StoredStep:
        """Return the next item or the decision after the answers in `values`."""
        return self._compute_row_step(self.encode_answers(values), full_form)

    def compute_steps(
        self, prior_values: AnswerValues, step: StoredStep, values: AnswerValues, *, full_form: bool
    ) -> dict[ItemAnswer, StoredStep]:
        """From `step`, which `prior_values` led to, map each answer asked for to its next step."""
        row, steps = list(self.encode_answers(prior_values)), {}
        while (item := step["item"]) is not None and item in values:
            row[self._item_indices[item]] = self._encode_value(item, values[item])
            step = steps[item, values[item]] = self._compute_row_step(tuple(row), full_form)
        return steps

    def get_step_estimates(self, step: StoredStep) -> dict[str, dict[str, Any]]:
        """Return the estimates that `step` holds, by score id."""
        return dict(zip(self.targets, list_step_estimates(step), strict=False))

    def encode_answers(self, values: AnswerValues) -> tuple[int, ...]:
        """Return one row of option indices, with `UNASKED` for each item not in `values`."""
        row = [UNASKED] * len(self.items)
        for item, value in values.items():
            row[self._item_indices[item]] = self._encode_value(item, value)
        return tuple(row)

    def classify_gated_items(self, values: AnswerValues) -> GatedItems:
        """Return the items that the answers to their gates keep from being asked."""
        if not self.gates:
            return GatedItems(frozenset(), frozenset())
        marks = self.gates.mark_items(np.array([self.encode_answers(values)], np.int8))[0]
        return GatedItems(
            disabled=frozenset(compress(self.items, marks == DISABLED)),
            blocked=frozenset(compress(self.items, marks == BLOCKED)),
        )

    def has_every_item(self, values: AnswerValues) -> bool:
        """Return whether `values` answers or declines each item that its gates let be asked."""
        gated = self.classify_gated_items(values)
        return not self.items.keys() - values.keys() - gated.disabled - gated.blocked

    def select_alerting(self, answers: Iterable[ItemAnswer]) -> list[ItemAnswer]:
        """Return the answers that raise an alert, in order."""
        return [answer for answer in answers if answer[1] in self.alert_values.get(answer[0], ())]

    def _encode_value(self, item: str, value: int | None) -> int:
        option_index = self._option_indices[item].get(value)
        if option_index is None:
            offered = ", ".join(map(str, self.items[item].values))
            raise ValueNotOfferedError(f"Item {item!r} takes {offered}, or null to decline.")
        return option_index

    def _compute_row_step(self, row: tuple[int, ...], full_form: bool) -> StoredStep:
        step = self.stepper.step_one(row, full_form)
        stored = StoredStep(
            item=None if step.item is None else self.instrument.items[step.item].id,
            probability=step.probability,
            decision=step.decision.model_dump(mode="json") if step.decision else None,
        )
        # A step has an estimate for every target or for none.
        if estimates := [each.model_dump(mode="json") for each in step.estimates if each]:
            stored["estimate"] = estimates[0]
            if estimates[1:]:
                stored["other_estimates"] = estimates[1:]
        return stored


# A ready calibration never changes, so no replica's copy can go stale.
@cached(
    LRUCache[str, LoadedCalibration](32),
    key=lambda _tx, calibration_id: calibration_id,
    lock=Lock(),
)
def get_loaded_calibration(tx: Transaction, calibration_id: str) -> LoadedCalibration:
    return LoadedCalibration(calibration_id, load_calibration(tx, calibration_id))
