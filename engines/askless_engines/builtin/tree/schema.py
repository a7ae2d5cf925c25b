"""The tree engine's options and stored model, with the checks that make an imported tree safe."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from askless_engines.data.instrument import MAX_ITEMS, Name
from askless_engines.frozen import Frozen

DEFAULT_CP = 0.01
MAX_DEPTH = 30
MAX_NODES = 20_000

Balance = Literal["unweighted", "balanced", "overweighted", "smote"]
Unit = Literal["items", "scales"]
Complexity = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH)]


class TreeOptions(Frozen):
    max_depth: Depth = MAX_DEPTH
    """The maximum number of splits on any path through the tree."""
    cp: Complexity = DEFAULT_CP
    """A subtree is kept if it removes more than this fraction of the root's errors per split.
    A smaller value grows a larger tree."""
    balance: Balance | None = None
    """The treatment of a rare result: `balanced` gives it as much weight as the common one,
    `overweighted` twice as much, and `smote` oversamples both with synthetic respondents.
    By default a tree is `unweighted` for cutoffs and `balanced` for an outcome."""
    unit: Unit = "items"
    """What a split tests: one item, or the score of a scale."""


class Split(Frozen):
    """A test of the mean score of a set of items."""

    items: tuple[Name, ...] = Field(min_length=1, max_length=MAX_ITEMS)
    """One item, or all items of a scale."""
    threshold: float = Field(gt=0, lt=100)
    """In percent of the maximum possible score."""
    below: int
    """The index of the child for a score under the threshold."""
    above: int
    """The index of the child for a score at or over the threshold."""


class Node(Frozen):
    """A stored node. A leaf has no split."""

    rows: int = Field(ge=0)
    """The number of training rows that reached this node."""
    probabilities: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    """The probability of reaching each cutoff, or of the outcome."""
    split: Split | None = None


class StoredTree(Frozen):
    """A decision tree in its stored form."""

    nodes: tuple[Node, ...] = Field(min_length=1, max_length=MAX_NODES)
    """The root is first, and every child comes after its parent."""

    @model_validator(mode="after")
    def _check_structure(self) -> Self:
        depths = {0: 0}
        for index, node in enumerate(self.nodes):
            if index not in depths:
                raise ValueError(f"nodes[{index}] is not the child of any earlier node")
            if list(node.probabilities) != sorted(node.probabilities, reverse=True):
                raise ValueError(
                    f"nodes[{index}].probabilities must not increase with the cutoff, "
                    f"got {list(node.probabilities)}"
                )
            if node.split is None:
                continue
            for child in (node.split.below, node.split.above):
                if child in depths or not index < child < len(self.nodes):
                    raise ValueError(
                        f"a child of nodes[{index}] must be a later node with no other parent, "
                        f"got index {child}"
                    )
                depths[child] = depths[index] + 1
        if (depth := max(depths.values())) > MAX_DEPTH:
            raise ValueError(f"the tree's depth must be at most {MAX_DEPTH}, got {depth}")
        return self
