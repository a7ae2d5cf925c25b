"""Methods built on scikit-learn estimators, with their defaults unless a reason is given.

Each `fit_*` function takes the training data and its imputed feature matrix, of shape
(row_count, feature_count). It fits a classifier, or a regressor for a continuous outcome.
"""

from typing import Any, Literal, TypedDict

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    Ridge,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from askless_engines.core.arrays import Floats
from askless_engines.stats.splits import Split
from askless_engines.supervised.base import (
    Outcome,
    ScoringModel,
    TrainingData,
    build_constant_model,
    is_continuous,
)

_LASSO_FOLD_COUNT = 5
# Relative to the smallest penalty that sets every coefficient to 0.
_LASSO_RELATIVE_PENALTIES = np.geomspace(1, 0.005, 13)
_LASSO_MAX_STEPS_WITHOUT_IMPROVEMENT = 2


def fit_logistic(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit L2-penalized logistic regression, or ridge regression."""
    inverse_penalty = training.hyperparameters.get("C", 1.0)
    if training.is_regression:
        return _fit_regressor(Ridge(alpha=1 / inverse_penalty), training, features)
    estimator = LogisticRegression(
        C=inverse_penalty, solver="liblinear", **_get_classifier_options(training)
    )
    score = estimator.fit(features, training.outcome).decision_function
    return ScoringModel(score, cut=0, get_tuning_scores=lambda: score(features))


def fit_svm(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit a support vector machine with an RBF kernel."""
    if training.is_regression:
        return _fit_regressor(SVR(**training.hyperparameters), training, features)
    estimator = SVC(**training.hyperparameters, **_get_classifier_options(training))
    return _fit_classifier(estimator, training, features)


def fit_sgd(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit an elastic net linear model by stochastic gradient descent."""
    hyperparameters = {"penalty": "elasticnet", **training.hyperparameters}
    if training.is_regression:
        # The default learning rate diverges on many features, or on large unscaled ones.
        learning_rate = min(0.01, 1 / (1 + (features**2).sum(axis=1).max()))
        estimator = SGDRegressor(
            eta0=learning_rate, random_state=training.specification.seed, **hyperparameters
        )
        return _fit_regressor(estimator, training, features)
    estimator = SGDClassifier("log_loss", **hyperparameters, **_get_classifier_options(training))
    return _fit_classifier(estimator, training, features)


def fit_boosting(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit gradient-boosted shallow trees."""
    hyperparameters = {
        "max_depth": 2,
        "min_samples_leaf": min(20, max(len(features) // 10, 1)),
        # Its validation split would put one respondent's rows on both sides.
        "early_stopping": False,
        **training.hyperparameters,
    }
    if training.is_regression:
        estimator = HistGradientBoostingRegressor(
            random_state=training.specification.seed, **hyperparameters
        )
        return _fit_regressor(estimator, training, features)
    estimator = HistGradientBoostingClassifier(
        **hyperparameters, **_get_classifier_options(training)
    )
    return _fit_classifier(estimator, training, features)


def fit_knn(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Fit k-nearest neighbors."""
    neighbor_count = min(training.hyperparameters.get("neighbours", 5), len(features))
    if training.is_regression:
        return _fit_regressor(KNeighborsRegressor(neighbor_count), training, features)
    estimator = KNeighborsClassifier(neighbor_count).fit(features, training.outcome)
    return ScoringModel(lambda inputs: estimator.predict_proba(inputs)[:, 1], cut=0.5)


def fit_relaxed_lasso(training: TrainingData, features: Floats) -> ScoringModel[Floats]:
    """Select features by cross-validated lasso, then refit unpenalized (Meinshausen, 2007)."""
    outcome, scaler = training.outcome, StandardScaler().fit(features)
    scaled = scaler.transform(features)
    penalty = _select_lasso_penalty(scaled, outcome, training.make_inner_splits(_LASSO_FOLD_COUNT))
    selected = np.flatnonzero(_fit_lasso(scaled, outcome, penalty).coef_)
    if not len(selected):
        return build_constant_model(outcome.mean() if training.is_regression else 0, cut=0)
    if training.is_regression:
        regressor = LinearRegression().fit(scaled[:, selected], outcome)
        return ScoringModel(lambda inputs: regressor.predict(scaler.transform(inputs)[:, selected]))

    classifier = LogisticRegression(C=np.inf).fit(scaled[:, selected], outcome)
    prior_log_odds = np.log(outcome.sum() / (~outcome).sum())

    def compute_scores(inputs: Floats) -> Floats:
        log_odds = classifier.decision_function(scaler.transform(inputs)[:, selected])
        return np.asarray(log_odds - prior_log_odds)

    return ScoringModel(compute_scores, get_tuning_scores=lambda: compute_scores(features))


class _ClassifierOptions(TypedDict):
    class_weight: Literal["balanced"] | None
    random_state: int


def _get_classifier_options(training: TrainingData) -> _ClassifierOptions:
    specification = training.specification
    return _ClassifierOptions(
        class_weight="balanced" if specification.balance else None,
        random_state=specification.seed,
    )


def _fit_classifier(
    estimator: Any, training: TrainingData, features: Floats
) -> ScoringModel[Floats]:
    return ScoringModel(estimator.fit(features, training.outcome).decision_function, cut=0)


def _fit_regressor(
    estimator: Any, training: TrainingData, features: Floats
) -> ScoringModel[Floats]:
    """Fit to the standardized outcome: default penalties and margins assume unit variance."""
    regressor = TransformedTargetRegressor(estimator, transformer=StandardScaler())
    return ScoringModel(regressor.fit(features, training.outcome).predict)


def _select_lasso_penalty(features: Floats, outcome: Outcome, splits: list[Split]) -> float:
    """Decrease the penalty until the cross-validated loss stops improving, and return the best."""
    usable_splits = [split for split in splits if len(np.unique(outcome[split.train])) > 1]
    max_penalty = np.abs((outcome - outcome.mean()) @ features).max() / len(features)
    penalties = _LASSO_RELATIVE_PENALTIES * max(max_penalty, 1e-9)
    losses = []
    for index, penalty in enumerate(penalties):
        losses.append(
            sum(_compute_lasso_loss(features, outcome, penalty, split) for split in usable_splits)
        )
        if index - np.argmin(losses) >= _LASSO_MAX_STEPS_WITHOUT_IMPROVEMENT:
            break
    return float(penalties[np.argmin(losses)])


def _compute_lasso_loss(features: Floats, outcome: Outcome, penalty: float, split: Split) -> float:
    """Return the total squared error or log loss on the test rows of `split`."""
    estimator = _fit_lasso(features[split.train], outcome[split.train], penalty)
    linear_predictor = features[split.test] @ estimator.coef_.ravel() + estimator.intercept_
    targets = outcome[split.test]
    if is_continuous(outcome):
        return float(((linear_predictor - targets) ** 2).sum())
    return float(np.logaddexp(0, np.where(targets, -linear_predictor, linear_predictor)).sum())


def _fit_lasso(features: Floats, outcome: Outcome, penalty: float) -> Any:
    if is_continuous(outcome):
        return Lasso(penalty).fit(features, outcome)
    return LogisticRegression(
        C=1 / (penalty * len(features)),
        l1_ratio=1,
        solver="liblinear",
        intercept_scaling=100,  # Makes liblinear's penalty on the intercept negligible.
        random_state=0,
    ).fit(features, outcome)
