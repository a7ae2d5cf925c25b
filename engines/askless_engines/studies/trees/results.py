"""The result of the `trees` study. A design is named by its method, with `_scales` on scales."""

from askless_engines.builtin.tree.schema import Unit
from askless_engines.frozen import Frozen, Omittable
from askless_engines.runtime.performance import LengthSummary
from askless_engines.stats.metrics import Interval
from askless_engines.studies.results import MultiOutcomeResult, OutcomeSummary, Recommendation
from askless_engines.supervised.metrics import ClassificationMetrics, RegressionMetrics


class DesignPerformance(ClassificationMetrics):
    items: LengthSummary


class TreeStability(Frozen):
    """The tree of all rows, compared with the trees of bootstrap samples of the respondents."""

    splits: int
    """The number of splits in the tree of all rows."""
    identical: float
    """The proportion of bootstrap trees that split on the same predictors at the same nodes."""
    altered: float | None
    """The mean proportion of the splits that a bootstrap tree lacks. None without splits."""
    agreement: float | None
    """The mean Cohen's kappa between its decisions and a bootstrap tree's."""
    use: dict[str, float]
    """The proportion of bootstrap trees that split on each item or scale, in descending order."""
    intervals: dict[str, Interval]
    """Clopper-Pearson for `identical`, and percentile intervals for `altered` and `agreement`."""


class DesignComparison(OutcomeSummary):
    """Every design's out-of-fold performance on one outcome."""

    methods: dict[str, DesignPerformance]
    stability: dict[str, TreeStability]
    """For each tree design. Empty if `resamples` is 0."""
    best_kappa: str
    """The best design by the paper's criterion."""
    best_tree: str
    recommendation: Omittable[Recommendation] = None


class RegressionTreePerformance(RegressionMetrics):
    unit: Unit
    max_depth: int
    items: LengthSummary


class ScoreRegression(Frozen):
    """The out-of-fold performance of regression trees that predict the full score."""

    rows: int
    score_sd: float
    trees: list[RegressionTreePerformance]


class TreesResult(MultiOutcomeResult[DesignComparison]):
    regression: ScoreRegression | None
    """None if too few respondents answered every scored item."""
