"""Options of the `trees` study."""

from typing import Literal

from pydantic import Field

from askless_engines.builtin.tree.schema import DEFAULT_CP, MAX_DEPTH, Complexity, Depth
from askless_engines.config.request import Seed
from askless_engines.frozen import Frozen
from askless_engines.studies.options import OutcomeColumns, OutcomeValue


class TreesOptions(Frozen):
    """Compare short tree-shaped tests for a rare outcome with methods that ask every item."""

    kind: Literal["trees"] = "trees"
    outcome: OutcomeColumns = ()
    """The column that says who is a case, or several. Rows where it is blank are left out.
    With none, the study only predicts the full score."""
    positive: OutcomeValue | None = None
    """The value that marks a case. By default 1, in a column that has only two values."""
    folds: int = Field(5, ge=2, le=20)
    """People are split into this many parts. Each is tested on trees grown from the others."""
    max_depth: Depth = MAX_DEPTH
    """The most splits on any path through a tree."""
    cp: Complexity = DEFAULT_CP
    """A branch stays if it removes more than this share of the first errors for each of its
    splits. A smaller value grows larger trees."""
    resamples: int = Field(20, ge=0, le=200)
    """How often each tree is grown again from a resample of the people, to see if it changes."""
    benchmarks: bool = True
    """Also test random forests and an IRT score, which need every item. They take the longest."""
    forest_size: int = Field(200, ge=10, le=1_000)
    """The number of trees in each forest."""
    seed: Seed = 0
    """The same seed gives the same result."""
