"""The models and splits of a `classifiers` study, validated before any model is fitted."""

from dataclasses import dataclass

from askless_engines.core.errors import InputError
from askless_engines.report.formatting import format_limit
from askless_engines.stats.splits import Split
from askless_engines.studies.classifiers.options import ClassifiersOptions
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.predictors import PredictorSet
from askless_engines.studies.requirements import check_relative_cost
from askless_engines.supervised.specification import (
    CLASSES_ONLY,
    ITEMS_ONLY,
    LABELS,
    MethodName,
    ModelSpecification,
)
from askless_engines.supervised.validation import (
    PAIRWISE_METHODS,
    Workload,
    estimate_relative_cost,
    make_splits,
)

_MAX_LEAVE_ONE_OUT_RESPONDENTS = 1_000
_MAX_PAIRWISE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class OutcomePlan:
    """What to fit for one outcome: every specification on every split."""

    sample: LabeledSample
    splits: list[Split]
    specifications: list[ModelSpecification]
    skipped: dict[MethodName, str]  # by method, the reason that it does not apply


def build_plans(
    samples: list[LabeledSample], predictors: PredictorSet, options: ClassifiersOptions
) -> list[OutcomePlan]:
    """Build a plan for each outcome, or raise `InputError` if one is invalid or too costly."""
    _validate_standardize(predictors.names, options)
    plans = [_build_plan(sample, predictors.names, options) for sample in samples]
    _validate_methods(plans, options)
    workloads = [
        Workload(specification, len(plan.splits), len(plan.sample.responses))
        for plan in plans
        for specification in plan.specifications
    ]
    check_relative_cost(
        estimate_relative_cost(workloads, predictors.feature_count),
        "Use fewer `methods`, outcomes or `validation` folds, or turn off `tune` or the wrapper "
        "`selection`.",
    )
    return plans


def _build_plan(
    sample: LabeledSample, predictors: tuple[str, ...], options: ClassifiersOptions
) -> OutcomePlan:
    has_items = not set(predictors).isdisjoint(sample.responses.instrument.item_ids)
    specifications, skipped = [], {}
    for method in dict.fromkeys(options.methods or LABELS):
        if reason := _find_skip_reason(method, sample, has_items):
            skipped[method] = reason
        else:
            specifications.append(_build_specification(method, predictors, options))
    return OutcomePlan(sample, _build_splits(sample, options), specifications, skipped)


def _build_specification(
    method: MethodName, predictors: tuple[str, ...], options: ClassifiersOptions
) -> ModelSpecification:
    return ModelSpecification(
        method,
        predictors,
        standardize=options.standardize,
        cut=options.cut,
        tune=options.tune,
        selection=options.selection,
        seed=options.seed,
    )


def _build_splits(sample: LabeledSample, options: ClassifiersOptions) -> list[Split]:
    validation, respondent_count = options.validation, sample.respondent_count
    if validation.scheme == "leave_one_out" and respondent_count > _MAX_LEAVE_ONE_OUT_RESPONDENTS:
        raise InputError(
            "study_too_large",
            f"`leave_one_out` takes at most {_MAX_LEAVE_ONE_OUT_RESPONDENTS:,} respondents, got "
            f"{respondent_count:,}. Use `k_fold`, which is as accurate at that size.",
        )
    respondents = sample.responses.respondent_indices
    splits = make_splits(validation, sample.outcome, respondents, options.seed)
    if not len(splits[0].test):
        raise InputError(
            "too_few_rows",
            f"A `test_share` of {format_limit(validation.test_share)} holds out none of the "
            f"{respondent_count:,} respondents. Increase it.",
        )
    return splits


def _find_skip_reason(method: MethodName, sample: LabeledSample, has_items: bool) -> str | None:
    """Return why `method` does not apply to `sample`, or None if it does."""
    if method in ITEMS_ONLY and not has_items:
        return "needs an instrument's items among the predictors"
    if method in CLASSES_ONLY and sample.is_continuous:
        return "cannot predict an amount"
    if method in PAIRWISE_METHODS and len(sample.responses) > _MAX_PAIRWISE_ROWS:
        return f"takes at most {_MAX_PAIRWISE_ROWS:,} rows"
    return None


def _validate_standardize(predictors: tuple[str, ...], options: ClassifiersOptions) -> None:
    for name in options.standardize or ():
        if name not in predictors:
            raise InputError(
                "not_a_predictor",
                f"`standardize` names {name!r}, which is not a predictor. Check its spelling, or "
                "add it to `covariates`.",
            )


def _validate_methods(plans: list[OutcomePlan], options: ClassifiersOptions) -> None:
    """Require that each of `options.methods` suits an outcome, and each outcome has a method."""
    for plan in plans:
        for method, reason in plan.skipped.items():
            is_always_skipped = all(method in other.skipped for other in plans)
            if (options.methods and is_always_skipped) or not plan.specifications:
                raise InputError(
                    "unsuited_method", f"Method {method!r} {reason}. Remove it from `methods`."
                )
