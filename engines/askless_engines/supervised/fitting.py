"""Fit any method: feature selection, tuning, fitting and the cut, all on the training rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from askless_engines.core.arrays import Floats, Mask
from askless_engines.data.responses import Responses
from askless_engines.stats.metrics import compute_auc, find_decision_cut
from askless_engines.supervised.base import (
    INNER_FOLD_COUNT,
    Hyperparameters,
    Outcome,
    ScoringModel,
    TrainingData,
    fit_majority,
)
from askless_engines.supervised.features import FeatureEncoder
from askless_engines.supervised.learners import LEARNERS
from askless_engines.supervised.specification import (
    BASELINES,
    ITEMS_ONLY,
    ModelSpecification,
    Selection,
)

# Wrapper selection tries this many candidates for each predictor that it may keep.
_CANDIDATES_PER_PREDICTOR = 3


class Predictions(NamedTuple):
    """Scores and decisions, each of shape (row_count,). In regression no decision is positive."""

    scores: Floats
    decisions: Mask


class TrainingChoices(NamedTuple):
    """The predictors that were selected or dropped, and the hyperparameters that tuning chose."""

    predictors: tuple[str, ...]
    dropped: tuple[str, ...]
    hyperparameters: Hyperparameters


@dataclass(frozen=True, eq=False)
class FittedMethod:
    """A scoring function with its decision rule: a score above `cut` is positive."""

    score: Callable[[Responses], Floats]
    cut: float
    choices: TrainingChoices

    def predict(self, responses: Responses) -> Predictions:
        """Score and classify each row."""
        scores = self.score(responses)
        return Predictions(scores, scores > self.cut)


def fit_method(
    specification: ModelSpecification, responses: Responses, outcome: Outcome
) -> FittedMethod:
    """Select predictors, tune hyperparameters, fit the model and choose its cut, in that order.

    Args:
        specification: The method and its options.
        responses: The training rows. Selection and tuning cross-validate within them.
        outcome: A mask of cases, or floats for regression, shape (row_count,).
    """
    training = TrainingData(specification, responses, outcome)
    if specification.selection and specification.method not in BASELINES:
        training = _select_predictors(training, specification.selection)
    if specification.tune and (grid := LEARNERS[specification.method].grid):
        candidates = [replace(training, hyperparameters=values) for values in grid]
        training = max(candidates, key=_evaluate_candidate)
    model = _fit_model(training)
    choices = TrainingChoices(
        training.specification.predictors, model.dropped, training.hyperparameters
    )
    return FittedMethod(model.score, _choose_cut(training, model), choices)


def count_max_fits(specification: ModelSpecification) -> int:
    """Return the number of models that `fit_method` may fit for `specification`."""
    cross_validation_count = 1 if specification.cut == "youden" else 0
    if specification.tune:
        cross_validation_count += len(LEARNERS[specification.method].grid)
    if specification.selection and specification.selection.method == "wrapper":
        max_candidates = _CANDIDATES_PER_PREDICTOR * specification.selection.count
        cross_validation_count += min(max_candidates, len(specification.predictors))
    return 1 + INNER_FOLD_COUNT * cross_validation_count


def _select_predictors(training: TrainingData, selection: Selection) -> TrainingData:
    """Keep the top-ranked predictors (filter), or add them by forward selection (wrapper)."""
    ranked = _rank_predictors(training)
    if selection.method == "filter":
        return training.replace_predictors(ranked[: selection.count])
    best = training.replace_predictors(ranked[:1])
    best_performance = _evaluate_candidate(best)
    for name in ranked[1 : _CANDIDATES_PER_PREDICTOR * selection.count]:
        if len(best.specification.predictors) == selection.count:
            break
        candidate = best.replace_predictors((*best.specification.predictors, name))
        performance = _evaluate_candidate(candidate)
        if performance > best_performance:
            best, best_performance = candidate, performance
    return best


def _rank_predictors(training: TrainingData) -> tuple[str, ...]:
    """Sort predictors by decreasing absolute correlation with the outcome.

    A text column ranks by its most correlated category.
    """
    predictors = training.specification.predictors
    if training.specification.method in ITEMS_ONLY:
        item_ids = set(training.responses.instrument.item_ids)
        predictors = tuple(name for name in predictors if name in item_ids)
    encoder = FeatureEncoder.fit(training.responses, predictors, standardize=predictors)
    centered_outcome = training.outcome - training.outcome.mean()
    associations = np.abs(centered_outcome @ encoder.transform(training.responses))
    feature_order = np.argsort(-associations, kind="stable")
    return tuple(dict.fromkeys(encoder.feature_predictors[index] for index in feature_order))


def _fit_model(training: TrainingData) -> ScoringModel[Responses]:
    if _has_constant_outcome(training):
        return fit_majority(training)
    # Validating the same parameters for each tree of a forest takes longer than growing it.
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        # A fit that has not converged is evaluated on held-out rows like any other.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LEARNERS[training.specification.method].fit(training)


def _has_constant_outcome(training: TrainingData) -> bool:
    """Return whether all outcomes are equal, as in a fold with no case of a rare outcome."""
    return bool((training.outcome == training.outcome[0]).all())


def _choose_cut(training: TrainingData, model: ScoringModel[Responses]) -> float:
    """Return the method's own cut where it applies, and otherwise the Youden cut."""
    if training.is_regression:
        return np.inf
    specification = training.specification
    uses_own_cut = specification.cut == "own" or specification.method in BASELINES
    if model.cut is not None and (uses_own_cut or _has_constant_outcome(training)):
        return model.cut
    scores = model.get_tuning_scores()
    if scores is None:
        hyperparameters = {**training.hyperparameters, **model.warm_start}
        scores = _compute_out_of_fold_scores(replace(training, hyperparameters=hyperparameters))
    has_score = ~np.isnan(scores)
    return find_decision_cut(training.outcome[has_score], scores[has_score])


def _compute_out_of_fold_scores(training: TrainingData) -> Floats:
    scores = np.zeros(len(training.outcome))
    for split in training.make_inner_splits():
        model = _fit_model(training.select_rows(split.train))
        scores[split.test] = model.score(training.responses.take(split.test))
    return scores


def _evaluate_candidate(training: TrainingData) -> float:
    """Return the out-of-fold AUC, or the negative mean squared error in regression."""
    scores = _compute_out_of_fold_scores(training)
    if training.is_regression:
        return -float(np.mean((scores - training.outcome) ** 2))
    return compute_auc(training.outcome, scores) or 0.0
