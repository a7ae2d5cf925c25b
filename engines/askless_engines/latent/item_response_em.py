"""Fit an item response model by marginal maximum likelihood (Bock and Aitkin, 1981).

`parameters` has shape (item_count, max_option_count). Each row is an item's slope, followed by its
padded intercepts. A `batch` is the same array with the leading axis of length 1 that SQUAREM uses.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.latent.item_response import (
    MAX_INTERCEPT,
    MAX_SLOPE,
    NODE_WEIGHTS,
    NODES,
    ItemFlag,
    ItemResponseModel,
    pad_intercepts,
    rank_options,
)
from askless_engines.latent.patterns import AnswerPatterns, EStepResult
from askless_engines.latent.squarem import run_squarem

# Shared by an item's unobserved options, so that their intercepts stay finite and distinct.
_UNOBSERVED_PSEUDOCOUNT = 0.05
_MAX_PARAMETER_CHANGE = 3.0
# If each EM step gains at most this fraction of the last, the remaining gain is negligible.
_MAX_GAIN_RATIO = 0.01
_DIVERGED_SLOPE = 0.95 * MAX_SLOPE

ModelT = TypeVar("ModelT", bound=ItemResponseModel)


class ItemResponseEM(ABC, Generic[ModelT]):
    """EM with the quadrature nodes as latent classes. A subclass differentiates its model."""

    model_class: type[ModelT]

    def __init__(self, responses: Responses, source: Instrument | None = None) -> None:
        """Prepare to fit `responses`. Blank answers do not enter the likelihood.

        Options are ranked by their scores in `source`, by default the responses' instrument.
        """
        self.responses = responses
        option_counts = responses.scoring.option_counts
        self.patterns = AnswerPatterns.from_answers(responses.answers, option_counts)
        self.option_ranks = [rank_options(item) for item in (source or responses.instrument).items]

    @abstractmethod
    def initialize_intercepts(self, rank_counts: Floats) -> Floats:
        """Return intercepts for slopes of 1, given counts of shape (item_count, rank_count)."""

    @abstractmethod
    def compute_derivatives(
        self, parameters: Floats, log_probabilities: Floats, counts: Floats
    ) -> tuple[Floats, Floats]:
        """Differentiate the concave function Q = sum of counts * log P(rank | node) for each item.

        `log_probabilities` and `counts` have shape (item_count, node_count, rank_count).

        Returns:
            The gradient, shape (item_count, rank_count), and the information matrix (the negative
            Hessian), shape (item_count, rank_count, rank_count).
        """

    @abstractmethod
    def compute_intercept_gradients(self, parameters: Floats, probabilities: Floats) -> Floats:
        """Differentiate log P(rank | node) by each intercept, on a new last axis."""

    def constrain_intercepts(self, intercepts: Floats) -> Floats:
        """Return the nearest intercepts that the model allows."""
        return intercepts

    def compute_step_ratios(self, parameters: Floats, step: Floats) -> Floats:
        """Divide a Newton step by its limits. A ratio above 1 scales down the item's step."""
        return np.abs(step) / _MAX_PARAMETER_CHANGE

    def fit_model(self, start_from: ModelT | None, progress: Progress) -> ModelT:
        """Fit the model, oriented so that theta increases with the sum score."""
        initial = start_from.stack_parameters() if start_from else self._initialize_parameters()
        batch, is_converged = self.project_parameters(initial[None]), False
        tolerance = 1e-3 + 1e-8 * self.patterns.cell_count
        if start_from and self.patterns.is_large:
            batch, is_converged = self._run_plain_steps(batch, tolerance)
        if not is_converged:
            _, batch = run_squarem(
                self.run_em_step, self.project_parameters, batch, tolerance, progress
            )
        parameters = batch[0]
        # The likelihood does not identify the sign of theta.
        if parameters[[item.scored for item in self.responses.instrument.items], 0].sum() < 0:
            parameters[:, 0] *= -1
        return self._build_model(parameters)

    def run_em_step(self, batch: Floats) -> tuple[Floats, Floats]:
        """Return the penalized log-likelihood of `batch`, shape (1,), and its EM update."""
        parameters = batch[0]
        log_probabilities = self.compute_log_probabilities(parameters)
        log_likelihoods, (count_table,) = self._run_e_step(log_probabilities)
        objective_values = log_likelihoods + (self.node_pseudocounts * log_probabilities).sum()

        counts = self._index_by_rank(count_table).transpose(1, 0, 2) + self.node_pseudocounts
        derivatives = self.compute_derivatives(parameters, log_probabilities, counts)
        updated = parameters + self._compute_newton_step(parameters, *derivatives)
        standardized = _standardize_theta(updated, node_counts=count_table[:, 0])
        return objective_values, self.project_parameters(standardized[None])

    def project_parameters(self, batch: Floats) -> Floats:
        """Clip the parameters to their limits, and apply the model's constraints."""
        slopes = np.where(self._is_constant, 0, batch[0, :, 0].clip(-MAX_SLOPE, MAX_SLOPE))
        constrained = self.constrain_intercepts(batch[0, :, 1:].clip(-MAX_INTERCEPT, MAX_INTERCEPT))
        intercepts = np.where(self._is_option[:, 1:], constrained, self._intercept_padding)
        return np.column_stack([slopes, intercepts])[None]

    def compute_log_probabilities(self, parameters: Floats) -> Floats:
        """Compute log P(rank | node), shape (item_count, node_count, rank_count)."""
        slopes, intercepts = parameters[:, 0], parameters[:, 1:]
        return self.model_class.compute_log_probabilities(slopes, intercepts, NODES)

    @cached_property
    def is_free(self) -> Mask:
        """Which parameters are estimated: all but padding and the slopes of constant items."""
        return np.column_stack([~self._is_constant, self._is_option[:, 1:]])

    @cached_property
    def node_pseudocounts(self) -> Floats:
        """The pseudocounts spread over theta, shape (item_count, node_count, rank_count)."""
        return np.asarray(self._pseudocounts[:, None, :] * NODE_WEIGHTS[:, None])

    def _run_plain_steps(self, batch: Floats, tolerance: float) -> tuple[Floats, bool]:
        """Run three EM steps, and return the result and whether it has converged.

        With many items theta is nearly known, so a warm start converges in one step. SQUAREM takes
        at least nine.
        """
        values = np.empty(3)
        for index in range(len(values)):
            (values[index],), batch = self.run_em_step(batch)
        first_gain, second_gain = np.abs(np.diff(values))
        return batch, bool(second_gain <= min(tolerance, _MAX_GAIN_RATIO * first_gain))

    def _initialize_parameters(self) -> Floats:
        intercepts = self.initialize_intercepts(self._observed_counts + self._pseudocounts)
        return np.column_stack([np.ones(len(intercepts)), intercepts])

    def _compute_newton_step(
        self, parameters: Floats, gradient: Floats, information: Floats
    ) -> Floats:
        """Compute the M step: one damped Newton step for every item, shaped like `parameters`."""
        # Fix a slope whose bound is active, so that the item's intercepts can converge.
        is_free = self.is_free.copy()
        is_free[:, 0] &= parameters[:, 0] * np.sign(gradient[:, 0]) < MAX_SLOPE
        information *= is_free[:, :, None] & is_free[:, None, :]
        information += 1e-8 * np.eye(is_free.shape[1])
        solution = np.linalg.solve(information, (gradient * is_free)[..., None])
        step = np.asarray(solution[..., 0], dtype=np.float64)
        max_ratios = self.compute_step_ratios(parameters, step).max(axis=1, keepdims=True)
        return np.asarray(step / np.maximum(max_ratios, 1))

    def _build_model(self, parameters: Floats) -> ModelT:
        """Convert `parameters` to a model, flagging constant and diverged items."""
        items = []
        for index, ranks in enumerate(self.option_ranks):
            slope, intercepts = parameters[index, 0], parameters[index, 1 : len(ranks)].tolist()
            flag: ItemFlag | None = None
            if self._is_constant[index]:
                flag = "constant"
            elif abs(slope) > _DIVERGED_SLOPE:
                flag = "runaway"
            items.append(
                {"slope": slope, "intercepts": intercepts, "ranks": ranks.tolist(), "flag": flag}
            )
        log_likelihoods, _ = self._run_e_step(self.compute_log_probabilities(parameters))
        return self.model_class(items=items, log_likelihood=float(log_likelihoods[0]))

    def _run_e_step(self, log_probabilities: Floats) -> EStepResult:
        """Run the E step on log P(rank | node), shape (item_count, node_count, rank_count)."""
        log_table = np.empty((len(NODES), self.patterns.column_count))
        log_table[:, 0] = np.log(NODE_WEIGHTS)
        option_columns = self._rank_columns[self._is_option]
        log_table[:, option_columns] = log_probabilities.transpose(1, 0, 2)[:, self._is_option]
        return self.patterns.run_e_step(log_table[None], self.patterns.convergence_dtype)

    def _index_by_rank(self, table: Floats) -> Floats:
        """Rearrange (..., column_count) as (..., item_count, rank_count), padded with zeros."""
        return table[..., self._rank_columns] * self._is_option

    @cached_property
    def _rank_columns(self) -> Ints:
        """The table column of each item and rank, shape (item_count, rank_count). 0 is padding."""
        rank_count = max(map(len, self.option_ranks))
        columns = np.zeros((len(self.option_ranks), rank_count), dtype=np.int64)
        for index, ranks in enumerate(self.option_ranks):
            columns[index, ranks] = self.patterns.item_offsets[index] + np.arange(len(ranks))
        return columns

    @cached_property
    def _is_option(self) -> Mask:
        """False for padding, shape (item_count, rank_count)."""
        return self._rank_columns > 0

    @cached_property
    def _intercept_padding(self) -> Floats:
        return pad_intercepts([[0] * (len(ranks) - 1) for ranks in self.option_ranks])

    @cached_property
    def _observed_counts(self) -> Floats:
        return self._index_by_rank(self.patterns.observed_counts)

    @cached_property
    def _is_constant(self) -> Mask:
        """Whether each item has fewer than two observed options, shape (item_count,)."""
        return np.asarray((self._observed_counts > 0).sum(axis=1) < 2)

    @cached_property
    def _pseudocounts(self) -> Floats:
        is_unobserved = self._is_option & (self._observed_counts == 0)
        unobserved_counts = is_unobserved.sum(axis=1, keepdims=True).clip(min=1)
        return np.asarray(_UNOBSERVED_PSEUDOCOUNT * is_unobserved / unobserved_counts)


def _standardize_theta(parameters: Floats, node_counts: Floats) -> Floats:
    """Transform the parameters so that theta has mean 0 and variance 1 under `node_counts`.

    This is the reduction step of parameter-expanded EM (Liu, Rubin and Wu, 1998). Plain EM needs
    many iterations to change the location and scale of theta.
    """
    mean = np.average(NODES, weights=node_counts)
    std = np.sqrt(np.average((NODES - mean) ** 2, weights=node_counts))
    slopes = parameters[:, :1]
    return np.column_stack([slopes * std, parameters[:, 1:] + slopes * mean])
