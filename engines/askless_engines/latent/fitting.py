"""Fit the unrestricted latent class model by multi-start EM, and select its size by BIC."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askless_engines.core.arrays import Floats
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.latent.class_em import LatentClassEM
from askless_engines.latent.model import (
    DEFAULT_SMOOTHING,
    DEFAULT_STARTS,
    MAX_CLASSES,
    LatentClasses,
)
from askless_engines.latent.patterns import AnswerPatterns
from askless_engines.latent.squarem import SquaremResult

# On data over twice this size (rows * options), starts are compared on a random subsample.
_SUBSAMPLE_CELLS = 2**23
_MIN_SUBSAMPLE_ROWS = 4_000
# Limits on the multiplications in one EM step of the search: for random starts at each class
# count, for split starts, and for random starts at the selected class count.
_MAX_SEARCH_OPERATIONS = 2**24
_MAX_SPLIT_OPERATIONS = 2**26
_MAX_FINAL_OPERATIONS = 2**27
_MAX_BATCH_CELLS = 2**21
_MAX_SPLIT_STARTS = 3
# Only the selected class count gets all the random starts. A split usually wins at the others.
_SEARCH_START_FRACTION = 0.25
# Annealing weights a row as if it had this many items. Short instruments need no annealing.
_EFFECTIVE_ITEM_COUNTS = np.array([13, 21, 34, 68])
_MAX_INVERSE_TEMPERATURE = 0.8
_MAX_ANNEALING_ROUNDS = 3
# Added to the tolerance on large data. A parameter that fits only noise gains 0.5 on average.
_TOLERANCE_PER_PARAMETER = 0.002


@dataclass(frozen=True)
class LatentClassFit:
    """A fitted model, with its log-likelihood (without the prior) and BIC."""

    model: LatentClasses
    log_likelihood: float
    bic: float


@dataclass(frozen=True)
class ClassSearchResult:
    """The fit at the selected class count, and the BIC of each class count that was tried."""

    best: LatentClassFit
    bics: dict[int, float]


def fit_latent_classes(
    answers: ArrayLike,
    option_counts: ArrayLike,
    classes: int,
    starts: int = DEFAULT_STARTS,
    smoothing: float = DEFAULT_SMOOTHING,
    seed: int = 0,
    start_from: LatentClasses | None = None,
    progress: Progress = ignore_progress,
    *,
    anneal: bool = True,
) -> LatentClassFit:
    """Fit a latent class model with a given number of classes.

    Args:
        answers: Option indices of any integer dtype, shape (row_count, item_count). Negative
            values are blanks, which do not enter the likelihood.
        option_counts: The number of options of each item, shape (item_count,).
        classes: The number of latent classes.
        starts: The number of random starts. The one with the highest objective is returned.
        smoothing: The weight, in rows per class, of a Dirichlet prior centered on the marginal
            distribution of each item. 0 gives maximum likelihood.
        seed: The same seed gives the same fit.
        start_from: A model to use as the only start. `classes` and `starts` are then ignored.
        progress: Receives the fraction completed.
        anneal: Whether to anneal the best random start, which helps it to leave local maxima.

    Raises:
        InputError: If an argument is out of range, or no row has an answer.
    """
    fitter = _MultiStartFitter.from_answers(answers, option_counts, smoothing, seed)
    if start_from is not None:
        return fitter.refine_fit(fitter.full_em.initialize_from_model(start_from), progress)
    class_count = _validate_count("classes", classes, minimum=1)
    start_count = _validate_count("starts", starts, minimum=1)
    return fitter.fit_classes(class_count, start_count, progress, anneal=anneal)


def search_classes(
    answers: ArrayLike,
    option_counts: ArrayLike,
    starts: int = DEFAULT_STARTS,
    smoothing: float = DEFAULT_SMOOTHING,
    seed: int = 0,
    max_classes: int = MAX_CLASSES,
    progress: Progress = ignore_progress,
) -> ClassSearchResult:
    """Select the number of classes by BIC, up to `max_classes`, and fit that model.

    Classes are added until two consecutive counts fail to improve on the lowest BIC. Only the
    selected count is fitted to full convergence. See `fit_latent_classes` for the arguments.
    """
    start_count = _validate_count("starts", starts, minimum=0)
    max_class_count = _validate_count("max_classes", max_classes, minimum=1)
    fitter = _MultiStartFitter.from_answers(answers, option_counts, smoothing, seed)
    parameters, bics = fitter.search_class_counts(
        start_count, max_class_count, scale_progress(progress, 0, 0.7)
    )
    class_count = parameters.shape[1]
    final_start_count = fitter.limit_start_count(start_count, class_count, _MAX_FINAL_OPERATIONS)
    fit = fitter.fit_classes(
        class_count, final_start_count, scale_progress(progress, 0.7, 1), extra_starts=[parameters]
    )
    progress(1)
    return ClassSearchResult(fit, bics | {class_count: fit.bic})


def select_class_count(
    answers: ArrayLike,
    option_counts: ArrayLike,
    starts: int,
    smoothing: float,
    seed: int,
    progress: Progress = ignore_progress,
) -> int:
    """Return the class count that `search_classes` selects, without its final fit."""
    start_count = _validate_count("starts", starts, minimum=0)
    fitter = _MultiStartFitter.from_answers(answers, option_counts, smoothing, seed)
    parameters, _ = fitter.search_class_counts(start_count, MAX_CLASSES, progress)
    return int(parameters.shape[1])


def _validate_count(name: str, value: int, minimum: int) -> int:
    """Return `value` as a Python int, because arithmetic on a NumPy integer can overflow."""
    if value < minimum:
        raise InputError("invalid_options", f"`{name}` must be at least {minimum}, got {value}.")
    return operator.index(value)


@dataclass(frozen=True, eq=False)
class _MultiStartFitter:
    """Compares starts on `subsample_em`, and refines the best one on `full_em`.

    The two are the same object unless the data is very large.
    """

    full_em: LatentClassEM
    subsample_em: LatentClassEM
    rng: np.random.Generator

    @classmethod
    def from_answers(
        cls, answers: ArrayLike, option_counts: ArrayLike, smoothing: float, seed: int
    ) -> Self:
        """Encode the answers and, if they are very large, a random subsample of their rows."""
        answers, rng = np.asarray(answers), np.random.default_rng(seed)
        patterns = AnswerPatterns.from_answers(answers, option_counts)
        full_em = LatentClassEM(patterns, smoothing)
        row_count = max(_SUBSAMPLE_CELLS // int(patterns.option_counts.sum()), _MIN_SUBSAMPLE_ROWS)
        if patterns.cell_count <= 2 * _SUBSAMPLE_CELLS or patterns.row_count <= 2 * row_count:
            return cls(full_em, full_em, rng)
        rows = rng.choice(np.flatnonzero((answers >= 0).any(axis=1)), row_count, replace=False)
        subsample = AnswerPatterns.from_answers(answers[rows], option_counts)
        # Always smoothed, so that options absent from the subsample keep a positive probability.
        return cls(full_em, LatentClassEM(subsample, DEFAULT_SMOOTHING), rng)

    @property
    def is_subsampled(self) -> bool:
        return self.subsample_em is not self.full_em

    def search_class_counts(
        self, start_count: int, max_class_count: int, progress: Progress
    ) -> tuple[Floats, dict[int, float]]:
        """Return the parameters with the lowest BIC, and the BIC of each class count tried."""
        best_parameters = parameters = self.full_em.fit_single_class()
        bics = {1: self._compute_bic(parameters)}
        for class_count in range(2, max_class_count + 1):
            parameters = self._add_class(parameters, start_count)
            bics[class_count] = self._compute_bic(parameters)
            best_class_count = best_parameters.shape[1]
            if bics[class_count] < bics[best_class_count]:
                best_parameters = parameters
            elif class_count - best_class_count >= 2:
                break
            progress(class_count / (class_count + 6))  # The last count is not known in advance.
        return best_parameters, bics

    def fit_classes(
        self,
        class_count: int,
        start_count: int,
        progress: Progress,
        extra_starts: Sequence[Floats] = (),
        *,
        anneal: bool = True,
    ) -> LatentClassFit:
        """Select the best of the extra and random starts, anneal it, and refine it."""
        tolerance = 0.02 + 1e-7 * self.subsample_em.patterns.cell_count
        batches = chain(extra_starts, self._generate_start_batches(class_count, start_count))
        search_progress = scale_progress(progress, 0, 0.6)
        best = self._select_best_start(batches, tolerance, scale_progress(search_progress, 0, 0.7))
        if anneal:
            best = self._anneal_start(best, tolerance, search_progress)
        return self.refine_fit(best.parameters, scale_progress(progress, 0.6, 1))

    def refine_fit(self, parameters: Floats, progress: Progress) -> LatentClassFit:
        """Run EM to convergence on all rows from a single start."""
        em = self.full_em
        tolerance = 1e-4 + 1e-8 * em.patterns.cell_count
        if self.is_subsampled:
            tolerance += _TOLERANCE_PER_PARAMETER * parameters.size
        result = em.maximize_objective(
            parameters, tolerance, em.patterns.convergence_dtype, progress
        )
        model = em.build_model(result.parameters)
        log_likelihood = em.compute_log_likelihood(result.parameters, np.float64)
        return LatentClassFit(model, log_likelihood, em.compute_bic(log_likelihood, model.classes))

    def limit_start_count(self, start_count: int, class_count: int, max_operations: int) -> int:
        """Reduce `start_count`, possibly to 0, so that an EM step fits in `max_operations`."""
        operations_per_start = self.subsample_em.patterns.cell_count * class_count
        return min(start_count, max_operations // operations_per_start)

    def _compute_bic(self, parameters: Floats) -> float:
        em = self.full_em
        log_likelihood = em.compute_log_likelihood(parameters, em.patterns.convergence_dtype)
        return em.compute_bic(log_likelihood, class_count=parameters.shape[1])

    def _add_class(self, parameters: Floats, start_count: int) -> Floats:
        """Fit one more class than `parameters` has, precisely enough to compare BIC."""
        class_count = parameters.shape[1] + 1
        random_count = self.limit_start_count(
            ceil(_SEARCH_START_FRACTION * start_count), class_count, _MAX_SEARCH_OPERATIONS
        )
        split_starts = self._sample_split_starts(parameters)
        random_batches = self._generate_start_batches(class_count, random_count)
        # One batch takes fewer EM calls, and each kind of start prunes the other.
        batches = chain(
            [np.concatenate([split_starts, *islice(random_batches, 1)])], random_batches
        )
        tolerance = 0.02 + self.full_em.bic_penalty_per_class / 2_000
        if self.full_em.patterns.is_large:
            tolerance += _TOLERANCE_PER_PARAMETER * parameters.size
        best_parameters = self._select_best_start(batches, tolerance).parameters
        if self.is_subsampled:
            _, best_parameters = self.full_em.run_em_step(best_parameters, np.float32)
        return best_parameters

    def _sample_split_starts(self, parameters: Floats) -> Floats:
        """Return starts that each split one class, sampled in proportion to its weight."""
        weights = parameters[0, :, 0] ** 2
        split_count = self.limit_start_count(
            min(_MAX_SPLIT_STARTS, len(weights)), len(weights) + 1, _MAX_SPLIT_OPERATIONS
        )
        class_indices = self.rng.choice(
            len(weights), max(split_count, 1), replace=False, p=weights / weights.sum()
        )
        return np.concatenate(
            [self.subsample_em.split_class(parameters, index, self.rng) for index in class_indices]
        )

    def _generate_start_batches(self, class_count: int, start_count: int) -> Iterator[Floats]:
        """Yield random starts in batches that bound the memory."""
        cells_per_start = class_count * self.subsample_em.patterns.column_count
        max_batch_size = min(max(_MAX_BATCH_CELLS // cells_per_start, 1), DEFAULT_STARTS)
        for offset in range(0, start_count, max_batch_size):
            batch_size = min(max_batch_size, start_count - offset)
            yield self.subsample_em.sample_starts(class_count, batch_size, self.rng)

    def _select_best_start(
        self, batches: Iterable[Floats], tolerance: float, progress: Progress = ignore_progress
    ) -> SquaremResult:
        """Run EM on each batch of starts, and return the result with the highest objective."""
        results: list[SquaremResult] = []
        for index, batch in enumerate(batches):
            # The batch count is not known, so each batch takes 30% of the remaining progress.
            batch_progress = scale_progress(progress, 1 - 0.7**index, 1 - 0.7 ** (index + 1))
            best_value = max((result.objective_value for result in results), default=-np.inf)
            results.append(
                self.subsample_em.maximize_objective(
                    batch, tolerance, progress=batch_progress, objective_to_exceed=best_value
                )
            )
        return max(results, key=lambda result: result.objective_value)

    def _anneal_start(
        self, best: SquaremResult, tolerance: float, progress: Progress
    ) -> SquaremResult:
        """Anneal and refit while that gains at least `tolerance`, reporting progress from 0.7."""
        em = self.subsample_em
        inverse_temperatures = _EFFECTIVE_ITEM_COUNTS / len(em.patterns.option_counts)
        inverse_temperatures = inverse_temperatures[inverse_temperatures < _MAX_INVERSE_TEMPERATURE]
        if not len(inverse_temperatures):
            return best
        for round_index in range(_MAX_ANNEALING_ROUNDS):
            progress(0.7 + 0.3 * round_index / _MAX_ANNEALING_ROUNDS)
            annealed = em.anneal_parameters(best.parameters, inverse_temperatures)
            candidate = em.maximize_objective(annealed, tolerance)
            if candidate.objective_value < best.objective_value + tolerance:
                break
            best = candidate
        return best
