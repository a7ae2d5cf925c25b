"""The fitting function and the hyperparameter grid of each method."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.tree.schema import DEFAULT_CP, Balance
from askless_engines.core.arrays import Floats
from askless_engines.data.responses import Responses
from askless_engines.supervised.base import (
    Hyperparameters,
    ScoringModel,
    TrainingData,
    fit_majority,
    fit_random,
)
from askless_engines.supervised.estimators import (
    fit_boosting,
    fit_knn,
    fit_logistic,
    fit_relaxed_lasso,
    fit_sgd,
    fit_svm,
)
from askless_engines.supervised.features import FeatureEncoder
from askless_engines.supervised.item_models import fit_irt_score, fit_lscat, fit_sum_score
from askless_engines.supervised.specification import MethodName
from askless_engines.supervised.trees import (
    TREE_BALANCES,
    fit_balanced_forest,
    fit_forest,
    fit_tree,
)

FitOnResponses = Callable[[TrainingData], ScoringModel[Responses]]
FitOnFeatures = Callable[[TrainingData, Floats], ScoringModel[Floats]]


class Learner(NamedTuple):
    """How to fit a method. The grid starts with the default, so that the default wins a tie."""

    fit: FitOnResponses
    grid: tuple[Hyperparameters, ...] = ()


def _add_encoder(fit: FitOnFeatures, *, raw: bool = False) -> FitOnResponses:
    """Wrap `fit` in a feature encoder. With `raw`, features are neither imputed nor scaled."""

    def fit_on_responses(training: TrainingData) -> ScoringModel[Responses]:
        specification = training.specification
        encoder = FeatureEncoder.fit(
            training.responses, specification.predictors, specification.standardize
        )
        transform = encoder.transform_raw if raw else encoder.transform
        features = transform(training.responses)
        has_variance = np.fmax.reduce(features) > np.fmin.reduce(features)
        if not has_variance.any():
            return fit_majority(training)
        model = fit(training, features)
        return ScoringModel(
            lambda responses: model.score(transform(responses)), model.cut, model.get_tuning_scores
        )

    return fit_on_responses


def _build_grid(name: str, *values: float) -> tuple[Hyperparameters, ...]:
    return tuple({name: value} for value in values)


def _build_tree_learner(balance: Balance) -> Learner:
    """Use raw features: a tree is invariant to scaling, and handles missing values itself."""
    fit = _add_encoder(partial(fit_tree, balance=balance), raw=True)
    return Learner(fit, _build_grid("cp", DEFAULT_CP, 0.03, 0.003))


_FOREST_GRID = _build_grid("min_samples_leaf", 1, 3, 10, 30)

LEARNERS: dict[MethodName, Learner] = {
    "random": Learner(fit_random),
    "majority": Learner(fit_majority),
    "sum_score": Learner(fit_sum_score),
    "irt_score": Learner(fit_irt_score),
    "logistic": Learner(_add_encoder(fit_logistic), _build_grid("C", 1, 0.001, 0.01, 0.1, 10)),
    "relaxed_lasso": Learner(_add_encoder(fit_relaxed_lasso)),
    "forest": Learner(_add_encoder(fit_forest), _FOREST_GRID),
    "balanced_forest": Learner(_add_encoder(fit_balanced_forest), _FOREST_GRID),
    "boosting": Learner(_add_encoder(fit_boosting), _build_grid("max_depth", 2, 1, 4)),
    "svc": Learner(_add_encoder(fit_svm), _build_grid("C", 1, 0.1, 10)),
    "sgd": Learner(_add_encoder(fit_sgd), _build_grid("alpha", 1e-4, 1e-3, 0.01, 0.1)),
    "knn": Learner(_add_encoder(fit_knn), _build_grid("neighbours", 5, 1, 3, 9, 15, 31)),
    **{method: _build_tree_learner(balance) for method, balance in TREE_BALANCES.items()},
    "lscat": Learner(fit_lscat),
}
