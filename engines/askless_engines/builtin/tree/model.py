"""Fit a stored tree to responses, and run a stored tree in sessions."""

from collections.abc import Sequence

import numpy as np

from askless_engines.builtin.tree.estimators import grow_classifier
from askless_engines.builtin.tree.item_sets import (
    ItemSet,
    ItemSetScorer,
    build_item_sets,
    list_available_units,
)
from askless_engines.builtin.tree.report import describe_tree
from askless_engines.builtin.tree.schema import MAX_NODES, Node, Split, StoredTree, TreeOptions
from askless_engines.builtin.tree.structure import LEAF, TreeNode, TreeStructure
from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.contract import NO_ITEM, Prediction, Training
from askless_engines.core.arrays import UNASKED, Answers, Ints
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.report import Report
from askless_engines.report.formatting import format_limit


def fit_stored_tree(training: Training, options: TreeOptions) -> StoredTree:
    """Grow a tree for the target. Several cutoffs share one tree, whose classes are the bands.

    Raises:
        InputError: If the tree has more than `MAX_NODES` nodes.
    """
    instrument, cutoffs = training.responses.instrument, training.target.cutoffs
    item_sets = build_item_sets(instrument, options.unit)
    answers, labels = _select_labeled_rows(training)
    tree = grow_classifier(
        ItemSetScorer.from_instrument(instrument, item_sets).compute_final_scores(answers),
        labels,
        # An outcome is decided at the Youden cut, which also weights both classes equally.
        options.balance or ("unweighted" if cutoffs else "balanced"),
        cp=options.cp,
        max_depth=options.max_depth,
        seed=training.seed,
        class_count=(len(cutoffs) or 1) + 1,
    )
    if len(tree.node_sizes) > MAX_NODES:
        raise InputError(
            "tree_too_large",
            f"The tree has {len(tree.node_sizes):,} nodes; the limit is {MAX_NODES:,}. "
            f"Raise `cp` from {format_limit(options.cp)}, "
            f"or lower `max_depth` from {options.max_depth}.",
        )
    # P(class >= k) for each k from 1, which is the probability of reaching each cutoff.
    descending_classes = np.flip(tree.node_probabilities[:, 1:], axis=1)
    tail_probabilities = np.minimum(np.flip(descending_classes.cumsum(axis=1), axis=1), 1)
    splits = build_stored_splits(tree.structure, item_sets, instrument)
    nodes = zip(tree.node_sizes, tail_probabilities.tolist(), splits, strict=True)
    return StoredTree(
        nodes=tuple(
            Node(rows=round(size), probabilities=probabilities, split=split)
            for size, probabilities, split in nodes
        )
    )


def build_stored_splits(
    structure: TreeStructure, item_sets: Sequence[ItemSet], instrument: Instrument
) -> list[Split | None]:
    """Return each node's split by item id, or None for a leaf. Predictors index `item_sets`."""
    item_ids = instrument.item_ids
    splits: list[Split | None] = []
    for node in structure:
        if node.predictor == LEAF:
            splits.append(None)
            continue
        items = tuple(item_ids[index] for index in item_sets[node.predictor])
        splits.append(
            Split(items=items, threshold=node.threshold, below=node.below, above=node.above)
        )
    return splits


class TreeModel:
    """Implements `Model` by asking the items that the respondent's path tests."""

    def __init__(self, tree: StoredTree, instrument: Instrument, target: Target) -> None:
        """Raise `ValueError` unless `tree` matches `instrument` and `target`."""
        expected_count = len(target.cutoffs) or 1
        for index, node in enumerate(tree.nodes):
            if len(node.probabilities) != expected_count:
                raise ValueError(
                    f"nodes[{index}].probabilities must have length {expected_count}, "
                    f"got {len(node.probabilities)}"
                )
        self._tree, self._instrument, self._target = tree, instrument, target
        self._node_probabilities = np.array([node.probabilities for node in tree.nodes])

        splits = [node.split for node in tree.nodes]
        id_sets = list(dict.fromkeys(split.items for split in splits if split))
        item_sets = _resolve_item_sets(id_sets, instrument)
        self._scorer = ItemSetScorer.from_instrument(instrument, item_sets)
        self._structure = _build_structure(splits, id_sets)
        # Repeating a set's items pads it to a common width. `LEAF` indexes the extra last row.
        width = max(map(len, item_sets), default=1)
        self._predictor_items = np.array([np.resize(items, width) for items in [*item_sets, (0,)]])

    def predict(self, answers: Answers) -> Prediction:
        """Return the next item on each row's path, and the probabilities of its current node.

        A row whose split is blocked by declined items stays at that node, with no next item. For
        cutoffs, only a leaf has probabilities.
        """
        nodes = self._structure.find_terminal_nodes(self._scorer.compute_scores(answers))
        predictors = self._structure.predictor[nodes]
        is_internal = predictors != LEAF
        next_items = np.where(is_internal, self._find_unasked_items(answers, predictors), NO_ITEM)
        probabilities = self._node_probabilities[nodes]
        if self._target.cutoffs:
            probabilities[is_internal] = np.nan
        return Prediction(next_items, probabilities, tentative=is_internal)

    def describe(self, rule: Rule) -> Report:
        """Return the tree's figure and node table under `rule`."""
        return describe_tree(self._tree, self._instrument, self._target, rule)

    def _find_unasked_items(self, answers: Answers, predictors: Ints) -> Ints:
        """Return the first unasked item of each row's predictor, or `NO_ITEM`."""
        rows, items = np.arange(len(answers)), self._predictor_items[predictors]
        is_unasked = answers[rows[:, None], items] == UNASKED
        return np.where(is_unasked.any(axis=1), items[rows, is_unasked.argmax(axis=1)], NO_ITEM)


def _select_labeled_rows(training: Training) -> tuple[Answers, Ints]:
    """Return all rows with their outcome, or the full-form rows with their score band."""
    responses = training.responses
    if training.cases is not None:
        return responses.answers, training.cases.astype(np.int64)
    answers = responses.answers[responses.full_form]
    totals = responses.scoring.compute_totals(answers)
    return answers, np.searchsorted(training.target.cutoffs, totals, side="right")


def _resolve_item_sets(id_sets: list[tuple[str, ...]], instrument: Instrument) -> list[ItemSet]:
    """Convert sets of item ids to indices. Raise `ValueError` unless each is an item or scale."""
    item_ids = instrument.item_ids
    valid_sets = {
        tuple(item_ids[index] for index in item_set): item_set
        for unit in list_available_units(instrument)
        for item_set in build_item_sets(instrument, unit)
    }
    for id_set in id_sets:
        if id_set not in valid_sets:
            raise ValueError(
                f"split.items must be an item or a scale of {instrument.id}, "
                f"got {', '.join(id_set[:5])}"
            )
    return [valid_sets[id_set] for id_set in id_sets]


def _build_structure(splits: list[Split | None], id_sets: list[tuple[str, ...]]) -> TreeStructure:
    """Convert stored splits to a structure whose predictors index `id_sets`."""
    predictor_by_ids = {id_set: index for index, id_set in enumerate(id_sets)}
    return TreeStructure.from_nodes(
        TreeNode()
        if split is None
        else TreeNode(predictor_by_ids[split.items], split.threshold, split.below, split.above)
        for split in splits
    )
