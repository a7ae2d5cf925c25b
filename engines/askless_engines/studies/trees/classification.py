"""The comparison of designs on one binary outcome, and the tree that it recommends."""

from dataclasses import dataclass

from askless_engines.builtin.tree.estimators import ClassificationTree
from askless_engines.builtin.tree.schema import TreeOptions
from askless_engines.calibration.pipeline import measure_calibration
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, scale_progress
from askless_engines.data.responses import Responses
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.results import Recommendation
from askless_engines.studies.trees.designs import (
    BinnedSample,
    Design,
    cross_validate_designs,
    list_benchmark_designs,
    list_tree_designs,
    select_best_tree,
)
from askless_engines.studies.trees.options import TreesOptions
from askless_engines.studies.trees.results import DesignComparison, DesignPerformance
from askless_engines.studies.trees.stability import fit_full_sample_trees
from askless_engines.supervised.metrics import is_above_chance
from askless_engines.supervised.trees import TREE_BALANCES


@dataclass(frozen=True, eq=False)
class OutcomeAnalysis:
    """One outcome's result, with the details that only its report shows.

    Attributes:
        designs: Each design of `result`, by its key.
        trees: The tree of each tree design, fitted to all rows.
        rejection_reason: Why `result` has no recommendation. Empty if it has one.
    """

    result: DesignComparison
    designs: dict[str, Design]
    trees: dict[Design, ClassificationTree]
    rejection_reason: str

    @property
    def performances(self) -> dict[Design, DesignPerformance]:
        return {self.designs[key]: performance for key, performance in self.result.methods.items()}

    @property
    def best_tree(self) -> Design:
        return self.designs[self.result.best_tree]


def analyze_outcome(
    dataset: Responses, sample: LabeledSample, options: TreesOptions, progress: Progress
) -> OutcomeAnalysis:
    """Compare the designs on `sample`, then calibrate the best tree on all of `dataset`."""
    tree_designs = list_tree_designs(dataset.instrument)
    benchmarks = list_benchmark_designs(dataset.instrument) if options.benchmarks else []
    designs = tree_designs + benchmarks
    binned = BinnedSample.from_sample(sample)
    performances = cross_validate_designs(
        binned, options, designs, scale_progress(progress, 0, 0.6)
    )
    fits = fit_full_sample_trees(binned, options, tree_designs, scale_progress(progress, 0.6, 0.95))

    above_chance = [
        design
        for design, metrics in performances.items()
        if design.is_tree
        and is_above_chance(metrics.auc, metrics.intervals["auc"], 0.5, len(tree_designs))
    ]
    best_tree = select_best_tree(
        {design: performances[design] for design in above_chance or tree_designs}
    )
    recommendation, rejection_reason = None, ""
    if above_chance:
        request = _build_request(sample.name, options, best_tree)
        try:
            recommendation = _verify_request(dataset, request, scale_progress(progress, 0.95, 1))
        except InputError as error:
            rejection_reason = error.message
    else:
        rejection_reason = "None of them clearly does better than chance."
    progress(1)

    result = DesignComparison(
        **dict(sample.summarize_counts()),
        methods={design.key: performance for design, performance in performances.items()},
        stability={design.key: fit.stability for design, fit in fits.items() if fit.stability},
        best_kappa=max(designs, key=lambda design: performances[design].kappa or 0).key,
        best_tree=best_tree.key,
        recommendation=recommendation,
    )
    return OutcomeAnalysis(
        result=result,
        designs={design.key: design for design in designs},
        trees={design: fit.tree for design, fit in fits.items()},
        rejection_reason=rejection_reason,
    )


def _build_request(outcome: str, options: TreesOptions, design: Design) -> CalibrationRequest:
    tree_options = TreeOptions(
        max_depth=options.max_depth,
        cp=options.cp,
        balance=TREE_BALANCES[design.method],
        unit=design.unit,
    )
    return CalibrationRequest(
        engine="tree",
        target=Target(outcome=outcome, positive=options.positive),
        seed=options.seed,
        options=tree_options.model_dump(),
    )


def _verify_request(
    dataset: Responses, request: CalibrationRequest, progress: Progress
) -> Recommendation:
    """Calibrate `request` as publishing would, and return it with the measured performance.

    A calibration fits its tree to half of the rows, so it can be much worse than the comparison.

    Raises:
        InputError: The calibration fails, or its AUC is not significantly above 0.5.
    """
    performance = measure_calibration(dataset, request, progress)
    if not (
        performance
        and is_above_chance(performance.auc, performance.intervals.auc, 0.5, comparison_count=1)
    ):
        raise InputError(
            "outcome_not_predicted",
            "A screener's tree is grown from half the people, and the best one then does not "
            "clearly do better than chance.",
        )
    return Recommendation(request=request, performance=performance)
