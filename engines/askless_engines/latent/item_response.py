"""What item response models with one standard normal trait, theta, have in common.

An item has ordered categories, a slope, and an intercept for each boundary between categories.
A model defines the event whose log odds are slope * theta + intercept.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from askless_engines.core.arrays import Answers, Floats, Ints
from askless_engines.data.instrument import MAX_ITEMS, MAX_OPTIONS, Item
from askless_engines.frozen import Frozen
from askless_engines.latent.model import LatentClassArrays, LatentClasses, sample_from_classes
from askless_engines.stats.mixtures import compute_normal_weights

# The quadrature grid for theta, with normalized standard normal weights.
NODES = np.linspace(-6, 6, 61)
NODE_WEIGHTS = compute_normal_weights(NODES)
# A steeper curve rises between two adjacent nodes, so the likelihood cannot identify its slope.
MAX_SLOPE = 10.0
MAX_INTERCEPT = 100.0

ItemFlag = Literal["constant", "runaway"]
ModelName = Literal["graded", "partial_credit"]


class ResponseItem(Frozen):
    """The parameters of one item, in slope-intercept form."""

    slope: float = Field(ge=-MAX_SLOPE, le=MAX_SLOPE)
    intercepts: tuple[Annotated[float, Field(ge=-2 * MAX_INTERCEPT, le=2 * MAX_INTERCEPT)], ...]
    """One fewer than the categories."""
    ranks: tuple[int, ...] = Field(min_length=2, max_length=MAX_OPTIONS)
    """The zero-based category of each option. Options of one category are equally likely."""
    flag: ItemFlag | None = None
    """`constant`: the answers had no variance. `runaway`: the slope diverged to its limit."""

    @property
    def a(self) -> float:
        """The discrimination parameter."""
        return self.slope

    @property
    def b(self) -> tuple[float, ...]:
        """The theta at which each boundary has even odds. Empty if the slope is 0."""
        if self.slope == 0:
            return ()
        return tuple(-intercept / self.slope for intercept in self.intercepts)

    @model_validator(mode="after")
    def _check_ranks(self) -> Self:
        max_rank = len(self.intercepts)
        if not max_rank or set(self.ranks) != set(range(max_rank + 1)):
            raise ValueError(
                f"ranks must hold each of 0 to {max(max_rank, 1)}, got {list(self.ranks)}"
            )
        return self


class ItemResponseModel(Frozen):
    """The items of an instrument. A subclass defines their category probabilities."""

    items: tuple[ResponseItem, ...] = Field(min_length=1, max_length=MAX_ITEMS)
    log_likelihood: float | None
    """None if the parameters were given and not fitted."""

    @staticmethod
    @abstractmethod
    def compute_log_probabilities(slopes: Floats, intercepts: Floats, theta: Floats) -> Floats:
        """Compute log P(rank | theta), shape (item_count, theta_count, max_rank_count).

        Args:
            slopes: Array of shape (item_count,).
            intercepts: From `pad_intercepts`, shape (item_count, max_rank_count - 1).
            theta: Array of shape (theta_count,).
        """

    @staticmethod
    @abstractmethod
    def compute_logit_derivatives(probabilities: Floats) -> Floats:
        """Differentiate log P(rank | theta) by slope * theta, given P(rank | theta)."""

    def compute_rank_probabilities(self, theta: ArrayLike) -> Floats:
        """Compute P(rank | theta), shape (item_count, theta_count, max_rank_count)."""
        parameters = self.stack_parameters()
        slopes, intercepts = parameters[:, 0], parameters[:, 1:]
        return np.exp(self.compute_log_probabilities(slopes, intercepts, np.atleast_1d(theta)))

    def compute_probabilities(self, theta: ArrayLike) -> Floats:
        """Compute P(option | theta), shape (item_count, theta_count, max_option_count).

        Options are in the instrument's order, and are padded with zeros.
        """
        by_rank = self.compute_rank_probabilities(theta)
        by_option = np.zeros((*by_rank.shape[:2], max(len(item.ranks) for item in self.items)))
        for index, item in enumerate(self.items):
            shared = by_rank[index, :, : len(item.intercepts) + 1] / np.bincount(item.ranks)
            by_option[index, :, : len(item.ranks)] = shared[:, item.ranks]
        return by_option

    def compute_information(self, theta: ArrayLike) -> Floats:
        """Compute each item's Fisher information about theta, shape (item_count, theta_count)."""
        probabilities = self.compute_rank_probabilities(theta)
        variances = (probabilities * self.compute_logit_derivatives(probabilities) ** 2).sum(axis=2)
        return np.asarray(self.stack_parameters()[:, :1] ** 2 * variances)

    def stack_parameters(self) -> Floats:
        """Return each item's slope and padded intercepts, shape (item_count, max_rank_count)."""
        intercepts = pad_intercepts([item.intercepts for item in self.items])
        return np.column_stack([[item.slope for item in self.items], intercepts])

    def eap(self, answers: Answers) -> Floats:
        """Compute the expected a posteriori (EAP) estimate of theta, shape (row_count,)."""
        return self.quadrature_classes.compute_posterior(answers) @ NODES

    def sample_answers(self, theta: Floats, rng: np.random.Generator) -> Answers:
        """Sample one row of synthetic answers for each value of `theta`."""
        unique_theta, theta_indices = np.unique(theta, return_inverse=True)
        return sample_from_classes(self.compute_probabilities(unique_theta), theta_indices, rng)

    def as_latent_classes(self) -> LatentClasses:
        """Return the equivalent latent class model, with one class per quadrature node."""
        item_probabilities = [
            table[:, : len(item.ranks)]
            for table, item in zip(self.quadrature_classes.probabilities, self.items, strict=True)
        ]
        return LatentClasses.from_arrays(NODE_WEIGHTS, item_probabilities)

    @cached_property
    def quadrature_classes(self) -> LatentClassArrays:
        """The model as arrays, with one class per quadrature node."""
        return LatentClassArrays(NODE_WEIGHTS, self.compute_probabilities(NODES))


def rank_options(item: Item) -> Ints:
    """Rank the options by score, and equal scores by value: unscored items are ordinal too."""
    values, scores = np.array(item.values), np.array(item.scores)
    is_descending = (values - values.mean()) @ scores < 0 if np.ptp(scores) else item.reverse
    return np.argsort(np.lexsort((-values if is_descending else values, scores)))


def pad_intercepts(item_intercepts: Sequence[Sequence[float]]) -> Floats:
    """Stack the items' intercepts into shape (item_count, max_rank_count - 1).

    The padding is strictly decreasing, and so negative that its ranks have negligible probability.
    """
    padding = -5 * MAX_INTERCEPT - np.arange(max(map(len, item_intercepts)))
    padded = np.tile(padding, (len(item_intercepts), 1))
    for index, intercepts in enumerate(item_intercepts):
        padded[index, : len(intercepts)] = intercepts
    return padded


def sum_upper_tails(values: Floats) -> Floats:
    """Sum the last axis over ranks k and above, for k = 1, ..., rank_count - 1."""
    return values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
