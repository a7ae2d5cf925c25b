"""Fit the classes of `lscat`: one model for cutoffs, or class-conditional models for an outcome."""

from dataclasses import replace
from itertools import product

import numpy as np

from askless_engines.builtin.lscat.model import LscatOptions, StoredClasses
from askless_engines.builtin.lscat.sum_score import compute_max_classes
from askless_engines.contract import Training
from askless_engines.core.arrays import UNASKED, Ints, Mask
from askless_engines.core.progress import Progress, scale_progress, split_progress
from askless_engines.data.responses import Responses
from askless_engines.latent.class_em import LatentClassEM
from askless_engines.latent.fitting import (
    ClassSearchResult,
    fit_latent_classes,
    search_classes,
    select_class_count,
)
from askless_engines.latent.model import MAX_CLASSES, LatentClasses
from askless_engines.latent.patterns import AnswerPatterns

# Different starts reach different local maxima, and their average predicts better than any one.
_ENSEMBLE_SIZE = 4
# The first step removes the counts of the rows left out. Later ones change the scores little.
_REFIT_STEP_COUNT = 4
# Among both cases and non-cases, an item needs this many answers, or answers from half the rows.
_MIN_ANSWER_COUNT = 50


def fit_stored_classes(
    training: Training, options: LscatOptions, progress: Progress
) -> StoredClasses:
    """Fit a model for the training target. A fold keeps the full-sample model's class counts."""
    full_sample_model = None
    if training.whole is not None:
        full_sample_model = StoredClasses.model_validate(training.whole)
    if training.cases is not None:
        return _fit_outcome_model(training, training.cases, options, full_sample_model, progress)
    result = _fit_population(training, options, full_sample_model, progress)
    return StoredClasses(
        classes=result.best.model.classes,
        log_likelihood=result.best.log_likelihood,
        bics=result.bics,
        selection=options.selection,
        population=result.best.model,
    )


def refit_outcome_model(
    start_from: StoredClasses, responses: Responses, cases: Mask, options: LscatOptions
) -> StoredClasses:
    """Run a few EM steps on other rows from each member of an outcome model's ensembles.

    The result keeps the local maxima of `start_from`. It can tune a cut for that model, but must
    not be used to measure performance on rows that `start_from` was fitted to.
    """
    population, models, log_likelihood = start_from.population, [], 0.0
    class_indices = np.split(np.arange(population.classes), [start_from.case_classes])
    for group, indices in zip(_split_groups(responses, cases), class_indices, strict=True):
        patterns = AnswerPatterns.from_answers(group.answers, group.scoring.option_counts)
        em = LatentClassEM(patterns, options.smoothing)
        members = (_select_classes(population, each) for each in np.split(indices, _ENSEMBLE_SIZE))
        parameters = np.concatenate([em.initialize_from_model(member) for member in members])
        for _ in range(_REFIT_STEP_COUNT):
            _, parameters = em.run_em_step(parameters, np.float32)
        for member_parameters in parameters[:, None]:
            models.append(em.build_model(member_parameters))
            log_likelihood += em.compute_log_likelihood(member_parameters, np.float32)
    return _combine_ensembles(models, log_likelihood, cases, options)


def _fit_population(
    training: Training,
    options: LscatOptions,
    full_sample_model: StoredClasses | None,
    progress: Progress,
) -> ClassSearchResult:
    """Fit one model to all rows: from a warm start, at a given size, or at the size BIC selects."""
    answers, scoring = training.responses.answers, training.responses.scoring
    if full_sample_model is not None:
        fit = fit_latent_classes(
            answers,
            scoring.option_counts,
            full_sample_model.classes,
            smoothing=options.smoothing,
            start_from=full_sample_model.population,
            progress=progress,
        )
        return ClassSearchResult(fit, bics={})
    if options.classes is not None:
        fit = fit_latent_classes(
            answers,
            scoring.option_counts,
            options.classes,
            options.starts,
            options.smoothing,
            training.seed,
            progress=progress,
        )
        return ClassSearchResult(fit, bics={options.classes: fit.bic})
    return search_classes(
        answers,
        scoring.option_counts,
        options.starts,
        options.smoothing,
        training.seed,
        max_classes=min(MAX_CLASSES, compute_max_classes(scoring)),
        progress=progress,
    )


