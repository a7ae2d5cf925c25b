"""Compare classification trees for each outcome, and regression trees for the full score."""

from askless_engines.builtin.tree.item_sets import list_available_units
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.data.responses import Responses
from askless_engines.report import Report
from askless_engines.studies.options import list_outcome_columns
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.requirements import (
    check_cell_count,
    check_relative_cost,
    count_respondents,
    require_items,
    require_respondents,
    require_variation,
)
from askless_engines.studies.trees.classification import analyze_outcome
from askless_engines.studies.trees.designs import (
    compute_unit_scores,
    list_benchmark_designs,
    list_tree_designs,
)
from askless_engines.studies.trees.options import TreesOptions
from askless_engines.studies.trees.regression import (
    MIN_RESPONDENTS,
    analyze_score_regression,
)
from askless_engines.studies.trees.report import build_report
from askless_engines.studies.trees.results import TreesResult

# The cost is trees x rows x items.
_MAX_COST = 20_000_000_000
# A forest's tree considers few predictors per split, so it costs this fraction of a full tree.
_FOREST_TREE_COST = 0.1
# The duration of the regression, relative to that of one outcome.
_REGRESSION_DURATION = 0.1


def run(
    responses: Responses, options: TreesOptions, progress: Progress = ignore_progress
) -> Report:
    """Analyze each outcome, then the full score if enough respondents answered every item."""
    require_items(responses)
    outcomes = list_outcome_columns(options.outcome)
    _check_cost(responses, len(outcomes), options)
    samples = [_build_sample(responses, outcome, options) for outcome in outcomes]
    complete = responses.take(responses.full_form)
    complete_count = count_respondents(complete.respondent_indices)
    if not samples:
        _require_regression_data(complete, complete_count)

    stage_width = 1 / (len(samples) + _REGRESSION_DURATION)
    analyses = []
    for index, sample in enumerate(samples):
        stage = scale_progress(progress, index * stage_width, (index + 1) * stage_width)
        analyses.append(analyze_outcome(responses, sample, options, stage))

    last_stage = scale_progress(progress, len(samples) * stage_width, 1)
    if complete_count >= MIN_RESPONDENTS:
        regression = analyze_score_regression(complete, options, last_stage)
    else:
        regression = None
        last_stage(1)
    result = TreesResult(
        outcomes={analysis.result.outcome: analysis.result for analysis in analyses},
        regression=regression.result if regression else None,
    )
    return build_report(result, analyses, regression, responses.instrument, complete_count)


def _build_sample(responses: Responses, outcome: str, options: TreesOptions) -> LabeledSample:
    sample = LabeledSample.from_responses(responses, outcome, options.positive)
    require_respondents(sample.respondent_count, MIN_RESPONDENTS, f"with a value for {outcome!r}")
    require_variation(compute_unit_scores(sample.responses, "items"))
    return sample


def _require_regression_data(complete: Responses, respondent_count: int) -> None:
    """Reject a study without an outcome if its regression cannot run either."""
    if respondent_count < MIN_RESPONDENTS:
        raise InputError(
            "too_few_rows",
            f"Predicting the full score needs at least {MIN_RESPONDENTS} respondents with no "
            f"blanks, and there are {respondent_count}. Set `outcome` to predict a column instead.",
        )
    require_variation(compute_unit_scores(complete, "items"))


def _check_cost(responses: Responses, outcome_count: int, options: TreesOptions) -> None:
    instrument = responses.instrument
    check_cell_count(*responses.answers.shape)
    trees_per_outcome: float = len(list_tree_designs(instrument)) * (
        options.folds + options.resamples
    )
    if options.benchmarks:
        benchmark_fit_count = len(list_benchmark_designs(instrument)) * options.folds
        trees_per_outcome += benchmark_fit_count * options.forest_size * _FOREST_TREE_COST
    regression_tree_count = len(list_available_units(instrument)) * options.folds
    tree_count = outcome_count * trees_per_outcome + regression_tree_count
    check_relative_cost(
        tree_count * responses.answers.size / _MAX_COST,
        f"Reduce the number of outcomes ({outcome_count}), `folds` ({options.folds}) or "
        f"`resamples` ({options.resamples}), or set `benchmarks` to false.",
    )
