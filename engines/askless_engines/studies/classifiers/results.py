"""The result of the `classifiers` study."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import Field

from askless_engines.frozen import Frozen, Omittable
from askless_engines.studies.results import MultiOutcomeResult, OutcomeSummary
from askless_engines.supervised.metrics import ClassificationMetrics, RegressionMetrics
from askless_engines.supervised.specification import BASELINES, MethodName


class ChoiceFrequencies(Frozen):
    """The proportion of splits whose fit made each choice, in descending order."""

    selected: Omittable[dict[str, float]] = None
    """The predictors that feature selection kept."""
    dropped: Omittable[dict[str, float]] = None
    """The items that were dropped because their IRT parameters diverged."""
    tuned: Omittable[dict[str, float]] = None
    """The hyperparameter values that tuning chose, as `name = value`."""


class ClassifierResult(ChoiceFrequencies, ClassificationMetrics):
    @property
    def loss(self) -> float:
        """The value by which methods are ranked: the negative AUC."""
        return -(self.auc or 0)


class RegressorResult(ChoiceFrequencies, RegressionMetrics):
    @property
    def loss(self) -> float:
        """The value by which methods are ranked: the RMSE."""
        return self.rmse


MethodResult = ClassifierResult | RegressorResult


class RocCurve(NamedTuple):
    false_alarm_rates: list[float]
    sensitivities: list[float]


class MethodComparison(OutcomeSummary):
    """Every method's performance on one outcome, pooled over the splits."""

    task: Literal["classification", "regression"]
    splits: int
    methods: dict[MethodName, MethodResult]
    best: MethodName
    skipped: dict[MethodName, str]
    """By method, the reason that it does not apply."""
    leaking_columns: list[str] = Field([], exclude=True)
    """Predictors that alone reproduce the outcome. They appear only in the summary."""
    roc_curves: dict[MethodName, RocCurve] = Field({}, exclude=True)
    """The curves of the best classifiers. They appear only in a figure."""


class ClassifiersResult(MultiOutcomeResult[MethodComparison]):
    predictors: list[str]
    left_out: dict[str, str]
    """By column, the reason that it is not a predictor."""


def rank_methods(methods: Mapping[MethodName, MethodResult]) -> list[MethodName]:
    """Sort `methods` best first. A baseline wins a tie, because the other method adds nothing."""
    return sorted(methods, key=lambda method: (methods[method].loss, method not in BASELINES))
