"""Methods that score an instrument's items: the sum score, IRT and latent classes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from askless_engines.builtin.lscat.fitting import fit_stored_classes, refit_outcome_model
from askless_engines.builtin.lscat.model import LscatModel, LscatOptions
from askless_engines.config.request import Target
from askless_engines.contract import Training
from askless_engines.core.arrays import DECLINED, Floats
from askless_engines.core.errors import InputError
from askless_engines.core.progress import ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.latent.graded import fit_graded
from askless_engines.latent.graded_model import GradedItem, GradedModel
from askless_engines.stats.metrics import compute_auc_interval
from askless_engines.supervised.base import ScoringModel, TrainingData, fit_majority
from askless_engines.supervised.features import FeatureEncoder, select_items

# An item with a larger absolute threshold, in standard deviations of theta, has diverged.
_MAX_THRESHOLD = 10


def fit_sum_score(training: TrainingData) -> ScoringModel[Responses]:
    """Score rows by the sum of the scored items, imputing the item's mean for a blank."""
    items = training.responses.instrument.items
    scored_ids = tuple(items[i].id for i in _find_predictor_items(training) if items[i].scored)
    encoder = FeatureEncoder.fit(training.responses, scored_ids, standardize=())
    return _fit_univariate(lambda responses: encoder.transform(responses).sum(axis=1), training)


def fit_irt_score(training: TrainingData) -> ScoringModel[Responses]:
    """Score rows by EAP theta in a graded response model, refitted without diverged items."""
    item_ids = training.responses.instrument.item_ids
    item_indices = _find_predictor_items(training)
    graded = fit_graded(select_items(training.responses, item_indices))
    dropped = tuple(
        item_ids[index]
        for index, item in zip(item_indices, graded.items, strict=True)
        if _has_diverged(item)
    )
    item_indices = [index for index in item_indices if item_ids[index] not in dropped]
    if not item_indices:
        return replace(fit_majority(training), dropped=dropped)
    if dropped:
        kept_items = tuple(item for item in graded.items if not _has_diverged(item))
        start_from = GradedModel(items=kept_items, log_likelihood=graded.log_likelihood)
        graded = fit_graded(select_items(training.responses, item_indices), start_from)

    def estimate_theta(responses: Responses) -> Floats:
        return graded.eap(responses.answers[:, item_indices])

    return replace(_fit_univariate(estimate_theta, training), dropped=dropped)


def fit_lscat(training: TrainingData) -> ScoringModel[Responses]:
    """Score rows by the `lscat` engine's probability after all items. A blank is a decline."""
    target, options, cases = Target(outcome="outcome"), LscatOptions(), training.outcome
    item_indices = _find_predictor_items(training)
    item_responses = select_items(training.responses, item_indices)
    if start_from := training.hyperparameters.get("start_from"):
        stored = refit_outcome_model(start_from, item_responses, cases, options)
    else:
        engine_training = Training(item_responses, target, training.specification.seed, cases)
        stored = fit_stored_classes(engine_training, options, ignore_progress)
    model = LscatModel(stored, item_responses.instrument, target)

    def compute_scores(responses: Responses) -> Floats:
        answers = responses.answers[:, item_indices]
        return model.predict(np.where(answers < 0, DECLINED, answers)).probabilities[:, 0]

    return ScoringModel(compute_scores, warm_start={"start_from": stored})


def _has_diverged(item: GradedItem) -> bool:
    return item.flag is not None or any(abs(threshold) > _MAX_THRESHOLD for threshold in item.b)


def _find_predictor_items(training: TrainingData) -> list[int]:
    """Return the indices of the items among the predictors, or raise if there are none."""
    predictors = set(training.specification.predictors)
    item_ids = training.responses.instrument.item_ids
    item_indices = [index for index, item_id in enumerate(item_ids) if item_id in predictors]
    if not item_indices:
        raise InputError(
            "method_needs_items",
            f"Method {training.specification.method} needs an instrument's items among "
            f"`predictors`, got only {', '.join(training.specification.predictors[:5])}.",
        )
    return item_indices


def _fit_univariate(
    score: Callable[[Responses], Floats], training: TrainingData
) -> ScoringModel[Responses]:
    """Relate a fixed score to the outcome.

    Regression fits a line by least squares. Classification keeps the score's direction, unless
    the 95% interval of its training AUC lies below 0.5.
    """
    training_scores = score(training.responses)
    if training.is_regression:
        mean_score = training_scores.mean()
        design = np.column_stack([training_scores - mean_score, np.ones(len(training_scores))])
        slope, intercept = np.linalg.lstsq(design, training.outcome)[0]
        return ScoringModel(lambda responses: intercept + slope * (score(responses) - mean_score))
    _, auc_upper_limit = compute_auc_interval(training.outcome, training_scores)
    sign = -1 if auc_upper_limit < 0.5 else 1
    return ScoringModel(
        lambda responses: sign * score(responses), get_tuning_scores=lambda: sign * training_scores
    )
