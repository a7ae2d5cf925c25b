"""Describe a tree in a report: node labels, a figure, a table and a summary."""

from collections.abc import Sequence
from typing import NamedTuple

from askless_engines.builtin.tree.item_sets import compute_pomp_scores
from askless_engines.builtin.tree.schema import Node, Split, StoredTree
from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.data.instrument import Instrument, Item, localize_text
from askless_engines.report import Box, Report, Table, TreeDrawing
from askless_engines.report.formatting import format_cell

_MAX_DRAWN_NODES = 127
_UNDECIDED_RESULT = "Asks on until the sum decides"


class NodeLabel(NamedTuple):
    """The display text of one node."""

    parent: int | None  # None at the root.
    answer: str  # The answer that leads here from the parent.
    question: str  # Empty at a leaf.


def describe_tree(tree: StoredTree, instrument: Instrument, target: Target, rule: Rule) -> Report:
    """Return the tree's section of a calibration report, with each leaf's result under `rule`."""
    labels = build_node_labels([node.split for node in tree.nodes], instrument)
    results = ["" if node.split else _describe_leaf(node, target, rule) for node in tree.nodes]
    probabilities = [node.probabilities[0] for node in tree.nodes]
    captions = [
        f"{result}\n{format_cell(probability, percent=True)} of {node.rows:,}".strip()
        for result, probability, node in zip(results, probabilities, tree.nodes, strict=True)
    ]
    event = f"scored {target.cutoffs[0]} or more" if target.cutoffs else "were cases"
    note = (
        "Start at the top and follow the answers. Of the people who came the same way when the "
        f"tree was grown, each box gives the estimated share who {event}; darker is higher."
    )
    if target.cutoffs:
        note += " Answers that already make the result certain overrule the tree."
    return Report(
        summary=(_summarize_tree(tree, results),),
        figures={"tree": build_tree_figure(labels, captions, probabilities, "The tree", note)},
        tables={"tree_nodes": _build_node_table(tree, labels, results, target)},
    )


def build_node_labels(splits: Sequence[Split | None], instrument: Instrument) -> list[NodeLabel]:
    """Return the label of each node, given its split, or None for a leaf."""
    items_by_id = {item.id: item for item in instrument.items}
    labels = [NodeLabel(parent=None, answer="", question="")] * len(splits)
    for index, split in enumerate(splits):
        if split is None:
            continue
        items = [items_by_id[item_id] for item_id in split.items]
        labels[index] = labels[index]._replace(question=_describe_item_set(items))
        below_answer, above_answer = _describe_branches(items, split.threshold)
        labels[split.below] = NodeLabel(parent=index, answer=below_answer, question="")
        labels[split.above] = NodeLabel(parent=index, answer=above_answer, question="")
    return labels


def build_tree_figure(
    labels: Sequence[NodeLabel],
    captions: Sequence[str],
    values: Sequence[float],
    title: str,
    note: str,
) -> TreeDrawing:
    """Build a figure of the tree, truncated to the levels that are legible.

    Args:
        labels: The label of each node.
        captions: The text under each node's question.
        values: The number that shades each node, from the minimum to the maximum.
        title: The figure's title.
        note: The figure's note. A sentence is appended if the tree is truncated.
    """
    drawn_nodes = _select_top_levels(labels)
    box_indices = {node: index for index, node in enumerate(drawn_nodes)}
    min_value, max_value = min(values), max(values)
    boxes = []
    for node in drawn_nodes:
        parent, answer, question = labels[node]
        boxes.append(
            Box(
                label=f"{question}\n{captions[node]}".strip(),
                parent=None if parent is None else box_indices[parent],
                edge=answer,
                shade=(values[node] - min_value) / (max_value - min_value or 1),
            )
        )
    if len(drawn_nodes) < len(labels):
        note += f" Only the top {len(drawn_nodes)} of its {len(labels):,} nodes are drawn."
    return TreeDrawing(title=title, note=note, boxes=tuple(boxes))


