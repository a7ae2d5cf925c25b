"""The options and stored model of `lscat`, and its predictions and report."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from askless_engines.builtin.lscat.estimation import SumEstimator
from askless_engines.builtin.lscat.selection import (
    ExactLookahead,
    FirstOrderLookahead,
    Lookahead,
    OutcomeLookahead,
    UtilityFunction,
    compute_absolute_shift,
    compute_chi_square,
    compute_negative_entropy,
    find_class_range,
)
from askless_engines.builtin.lscat.sum_score import (
    SumScoreDistribution,
    SumScoreEncoder,
    compute_max_classes,
    count_full_range_frequencies,
)
from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.contract import EstimateMetric, Estimator, Prediction, select_best_items
from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints, map_row_blocks
from askless_engines.core.caching import LastRowCache
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.scoring import Scoring
from askless_engines.frozen import Frozen
from askless_engines.latent.model import (
    DEFAULT_SMOOTHING,
    DEFAULT_STARTS,
    MAX_CLASSES,
    MAX_STARTS,
    LatentClasses,
)
from askless_engines.report import Heatmap, Report, Table

# Above this many multiplications per row, items are ranked by a first-order approximation.
_MAX_EXACT_OPERATIONS = 1_000_000
# Items are ranked in blocks of rows whose arrays stay in the CPU cache.
_RANKING_BLOCK_CELLS = 2**14

SelectionRule = Literal["entropy", "shift"]


class LscatOptions(Frozen):
    selection: SelectionRule = "entropy"
    """Ask the item with the lowest expected entropy of the result (`entropy`), or with the largest
    expected change in its probability (`shift`, the original rule)."""
    classes: int | None = Field(None, ge=1, le=MAX_CLASSES)
    """The number of latent classes; by default BIC selects it."""
    starts: int = Field(DEFAULT_STARTS, ge=1, le=MAX_STARTS)
    """The number of random starts of each fit."""
    smoothing: float = Field(DEFAULT_SMOOTHING, ge=0, le=1000)
    """The weight of the Dirichlet prior, in respondents per class; 0 is maximum likelihood."""


class StoredClasses(Frozen):
    """An `lscat` model in its stored form."""

    classes: int = Field(ge=1)
    """For an outcome, the class count of one fit to the cases plus that of one to the non-cases."""
    log_likelihood: float
    bics: dict[int, float] = Field({}, max_length=MAX_CLASSES)
    """The BIC of each class count that was tried."""
    selection: SelectionRule
    population: LatentClasses
    case_classes: int = Field(0, ge=0)
    """For an outcome, the number of leading classes of `population` that are cases."""


class LscatModel:
    """Implements `Model` by selecting the unasked item with the highest expected utility."""

    def __init__(self, stored: StoredClasses, instrument: Instrument, target: Target) -> None:
        """Raise `ValueError` unless `stored` matches `instrument` and `target`."""
        scoring = Scoring.from_instrument(instrument)
        _check_stored_classes(stored, scoring, target)
        self._stored, self._instrument = stored, instrument
        self._population = stored.population.arrays
        self._get_posterior = LastRowCache(self._population.compute_posterior)
        self._scoring, self._target = scoring, target
        # An unscored item is selected only to predict an outcome.
        self._is_selectable = scoring.is_scored | (target.outcome is not None)
        cells_per_row = scoring.scores.size * max(len(target.cutoffs), 1)
        # BLAS copies the model's tables for each block, so a larger model needs more rows.
        self._block_size = stored.population.classes + _RANKING_BLOCK_CELLS // cells_per_row + 8

    def predict(self, answers: Answers) -> Prediction:
        """Return the best unasked item and the exact probabilities for each row."""
        posterior, batch_size = self._get_posterior(answers), self._lookahead.batch_size
        if len(answers) <= min(batch_size, self._block_size):
            return Prediction(*self._predict_batch(answers, posterior))
        # Similar rows share a block, in which more classes are then negligible.
        order = posterior.argmax(axis=1).argsort(kind="stable")
        outputs = map_row_blocks(self._predict_batch, batch_size, answers[order], posterior[order])
        return Prediction(*(output[order.argsort()] for output in outputs))

    def create_estimator(self, metric: EstimateMetric) -> Estimator:
        """Create the estimator of the sum score, the only metric of latent classes."""
        return SumEstimator(self._population, self._scoring, self._get_posterior)

    def describe(self, rule: Rule) -> Report:
        """Return the mean item scores of each class, or of cases and non-cases."""
        scores = self._scoring.scores[:, None, :]
        item_means = (self._population.probabilities * scores).sum(axis=2)
        if self._stored.case_classes:
            return _describe_outcome_groups(self._stored, self._instrument, item_means)
        return _describe_classes(self._stored, self._instrument, item_means)

    @cached_property
    def _lookahead(self) -> Lookahead:
        """Built on first use, because a target that only estimates has none."""
        return _build_lookahead(self._stored, self._scoring, self._target)

    @cached_property
    def _compute_utility(self) -> UtilityFunction:
        return _select_utility_function(self._stored.selection, self._lookahead)

    def _predict_batch(self, answers: Answers, posterior: Floats) -> tuple[Ints, Floats]:
        coefficients = self._lookahead.compute_coefficients(answers, posterior)
        utilities, positive = map_row_blocks(
            self._rank_items, self._block_size, coefficients, posterior
        )
        next_items = select_best_items(utilities, (answers == UNASKED) & self._is_selectable)
        return next_items, np.minimum(np.maximum(positive, 0.0), 1.0)

    def _rank_items(self, coefficients: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        """Return the utility of each item, and the probability of each cutoff."""
        classes = find_class_range(posterior)
        predictive = self._lookahead.compute_predictive(coefficients, classes)
        answer_probabilities = posterior[:, classes] @ self._population.flat_probabilities[classes]
        shape = len(posterior), -1, len(self._is_selectable)
        utilities = self._compute_utility(predictive, answer_probabilities.reshape(shape))
        return utilities, predictive.positive


def _check_stored_classes(stored: StoredClasses, scoring: Scoring, target: Target) -> None:
    population = stored.population
    scoring.check_option_counts(population.option_counts)
    has_case_classes = 0 < stored.case_classes < population.classes
    if has_case_classes != (target.outcome is not None):
        expected = "0 for cutoffs" if target.outcome is None else f"1 to {population.classes - 1}"
        raise ValueError(f"`case_classes` must be {expected}, got {stored.case_classes}")
    if target.cutoffs and population.classes > (max_classes := compute_max_classes(scoring)):
        raise InputError(
            "model_too_large",
            f"The memory limit allows {max_classes} classes for this instrument, and the model has "
            f"{population.classes}. Use `lscat` without `classes`, which stays within the limit.",
        )


def _build_lookahead(stored: StoredClasses, scoring: Scoring, target: Target) -> Lookahead:
    """Return an exact lookahead, unless it would exceed `_MAX_EXACT_OPERATIONS`."""
    probabilities = stored.population.arrays.probabilities
    if target.outcome is not None:
        return OutcomeLookahead(probabilities, stored.case_classes)
    cutoffs = target.integer_cutoffs
    frequency_count = count_full_range_frequencies(scoring, cutoffs)
    term_count = stored.population.classes * frequency_count
    if 2 * term_count * len(cutoffs) * scoring.scores.size <= _MAX_EXACT_OPERATIONS:
        return ExactLookahead(probabilities, SumScoreEncoder(scoring, cutoffs), frequency_count)
    return FirstOrderLookahead(probabilities, SumScoreDistribution(probabilities, scoring, cutoffs))


def _select_utility_function(rule: SelectionRule, lookahead: Lookahead) -> UtilityFunction:
    if rule == "shift":
        return compute_absolute_shift
    if isinstance(lookahead, FirstOrderLookahead):
        return compute_chi_square
    return compute_negative_entropy


def _describe_classes(stored: StoredClasses, instrument: Instrument, item_means: Floats) -> Report:
    """Report the classes by increasing mean score. `item_means` is (item_count, class_count)."""
    mean_totals = item_means.sum(axis=0)
    order = np.argsort(mean_totals)
    names = tuple(f"Class {number}" for number in range(1, len(order) + 1))
    weights = stored.population.arrays.weights[order].tolist()
    table = Table(
        title="Latent classes",
        note="The model sees respondents as a mix of these groups, each with its own answers.",
        columns=("Class", "Share of respondents", "Mean score"),
        rows=tuple(zip(names, weights, mean_totals[order].round(1).tolist(), strict=True)),
        percent=("Share of respondents",),
    )
    return Report(
        summary=(f"The model has {stored.classes} latent classes.",),
        tables={"classes": table},
        figures={"class_profiles": _build_profile_heatmap(instrument, names, item_means[:, order])},
    )


def _describe_outcome_groups(
    stored: StoredClasses, instrument: Instrument, item_means: Floats
) -> Report:
    """Average `item_means` over the classes of non-cases, and over the classes of cases."""
    weights = stored.population.arrays.weights + 1e-300  # A group's weights may all be 0.
    groups = slice(stored.case_classes, None), slice(stored.case_classes)
    group_means = np.column_stack(
        [np.average(item_means[:, group], axis=1, weights=weights[group]) for group in groups]
    )
    heatmap = _build_profile_heatmap(instrument, ("Others", "Cases"), group_means)
    return Report(figures={"class_profiles": heatmap})


def _build_profile_heatmap(
    instrument: Instrument, group_names: tuple[str, ...], item_means: Floats
) -> Heatmap:
    return Heatmap(
        title="Class profiles",
        note="The mean score that each group gives each item.",
        rows=instrument.item_ids,
        columns=group_names,
        values=item_means.round(2).tolist(),
        value_label="Mean item score",
    )