def _fit_outcome_model(
    training: Training,
    cases: Mask,
    options: LscatOptions,
    full_sample_model: StoredClasses | None,
    progress: Progress,
) -> StoredClasses:
    """Fit an ensemble to the cases and another to the non-cases, and mix them by prevalence.

    The classes of cases come first, so P(case | answers) is the sum of their posteriors.
    """
    groups = _split_groups(training.responses, cases)
    if full_sample_model is None:
        class_counts = _select_group_class_counts(groups, options, training.seed, progress)
    else:
        case_class_count = full_sample_model.case_classes // _ENSEMBLE_SIZE
        class_counts = [case_class_count, full_sample_model.classes - case_class_count]

    seeds = range(training.seed, training.seed + _ENSEMBLE_SIZE)
    stages = iter(split_progress(scale_progress(progress, 0.5, 1), len(groups) * _ENSEMBLE_SIZE))
    fits = [
        fit_latent_classes(
            group.answers,
            group.scoring.option_counts,
            class_count,
            starts=1,
            smoothing=options.smoothing,
            seed=seed,
            progress=next(stages),
            anneal=False,  # It takes most of a fit's time, and the ensemble predicts no better.
        )
        for (group, class_count), seed in product(zip(groups, class_counts, strict=True), seeds)
    ]
    log_likelihood = sum(fit.log_likelihood for fit in fits)
    return _combine_ensembles([fit.model for fit in fits], log_likelihood, cases, options)


def _split_groups(responses: Responses, cases: Mask) -> list[Responses]:
    """Return the cases and the non-cases, without the sparse items."""
    responses = _mask_sparse_items(responses, cases)
    return [responses.take(cases), responses.take(~cases)]


def _combine_ensembles(
    models: list[LatentClasses], total_log_likelihood: float, cases: Mask, options: LscatOptions
) -> StoredClasses:
    """Mix `models`, which are the ensemble of the cases followed by that of the non-cases."""
    group_weights = np.array([cases.sum(), (~cases).sum()]) / len(cases) / _ENSEMBLE_SIZE
    return StoredClasses(
        classes=models[0].classes + models[-1].classes,
        log_likelihood=total_log_likelihood / _ENSEMBLE_SIZE,
        selection=options.selection,
        population=_mix_models(models, group_weights.repeat(_ENSEMBLE_SIZE).tolist()),
        case_classes=models[0].classes * _ENSEMBLE_SIZE,
    )


def _select_group_class_counts(
    groups: list[Responses], options: LscatOptions, seed: int, progress: Progress
) -> list[int]:
    """Return the class counts for cases and non-cases, reporting progress up to 0.5."""
    if options.classes is not None:
        return [options.classes] * len(groups)
    stages = scale_progress(progress, 0, 0.1), scale_progress(progress, 0.1, 0.5)
    option_counts = groups[0].scoring.option_counts
    return [
        select_class_count(
            group.answers, option_counts, options.starts, options.smoothing, seed, stage
        )
        for group, stage in zip(groups, stages, strict=True)
    ]


def _mask_sparse_items(responses: Responses, cases: Mask) -> Responses:
    """Blank out the items that have too few answers among the cases or among the non-cases.

    A few answers can separate the groups by chance, and every patient would then be asked that
    item. Cross-validation would not detect this, because nearly all its rows lack the item.
    """
    is_answered = responses.answers >= 0
    is_sparse = np.zeros(is_answered.shape[1], dtype=bool)
    for is_in_group in (cases, ~cases):
        group = is_answered[is_in_group & is_answered.any(axis=1)]
        is_sparse |= group.sum(axis=0) < min(_MIN_ANSWER_COUNT, len(group) / 2)
    if is_sparse.all():  # Then no item is less reliable than the others.
        return responses
    return replace(responses, answers=np.where(is_sparse, np.int8(UNASKED), responses.answers))


def _select_classes(model: LatentClasses, class_indices: Ints) -> LatentClasses:
    weights = model.arrays.weights[class_indices]
    tables = [[table[index] for index in class_indices] for table in model.probabilities]
    return LatentClasses(weights=(weights / weights.sum()).tolist(), probabilities=tables)


def _mix_models(models: list[LatentClasses], mixing_weights: list[float]) -> LatentClasses:
    """Concatenate the classes of `models`, scaling each model's weights by its mixing weight."""
    weighted_models = zip(mixing_weights, models, strict=True)
    weights = np.concatenate([weight * model.arrays.weights for weight, model in weighted_models])
    tables_by_item = zip(*(model.probabilities for model in models), strict=True)
    return LatentClasses.from_arrays(weights, [np.concatenate(tables) for tables in tables_by_item])