def _select_top_levels(labels: Sequence[NodeLabel]) -> list[int]:
    """Return the nodes of as many complete levels as fit in `_MAX_DRAWN_NODES`."""
    if len(labels) <= _MAX_DRAWN_NODES:
        return list(range(len(labels)))
    depths: list[int] = []
    for label in labels:
        depths.append(0 if label.parent is None else depths[label.parent] + 1)
    first_omitted_depth = sorted(depths)[_MAX_DRAWN_NODES]
    return [node for node, depth in enumerate(depths) if depth < first_omitted_depth]


def _describe_item_set(items: Sequence[Item]) -> str:
    if len(items) > 1:
        return f"{items[0].scale} ({len(items)} items)"
    return " ".join(localize_text(items[0].text).split())


def _describe_branches(items: Sequence[Item], threshold: float) -> tuple[str, str]:
    """Describe the answers below `threshold`, and those at or above it."""
    if len(items) > 1:
        return f"under {threshold:.3g}% of the maximum", f"{threshold:.3g}% of the maximum or more"
    below_labels: list[str] = []
    above_labels: list[str] = []
    options = zip(items[0].options, compute_pomp_scores(items[0]).tolist(), strict=True)
    for option, score in sorted(options, key=lambda pair: pair[0].value):
        branch_labels = below_labels if score < threshold else above_labels
        branch_labels.append(localize_text(option.label))
    return _format_option_range(below_labels), _format_option_range(above_labels)


def _format_option_range(labels: list[str]) -> str:
    return " or ".join(labels) if len(labels) < 3 else f"{labels[0]} to {labels[-1]}"


def _describe_leaf(leaf: Node, target: Target, rule: Rule) -> str:
    """Describe the result that `rule` gives at `leaf`."""
    if rule.cut is not None:
        return _describe_band(int(leaf.probabilities[0] >= rule.cut), target)
    band = 0
    for probability, thresholds in zip(leaf.probabilities, rule.thresholds, strict=True):
        if probability > thresholds.positive_above:
            band += 1
        elif probability >= thresholds.negative_below:
            return _UNDECIDED_RESULT
    return _describe_band(band, target)


def _describe_band(band: int, target: Target) -> str:
    if target.labels:
        return localize_text(target.labels[band])
    if len(target.cutoffs) <= 1:
        return "Screen positive" if band else "Screen negative"
    if band == 0:
        return f"Score under {target.cutoffs[0]}"
    return f"Score {target.cutoffs[band - 1]} or more"


def _summarize_tree(tree: StoredTree, results: list[str]) -> str:
    splits = [node.split for node in tree.nodes if node.split]
    if not splits:
        return (
            "The tree has no split, so it tells nobody apart: no item removed enough errors. "
            "Try a smaller `cp`, another `balance` or more rows."
        )
    item_count = len({item for split in splits for item in split.items})
    summary = f"The tree has {len(splits) + 1} leaves and uses {item_count} of the items."
    if undecided_count := results.count(_UNDECIDED_RESULT):
        summary += (
            f" At {undecided_count} of its leaves it is unsure, and asks on until the sum decides."
        )
    return summary


def _build_node_table(
    tree: StoredTree, labels: list[NodeLabel], results: list[str], target: Target
) -> Table:
    probability_columns = tuple(f"Chance of {cutoff} or more" for cutoff in target.cutoffs)
    probability_columns = probability_columns or ("Chance",)
    nodes = zip(tree.nodes, labels, results, strict=True)
    return Table(
        title="The tree's nodes",
        note="Each node is reached from its parent by the answer shown. Node 0 comes first.",
        columns=("Node", "Parent", "Answer", "Asks", "Result", "People", *probability_columns),
        rows=tuple(
            (index, *label, result, node.rows, *node.probabilities)
            for index, (node, label, result) in enumerate(nodes)
        ),
        percent=probability_columns,
    )
