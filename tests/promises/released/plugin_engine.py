"""A third-party engine, written against the manual of 0.1.0. Never adapt it to a later release."""

import numpy as np
from pydantic import BaseModel

from askless_engines import UNASKED
from askless_engines.contract import NO_ITEM, Engine, Prediction, Report


class Options(BaseModel):
    min_answers: int = 2


class RunningMeanModel:
    def __init__(self, model, cutoffs):
        self.model, self.cutoffs = model, np.array(cutoffs)

    def predict(self, answers):
        order = np.array(self.model["order"])
        unasked = answers[:, order] == UNASKED
        items = np.where(unasked.any(axis=1), order[unasked.argmax(axis=1)], NO_ITEM)
        answer_counts = (answers >= 0).sum(axis=1)
        means = answers.clip(0).sum(axis=1) / answer_counts.clip(1)
        probabilities = 1 / (1 + np.exp(self.cutoffs - means[:, None] * len(order)))
        probabilities[answer_counts < self.model["min_answers"]] = np.nan
        return Prediction(items=items, probabilities=probabilities)

    def describe(self, rule):
        return Report(result={"described": True}, summary=("It extrapolates the mean answer.",))


class RunningMean:
    description = "Asks the last item first, and extrapolates the mean answer."
    options = Options
    predicts_outcomes = False
    survives_refitting = True

    def fit(self, training, options, progress):
        assert training.cases is None
        assert training.whole is None or "order" in training.whole
        assert training.target.cutoffs
        assert isinstance(training.seed, int)
        progress(1.0)
        order = list(range(len(training.responses.instrument.items)))[::-1]
        return {"order": order, "min_answers": options.min_answers}

    def load(self, model, instrument, target):
        if len(model["order"]) != len(instrument.items):
            raise ValueError("order must list every item")
        return RunningMeanModel(model, target.cutoffs)


ENGINE: Engine = RunningMean()
