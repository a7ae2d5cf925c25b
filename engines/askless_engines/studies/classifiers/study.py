"""Compare supervised methods by their out-of-sample predictions of one or more outcomes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from askless_engines.core.progress import Progress, ignore_progress, split_progress
from askless_engines.data.responses import Responses
from askless_engines.report import Report
from askless_engines.stats.metrics import compute_roc_curve
from askless_engines.studies.classifiers.options import ClassifiersOptions
from askless_engines.studies.classifiers.plan import OutcomePlan, build_plans
from askless_engines.studies.classifiers.report import build_report
from askless_engines.studies.classifiers.results import (
    ChoiceFrequencies,
    ClassifierResult,
    ClassifiersResult,
    MethodComparison,
    MethodResult,
    RegressorResult,
    RocCurve,
    rank_methods,
)
from askless_engines.studies.options import list_outcome_columns
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.predictors import has_target_leakage, select_predictors
from askless_engines.supervised.metrics import (
    compute_chance_metrics,
    compute_classification_metrics,
    compute_regression_metrics,
)
from askless_engines.supervised.specification import BASELINES, ModelSpecification
from askless_engines.supervised.validation import HeldOutPredictions, cross_validate

_MAX_ROC_CURVES = 5
_MAX_ROC_POINTS = 200


def run(
    responses: Responses, options: ClassifiersOptions, progress: Progress = ignore_progress
) -> Report:
    """Cross-validate every method on each outcome, and report them in rank order."""
    samples = [
        LabeledSample.from_responses(responses, name, options.positive, options.task)
        for name in list_outcome_columns(options.outcome)
    ]
    predictors = select_predictors(responses, samples, options.predictors, options.covariates)
    plans = build_plans(samples, predictors, options)
    result = ClassifiersResult(
        outcomes={
            plan.sample.name: _compare_methods(plan, predictors.names, stage)
            for plan, stage in zip(plans, split_progress(progress, len(plans)), strict=True)
        },
        predictors=list(predictors.names),
        left_out=predictors.exclusions,
    )
    uses_default_columns = options.predictors is None and not responses.instrument.items
    return build_report(result, uses_default_columns=uses_default_columns)


def _compare_methods(
    plan: OutcomePlan, predictors: tuple[str, ...], progress: Progress
) -> MethodComparison:
    """Fit and evaluate the methods of `plan` on the same splits."""
    sample = plan.sample
    all_predictions = cross_validate(
        plan.specifications, sample.responses, sample.outcome, plan.splits, progress
    )
    methods, predictions = {}, {}
    for specification, held_out in zip(plan.specifications, all_predictions, strict=True):
        methods[specification.method] = _evaluate_method(sample, specification, held_out)
        predictions[specification.method] = held_out
    ranking = rank_methods(methods)
    roc_curves = {}
    if not sample.is_continuous:
        best_methods = [method for method in ranking if method not in BASELINES][:_MAX_ROC_CURVES]
        roc_curves = {
            method: _sample_roc_curve(sample, predictions[method]) for method in best_methods
        }
    return MethodComparison(
        **dict(sample.summarize_counts()),
        task="regression" if sample.is_continuous else "classification",
        splits=len(plan.splits),
        methods=methods,
        best=ranking[0],
        skipped=plan.skipped,
        leaking_columns=[
            name
            for name in predictors
            if name in sample.responses.columns and has_target_leakage(name, sample)
        ],
        roc_curves=roc_curves,
    )


def _evaluate_method(
    sample: LabeledSample, specification: ModelSpecification, held_out: HeldOutPredictions
) -> MethodResult:
    """Compute the metrics of one method's pooled out-of-sample predictions."""
    outcome = sample.outcome[held_out.rows]
    respondents = sample.responses.respondent_indices[held_out.rows]
    choices = dict(_count_choices(specification, held_out))
    if sample.is_continuous:
        errors = compute_regression_metrics(outcome, held_out.scores, respondents)
        return RegressorResult(**dict(errors), **choices)
    if specification.method == "random":
        metrics = compute_chance_metrics(outcome, respondents)
    else:
        metrics = compute_classification_metrics(
            outcome, held_out.scores, held_out.decisions, respondents
        )
    return ClassifierResult(**dict(metrics), **choices)


def _count_choices(
    specification: ModelSpecification, held_out: HeldOutPredictions
) -> ChoiceFrequencies:
    fits = held_out.choices

    def compute_frequencies(choices: Iterable[str]) -> dict[str, float] | None:
        counts = Counter(choices).most_common()
        return {choice: count / len(fits) for choice, count in counts} or None

    selected = None
    if specification.selection and specification.method not in BASELINES:
        selected = compute_frequencies(name for fit in fits for name in fit.predictors)
    return ChoiceFrequencies(
        selected=selected,
        dropped=compute_frequencies(name for fit in fits for name in fit.dropped),
        tuned=compute_frequencies(
            f"{name} = {value:g}" for fit in fits for name, value in fit.hyperparameters.items()
        ),
    )


def _sample_roc_curve(sample: LabeledSample, held_out: HeldOutPredictions) -> RocCurve:
    """Return the origin and at most `_MAX_ROC_POINTS` evenly spaced points of the ROC curve."""
    outcome = sample.outcome[held_out.rows]
    _, sensitivities, false_alarm_rates = compute_roc_curve(outcome, held_out.scores)
    points = np.unique(np.linspace(0, len(sensitivities) - 1, _MAX_ROC_POINTS).astype(int))
    return RocCurve(
        false_alarm_rates=[0.0, *false_alarm_rates[points].tolist()],
        sensitivities=[0.0, *sensitivities[points].tolist()],
    )
