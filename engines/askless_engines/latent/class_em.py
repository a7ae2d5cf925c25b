"""The EM algorithm for the latent class model on one set of answer patterns.

`parameters` is the element-wise square root of a probability table (see `patterns`), with shape
(start_count, class_count, column_count). Its square stays non-negative under any SQUAREM
extrapolation. The objective is the log-likelihood plus the log density of a Dirichlet prior:

    log L + sum over classes and columns of pseudocount * log(probability).
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from askless_engines.core.arrays import Floats, Ints
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.latent.model import LatentClasses
from askless_engines.latent.patterns import AnswerPatterns, FloatDtype
from askless_engines.latent.squarem import SquaremResult, run_squarem

# Keeps every logarithm finite when smoothing is 0, with a negligible effect on the fit.
_MIN_PSEUDOCOUNT = 1e-9
_ANNEALING_STEPS = 12


@dataclass(frozen=True, eq=False)
class LatentClassEM:
    """Initialization, EM updates and BIC for latent class models of `patterns`.

    Attributes:
        patterns: The encoded answers.
        smoothing: The prior's weight in rows per class. Its mean is the marginal distribution.
    """

    patterns: AnswerPatterns
    smoothing: float

    def sample_starts(self, class_count: int, start_count: int, rng: np.random.Generator) -> Floats:
        """Sample starts with equal class weights and randomly scaled marginal probabilities."""
        shape = (start_count, class_count, self.patterns.column_count)
        tables = rng.exponential(size=shape) * self._marginal_probabilities
        tables[..., 0] = 1
        return self._to_parameters(tables)

    def fit_single_class(self) -> Floats:
        """Return the closed-form estimate of the one-class model, as one start."""
        return self._to_parameters(self.patterns.observed_counts[None, None] + self._pseudocounts)

    def initialize_from_model(self, model: LatentClasses) -> Floats:
        """Convert a fitted model to one start."""
        table = np.column_stack([model.weights, *model.probabilities])
        return self.project_parameters(np.sqrt(table)[None])

    def split_class(self, parameters: Floats, class_index: int, rng: np.random.Generator) -> Floats:
        """Replace one class of a single start by two randomly perturbed halves."""
        tables = parameters**2
        new_class = tables[:, [class_index]] * rng.uniform(0.3, 0.7, tables.shape[2])
        tables[:, [class_index]] -= new_class
        return self._to_parameters(np.concatenate([tables, new_class], axis=1))

    def anneal_parameters(self, parameters: Floats, inverse_temperatures: Floats) -> Floats:
        """Run deterministic annealing EM (Ueda and Nakano, 1998) from a single start.

        On a long instrument every posterior is near 0 or 1, so EM cannot move rows between
        classes. The E step here uses P(class, answers) ** inverse_temperature, which is flatter.

        Returns:
            One start for each of `inverse_temperatures`.
        """
        annealed = parameters.repeat(len(inverse_temperatures), axis=0)
        for _ in range(_ANNEALING_STEPS):
            log_tables = 2 * inverse_temperatures[:, None, None] * np.log(annealed)
            expected_counts = self.patterns.run_e_step(log_tables, np.float32).expected_counts
            annealed = self._to_parameters(expected_counts + self._pseudocounts)
        return annealed

    def maximize_objective(
        self,
        initial_parameters: Floats,
        tolerance: float,
        dtype: FloatDtype = np.float32,
        progress: Progress = ignore_progress,
        objective_to_exceed: float = -np.inf,
    ) -> SquaremResult:
        """Run accelerated EM from every start, and return the best result."""
        run_em_step = partial(self.run_em_step, dtype=dtype)
        return run_squarem(
            run_em_step,
            self.project_parameters,
            initial_parameters,
            tolerance,
            progress,
            objective_to_exceed,
        )

    def run_em_step(self, parameters: Floats, dtype: FloatDtype) -> tuple[Floats, Floats]:
        """Return the objective at `parameters`, shape (start_count,), and their EM update."""
        log_tables = 2 * np.log(parameters)
        log_likelihoods, expected_counts = self.patterns.run_e_step(log_tables, dtype)
        objective_values = log_likelihoods + log_tables.sum(axis=1) @ self._pseudocounts
        return objective_values, self._to_parameters(expected_counts + self._pseudocounts)

    def project_parameters(self, parameters: Floats) -> Floats:
        """Return the roots of strictly positive, normalized probabilities."""
        return self._to_parameters(parameters**2 + 1e-18)

    def compute_log_likelihood(self, parameters: Floats, dtype: FloatDtype) -> float:
        """Compute the log-likelihood of a single start, without the prior."""
        return float(self.patterns.run_e_step(2 * np.log(parameters), dtype).log_likelihoods[0])

    def compute_bic(self, log_likelihood: float, class_count: int) -> float:
        """Compute BIC = free_parameter_count * log(row_count) - 2 * log_likelihood."""
        # The class weights sum to 1, which removes one free parameter.
        penalty = self.bic_penalty_per_class * class_count - self._log_row_count
        return penalty - 2 * log_likelihood

    def build_model(self, parameters: Floats) -> LatentClasses:
        """Convert a single start to a model, with classes in order of decreasing weight."""
        table = self._normalize_tables(parameters[0] ** 2)
        table = table[np.argsort(-table[:, 0], kind="stable")]
        weights, *item_probabilities = np.split(table, self.patterns.item_offsets, axis=1)
        return LatentClasses.from_arrays(weights[:, 0], item_probabilities)

    @cached_property
    def bic_penalty_per_class(self) -> float:
        """The BIC penalty of one more class. An unobserved option is not a free parameter."""
        is_observed = self.patterns.observed_counts > 0
        observed_option_counts = np.add.reduceat(is_observed, self.patterns.item_offsets)
        parameter_count = np.maximum(observed_option_counts - 1, 0).sum() + 1
        return float(parameter_count) * self._log_row_count

    @cached_property
    def _log_row_count(self) -> float:
        return float(np.log(self.patterns.row_count))

    def _to_parameters(self, tables: Floats) -> Floats:
        return np.sqrt(self._normalize_tables(tables))

    def _normalize_tables(self, tables: Floats) -> Floats:
        """Scale the weights to sum to 1 over classes, and each item to sum to 1 in each class."""
        boundaries = self._segment_boundaries
        sums = np.add.reduceat(tables, boundaries[:-1], axis=-1)
        sums[..., 0] = sums[..., 0].sum(axis=-1, keepdims=True)
        return np.asarray(tables / sums.repeat(boundaries[1:] - boundaries[:-1], axis=-1))

    @cached_property
    def _segment_boundaries(self) -> Ints:
        """The column boundaries of the weight and of each item, shape (item_count + 2,)."""
        return np.array([0, *self.patterns.item_offsets, self.patterns.column_count])

    @cached_property
    def _marginal_probabilities(self) -> Floats:
        """The one-class table, shape (column_count,). Adding 0.5 keeps every option possible."""
        return self._normalize_tables(self.patterns.observed_counts[None] + 0.5).ravel()

    @cached_property
    def _pseudocounts(self) -> Floats:
        return self.smoothing * self._marginal_probabilities + _MIN_PSEUDOCOUNT
