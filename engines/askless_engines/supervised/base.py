"""The input and output of every supervised method, and the baseline methods."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from askless_engines.core.arrays import Floats, Ints
from askless_engines.data.responses import Responses
from askless_engines.stats.splits import Split, split_k_fold
from askless_engines.supervised.specification import ModelSpecification

# Shape (row_count,): a boolean mask of cases, or the floats of a continuous outcome.
Outcome = NDArray[Any]
Hyperparameters = Mapping[str, Any]
Inputs = TypeVar("Inputs")

INNER_FOLD_COUNT = 3


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Everything that a method may learn from. It never contains test rows."""

    specification: ModelSpecification
    responses: Responses
    outcome: Outcome
    hyperparameters: Hyperparameters = field(default_factory=dict)  # Overrides of the defaults.

    @property
    def is_regression(self) -> bool:
        return is_continuous(self.outcome)

    def select_rows(self, rows: Ints) -> Self:
        """Return a copy with only `rows`."""
        return replace(self, responses=self.responses.take(rows), outcome=self.outcome[rows])

    def replace_predictors(self, predictors: tuple[str, ...]) -> Self:
        """Return a copy whose specification has `predictors`."""
        return replace(self, specification=replace(self.specification, predictors=predictors))

    def make_inner_splits(self, fold_count: int = INNER_FOLD_COUNT) -> list[Split]:
        """Return stratified folds of the training rows, or none if they have one respondent."""
        strata, respondent_indices = compute_strata(self.outcome), self.responses.respondent_indices
        splits = split_k_fold(strata, respondent_indices, fold_count, self.specification.seed)
        return splits if len(splits) > 1 else []


@dataclass(frozen=True, eq=False)
class ScoringModel(Generic[Inputs]):
    """A fitted model that scores responses or a feature matrix.

    Attributes:
        score: Returns shape (row_count,). In classification, a higher score means a more likely
            case. In regression, the score is the prediction.
        cut: The method's own decision rule, if it has one: a score above it is positive.
        get_tuning_scores: Returns scores of the training rows that overfitting does not inflate,
            for tuning the cut. If it returns None, cross-validation must supply them.
        dropped: The predictors that the method could not use.
        warm_start: Hyperparameters that speed up refitting on inner folds.
    """

    score: Callable[[Inputs], Floats]
    cut: float | None = None
    get_tuning_scores: Callable[[], Floats | None] = lambda: None
    dropped: tuple[str, ...] = ()
    warm_start: Hyperparameters = field(default_factory=dict)


def is_continuous(outcome: Outcome) -> bool:
    """Return whether `outcome` holds regression targets rather than a mask of cases."""
    return bool(outcome.dtype != bool)


def compute_strata(outcome: Outcome) -> Ints:
    """Return each row's stratum: its class, or its quartile of a continuous outcome."""
    if is_continuous(outcome):
        return np.searchsorted(np.quantile(outcome, [0.25, 0.5, 0.75]), outcome)
    return outcome.astype(np.int64)


def build_constant_model(score: float, cut: float) -> ScoringModel[Any]:
    """Return a model that gives every row the same score."""
    return ScoringModel(lambda inputs: np.full(len(inputs), score), cut)


def fit_majority(training: TrainingData) -> ScoringModel[Responses]:
    """Predict the majority class, or the mean of a continuous outcome."""
    mean = float(training.outcome.mean())
    if training.is_regression:
        return build_constant_model(mean, cut=0)
    # The prevalence must not be the score: it is lower in every fold that holds out a case.
    return build_constant_model(0, cut=0.5 - mean)


def fit_random(training: TrainingData) -> ScoringModel[Responses]:
    """Predict positive at random, with the prevalence of the training rows."""
    # The seed must differ between folds, or leave-one-out would give every row the same draw.
    seed = training.specification.seed, zlib.crc32(training.outcome.tobytes())
    rng = np.random.default_rng(seed)
    prevalence = float(training.outcome.mean())
    return ScoringModel(lambda responses: rng.random(len(responses)), cut=1 - prevalence)
