"""The stability of a tree under bootstrap resampling of respondents.

SMOTE runs separately on each bootstrap sample. Subsets of a single oversampled dataset, which the
paper uses, all derive from the same few cases, and so overstate stability.
"""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.tree.estimators import ClassificationTree
from askless_engines.builtin.tree.item_sets import build_item_sets
from askless_engines.builtin.tree.schema import Unit
from askless_engines.builtin.tree.structure import LEAF, TreeStructure
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.stats.metrics import ConfusionMatrix, compute_rate_interval
from askless_engines.stats.splits import draw_bootstrap_rows
from askless_engines.studies.trees.designs import BinnedSample, Design, fit_tree
from askless_engines.studies.trees.options import TreesOptions
from askless_engines.studies.trees.results import TreeStability
from askless_engines.supervised.validation import map_methods_over_samples


class FullSampleTree(NamedTuple):
    tree: ClassificationTree
    stability: TreeStability | None  # None if `resamples` is 0


class NodeSplit(NamedTuple):
    """A split, identified without its threshold."""

    path: str  # from the root: "b" for each branch below a threshold, "a" for each above
    predictor: int


def fit_full_sample_trees(
    sample: BinnedSample, options: TreesOptions, designs: list[Design], progress: Progress
) -> dict[Design, FullSampleTree]:
    """Fit each design to all rows and to `options.resamples` bootstrap samples, and compare."""
    resample_indices = [None, *range(options.resamples)]
    trees = map_methods_over_samples(
        partial(_fit_resample, sample, options), designs, resample_indices, progress
    )
    fitted = {}
    for design, (tree, *bootstrap_trees) in zip(designs, trees, strict=True):
        stability = None
        if bootstrap_trees:
            stability = _measure_stability(sample, design.unit, tree, bootstrap_trees)
        fitted[design] = FullSampleTree(tree, stability)
    return fitted


def collect_splits(structure: TreeStructure) -> set[NodeSplit]:
    """Return the path and predictor of each internal node."""
    paths, splits = {0: ""}, set()
    for index, node in enumerate(structure):
        if node.predictor != LEAF:
            paths[node.below] = paths[index] + "b"
            paths[node.above] = paths[index] + "a"
            splits.add(NodeSplit(paths[index], node.predictor))
    return splits


def _fit_resample(
    sample: BinnedSample, options: TreesOptions, design: Design, resample_index: int | None
) -> ClassificationTree:
    """Fit a tree to the bootstrap sample `resample_index`, or to all rows if it is None."""
    if resample_index is None:
        return fit_tree(sample, options, design, slice(None))
    rng = np.random.default_rng([options.seed, resample_index])
    rows = draw_bootstrap_rows(sample.responses.respondent_indices, rng)
    return fit_tree(sample, options, design, rows)


def _measure_stability(
    sample: BinnedSample,
    unit: Unit,
    tree: ClassificationTree,
    bootstrap_trees: list[ClassificationTree],
) -> TreeStability:
    splits = collect_splits(tree.structure)
    bootstrap_splits = [collect_splits(other.structure) for other in bootstrap_trees]
    identical_count = bootstrap_splits.count(splits)
    altered = [len(splits - other) / len(splits) for other in bootstrap_splits] if splits else []

    features = sample.predictors[unit].decode_values()
    decisions = tree.predict_classes(features) == 1
    matrices = [
        ConfusionMatrix.from_labels(decisions, other.predict_classes(features) == 1)
        for other in bootstrap_trees
    ]
    kappas = [matrix.kappa for matrix in matrices if matrix.kappa is not None]

    intervals = {"identical": compute_rate_interval(identical_count, len(bootstrap_trees))}
    for name, values in {"altered": altered, "agreement": kappas}.items():
        if values:
            low, high = np.quantile(values, [0.025, 0.975]).tolist()
            intervals[name] = low, high
    return TreeStability(
        splits=len(splits),
        identical=identical_count / len(bootstrap_trees),
        altered=float(np.mean(altered)) if altered else None,
        agreement=float(np.mean(kappas)) if kappas else None,
        use=_compute_predictor_frequencies(sample.responses.instrument, unit, bootstrap_splits),
        intervals=intervals,
    )


def _compute_predictor_frequencies(
    instrument: Instrument, unit: Unit, tree_splits: list[set[NodeSplit]]
) -> dict[str, float]:
    """Compute the proportion of trees that split on each item or scale, in descending order."""
    names = [
        instrument.items[items[0]].id if len(items) == 1 else str(instrument.items[items[0]].scale)
        for items in build_item_sets(instrument, unit)
    ]
    counts: Counter[int] = Counter()
    for splits in tree_splits:
        counts.update(sorted({split.predictor for split in splits}))
    return {names[predictor]: count / len(tree_splits) for predictor, count in counts.most_common()}
