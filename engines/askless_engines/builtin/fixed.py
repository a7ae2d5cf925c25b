"""The `fixed` engine: asks in instrument order until the sum score makes the result certain."""

from dataclasses import dataclass

import numpy as np

from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.contract import (
    NO_ITEM,
    Capabilities,
    Engine,
    Json,
    Model,
    Prediction,
    Training,
)
from askless_engines.core.arrays import Answers
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.frozen import Frozen
from askless_engines.report import Report


class FixedOptions(Frozen):
    """This engine has no options."""


@dataclass(frozen=True)
class FixedModel:
    """Implements `Model` with no parameters."""

    cutoff_count: int

    def predict(self, answers: Answers) -> Prediction:
        """Return no item and no probability, so that instrument order and score bounds apply."""
        row_count = len(answers)
        probabilities = np.full((row_count, self.cutoff_count), np.nan)
        return Prediction(np.full(row_count, NO_ITEM), probabilities)

    def describe(self, rule: Rule) -> Report:
        """Return an empty report."""
        return Report()


class FixedEngine:
    """Implements `Engine` without training data."""

    description = "Asks in order and stops only when the sum score is certain. Needs no data."
    options: type[Frozen] = FixedOptions
    predicts_outcomes = False
    survives_refitting = True
    capabilities = Capabilities(needs_data=False, shares_model=True)

    def fit(self, training: Training, options: FixedOptions, progress: Progress) -> Json:
        """Return the empty model."""
        return {}

    def load(self, model: Json, instrument: Instrument, target: Target) -> Model:
        """Raise `ValueError` unless `model` is empty."""
        if model:
            keys = list(model)[:5]
            raise ValueError(f"`model` must be empty for the fixed engine, got keys {keys}")
        return FixedModel(len(target.cutoffs))


ENGINE: Engine = FixedEngine()
