"""The structure of a binary decision tree, and the routing of rows through it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from askless_engines.core.arrays import Floats, Ints

LEAF = -1


class TreeNode(NamedTuple):
    """Routes a row to node `below` if its predictor is under `threshold`, else to node `above`."""

    predictor: int = LEAF
    threshold: float = 0.0
    below: int = 0
    above: int = 0


@dataclass(frozen=True, eq=False)
class TreeStructure:
    """The fields of every `TreeNode`, as arrays of shape (node_count,).

    The root is first, and every child comes after its parent.
    """

    predictor: Ints
    threshold: Floats
    below: Ints
    above: Ints

    @classmethod
    def from_nodes(cls, nodes: Iterable[TreeNode]) -> Self:
        """Transpose a sequence of nodes into arrays."""
        predictor, threshold, below, above = zip(*nodes, strict=True)
        return cls(np.array(predictor), np.array(threshold), np.array(below), np.array(above))

    def __iter__(self) -> Iterator[TreeNode]:
        arrays = (self.predictor, self.threshold, self.below, self.above)
        return map(TreeNode, *(array.tolist() for array in arrays))

    def limit_depth(self, max_depth: int) -> Self:
        """Make a leaf of every node from `max_depth` down. The nodes keep their indices."""
        depths = np.zeros(len(self.predictor), dtype=np.int64)
        for index in np.flatnonzero(self.predictor != LEAF):
            depths[self.below[index]] = depths[self.above[index]] = depths[index] + 1
        return replace(self, predictor=np.where(depths < max_depth, self.predictor, LEAF))

    def find_terminal_nodes(self, predictors: Floats) -> Ints:
        """Return the node at which each row stops: a leaf, or the first split on a missing value.

        Args:
            predictors: Array of shape (row_count, predictor_count), with NaN for missing values.
        """
        nodes = np.zeros(len(predictors), dtype=np.int64)
        active_rows = np.arange(len(predictors))
        while True:
            active_rows = active_rows[self.predictor[nodes[active_rows]] != LEAF]
            if not len(active_rows):
                return nodes
            values = predictors[active_rows, self.predictor[nodes[active_rows]]]
            is_observed = ~np.isnan(values)
            active_rows = active_rows[is_observed]
            parents = nodes[active_rows]
            is_below = values[is_observed] < self.threshold[parents]
            nodes[active_rows] = np.where(is_below, self.below[parents], self.above[parents])
