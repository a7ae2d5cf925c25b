"""The `curtailment` engine: stochastic curtailment (Finkelman et al., 2011).

Items are asked in a fixed order. At each stage, meaning after each number of items,

    P(score >= cutoff) = logistic(intercept + slope * running_sum).

Under a stopping rule, this reduces to a look-up table of limits on the running sum.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.contract import NO_ITEM, Engine, Json, Model, Prediction, Training
from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints, Mask
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import MAX_ITEMS, Instrument, Name
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import require_row_count
from askless_engines.data.scoring import Scoring
from askless_engines.frozen import Frozen
from askless_engines.report import Report, Table

# Early and late stages often separate perfectly. They stop at this limit, with a steep curve.
_MAX_NEWTON_STEPS = 30
_RIDGE = np.array([1e-9, 0, 1e-9])

ItemIds = Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_ITEMS)]
Coefficient = Annotated[float, Field(ge=-1e15, le=1e15)]


class CurtailmentOptions(Frozen):
    order: Literal["instrument", "best_first"] | ItemIds = "instrument"
    """The instrument's order, the most informative items first, or these ids and then the rest."""


class StoredCurtailment(Frozen):
    """A curtailment model in its stored form."""

    order: ItemIds
    """Every item that can change the score."""
    coefficients: tuple[tuple[tuple[Coefficient, Coefficient], ...], ...]
    """For stage 0, 1, ... and each cutoff: the intercept, and the slope on the running sum."""
    lookup: tuple[Json, ...] = ()
    """A `LookupRow` per stage and cutoff. It is informational, so loading does not validate it."""


class LookupRow(NamedTuple):
    """The running sums that stop a session at one stage and cutoff. None if no sum does."""

    items_asked: int
    item: str
    cutoff: int
    negative_at_or_below: int | None
    positive_at_or_above: int | None


class CurtailmentEngine:
    """Implements `Engine` for stochastic curtailment."""

    description = "Asks in a fixed order and stops by a look-up table, which also works on paper."
    options: type[Frozen] = CurtailmentOptions
    predicts_outcomes = False
    survives_refitting = True

    def fit(self, training: Training, options: CurtailmentOptions, progress: Progress) -> Json:
        """Fit each stage to the full-form rows, and return `StoredCurtailment` JSON."""
        responses = training.responses.take(training.responses.full_form)
        if training.whole is None:
            require_row_count(
                len(responses), "complete rows of people who were given the full form"
            )
        order = _order_items(responses, options)
        stored = StoredCurtailment(
            order=[responses.instrument.item_ids[index] for index in order],
            coefficients=_fit_stages(responses, order, training.target.integer_cutoffs, progress),
        )
        return stored.model_dump(mode="json")

    def load(self, model: Json, instrument: Instrument, target: Target) -> Model:
        """Validate a stored model, and prepare it for prediction."""
        return CurtailmentModel(StoredCurtailment.model_validate(model), instrument, target)


ENGINE: Engine = CurtailmentEngine()


class CurtailmentModel:
    """Implements `Model` with the stored item order and coefficients."""

    def __init__(self, stored: StoredCurtailment, instrument: Instrument, target: Target) -> None:
        """Raise `ValueError` unless `stored` matches `instrument` and `target`."""
        self._scoring = Scoring.from_instrument(instrument)
        self._item_ids, self._cutoffs = stored.order, target.integer_cutoffs
        self._order = np.array([instrument.get_item_index(item_id) for item_id in stored.order])
        self._coefficients = np.array(stored.coefficients)
        scored_items = _find_scored_items(self._scoring)
        if sorted(self._order) != scored_items:
            raise ValueError(
                f"`order` must list each of the {len(scored_items)} scored items once, "
                f"got {len(stored.order)} ids that begin {list(stored.order[:5])}"
            )
        expected_shape = (len(self._order) + 1, len(target.cutoffs), 2)
        if self._coefficients.shape != expected_shape:
            raise ValueError(
                f"`coefficients` must have shape {expected_shape}, got {self._coefficients.shape}"
            )
        self._positions = np.arange(len(self._order), dtype=np.int16)
        self._next_items = np.append(self._order, NO_ITEM)
        # Entry 0 is for an item outside the prefix. Each item's options follow, in order.
        self._score_table = np.append(0, self._scoring.scores[self._order])
        self._score_offsets = 1 + self._scoring.scores.shape[1] * self._positions.astype(np.int32)

    def predict(self, answers: Answers) -> Prediction:
        """Return the first unasked item, and the probabilities given the answered prefix.

        An item that was answered out of order enters the running sum once the order reaches it.
        """
        ordered_answers = answers.take(self._order, axis=1)
        stages = _count_leading_true(ordered_answers >= 0)
        is_in_prefix = self._positions < stages.astype(np.int16)[:, None]
        scores = self._score_table.take((ordered_answers + self._score_offsets) * is_in_prefix)
        probabilities = self._compute_probabilities(stages, running_sums=scores.sum(axis=1))
        next_items = self._next_items[_count_leading_true(ordered_answers != UNASKED)]
        return Prediction(next_items, probabilities)

    def describe(self, rule: Rule) -> Report:
        """Return the look-up table under `rule`."""
        stages = range(1, len(self._order) + 1)
        rows = [row for stage in stages for row in self._build_lookup_rows(stage, rule)]
        limit = "a limit for every cutoff" if len(self._cutoffs) > 1 else "a limit"
        table = Table(
            title="Look-up table",
            note=f"Ask in this order and keep a running sum. Stop once it is at or past {limit}; "
            "a blank means that no sum stops there. Items that are always asked still follow.",
            columns=(
                "Items asked",
                "Item",
                "Cutoff",
                "Negative at or below",
                "Positive at or above",
            ),
            rows=tuple(rows),
        )
        return Report(result={"lookup": [row._asdict() for row in rows]}, tables={"lookup": table})

    def _compute_probabilities(self, stages: Ints, running_sums: Ints) -> Floats:
        """Return P(score >= cutoff), shape (row_count, cutoff_count), made non-increasing."""
        coefficients = self._coefficients[stages]
        logits = coefficients[..., 0] + coefficients[..., 1] * running_sums[:, None]
        return np.minimum.accumulate(_compute_logistic(logits), axis=1)

    def _build_lookup_rows(self, stage: int, rule: Rule) -> list[LookupRow]:
        """Classify every possible running sum, by the bounds on the total and then by `rule`."""
        asked_items = self._order[:stage]
        min_scores, max_scores = self._scoring.min_scores, self._scoring.max_scores
        sums = np.arange(min_scores[asked_items].sum(), max_scores[asked_items].sum() + 1)
        min_totals = sums + min_scores.sum() - min_scores[asked_items].sum()
        max_totals = sums + max_scores.sum() - max_scores[asked_items].sum()
        probabilities = self._compute_probabilities(np.full(len(sums), stage), sums)
        rows = []
        for cutoff, thresholds, probability in zip(
            self._cutoffs, rule.thresholds, probabilities.T, strict=True
        ):
            can_be_negative, can_be_positive = min_totals < cutoff, max_totals >= cutoff
            is_unlikely = probability < thresholds.negative_below
            is_likely = probability > thresholds.positive_above
            is_negative = ~can_be_positive | (can_be_negative & is_unlikely)
            is_positive = ~can_be_negative | (can_be_positive & is_likely)
            rows.append(
                LookupRow(
                    items_asked=stage,
                    item=self._item_ids[stage - 1],
                    cutoff=cutoff,
                    negative_at_or_below=max(sums[is_negative].tolist(), default=None),
                    positive_at_or_above=min(sums[is_positive].tolist(), default=None),
                )
            )
        return rows


def order_by_correlation(covariance: Floats, initial_items: Sequence[int] = ()) -> list[int]:
    """Order items greedily, maximizing the correlation of the running sum with a target.

    Args:
        covariance: Of the items and then the target, shape (item_count + 1, item_count + 1).
        initial_items: The indices of the items that must come first.
    """
    order = list(initial_items)
    item_covariance, target_covariance = covariance[:-1, :-1], covariance[-1, :-1]
    while len(order) < len(target_covariance):
        # For each candidate x: Var(sum + x) = Var(sum) + 2 Cov(sum, x) + Var(x).
        sum_covariance = item_covariance[order].sum(axis=0)
        variances = sum_covariance[order].sum() + 2 * sum_covariance + item_covariance.diagonal()
        covariances = target_covariance[order].sum() + target_covariance
        scaled_correlations = covariances / np.sqrt(np.maximum(variances, 1e-12))
        scaled_correlations[order] = -np.inf
        order.append(int(scaled_correlations.argmax()))
    return order


def _count_leading_true(mask: Mask) -> Ints:
    """Return the index of each row's first False, or the row's length if it has none."""
    indices: Ints = mask.argmin(axis=1)
    indices[(indices == 0) & mask[:, 0]] = mask.shape[1]
    return indices


def _find_scored_items(scoring: Scoring) -> list[int]:
    """Return the indices of the items that can change the sum score."""
    return list(map(int, np.flatnonzero(scoring.is_scored)))


def _order_items(responses: Responses, options: CurtailmentOptions) -> list[int]:
    """Return the indices of the scored items, in the order that `options` specifies."""
    scored_items = _find_scored_items(responses.scoring)
    if options.order == "instrument":
        return scored_items
    if options.order == "best_first":
        scores = responses.scoring.get_item_scores(responses.answers)[:, scored_items]
        covariance = np.cov(scores.T, scores.sum(axis=1))
        return [scored_items[column] for column in order_by_correlation(covariance)]
    listed_items = map(responses.instrument.get_item_index, options.order)
    unique_items = dict.fromkeys([*listed_items, *scored_items])
    return [index for index in unique_items if index in scored_items]


def _fit_stages(
    responses: Responses, order: list[int], cutoffs: tuple[int, ...], progress: Progress
) -> list[list[tuple[float, float]]]:
    """Return the (intercept, slope) of each stage from 0, for each cutoff."""
    totals = responses.scoring.compute_totals(responses.answers)
    cutoff_labels = [totals >= cutoff for cutoff in cutoffs]
    running_sums = np.zeros(len(responses), np.int64)
    stages = [[_fit_logistic(running_sums, labels) for labels in cutoff_labels]]
    for stage, item_index in enumerate(order):
        progress(stage / len(order))
        running_sums += responses.scoring.scores[item_index, responses.answers[:, item_index]]
        stages.append([_fit_logistic(running_sums, labels) for labels in cutoff_labels])
    return stages


def _fit_logistic(running_sums: Ints, labels: Mask) -> tuple[float, float]:
    """Return the unpenalized maximum likelihood (intercept, slope), by Newton's method.

    Rows are grouped by their sum, and the sum is standardized for numerical stability.
    """
    offsets = running_sums - running_sums.min()
    row_counts, positive_counts = np.bincount(offsets), np.bincount(offsets, labels)
    mean, std = running_sums.mean(), running_sums.std() or 1.0
    standardized_sums = (np.arange(len(row_counts)) + running_sums.min() - mean) / std
    powers = standardized_sums ** np.arange(3)[:, None]
    weighted_powers = powers * row_counts
    intercept = slope = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        fitted = _compute_logistic(intercept + slope * standardized_sums)
        # The information matrix is [[a, b], [b, c]], which is solved by Cramer's rule.
        a, b, c = (weighted_powers @ (fitted * (1 - fitted)) + _RIDGE).tolist()
        gradient = (powers[:2] @ (positive_counts - row_counts * fitted)).tolist()
        intercept_step = (c * gradient[0] - b * gradient[1]) / (a * c - b * b)
        slope_step = (a * gradient[1] - b * gradient[0]) / (a * c - b * b)
        intercept, slope = intercept + intercept_step, slope + slope_step
        if max(abs(intercept_step), abs(slope_step)) < 1e-8:
            break
    return float(intercept - slope / std * mean), float(slope / std)


def _compute_logistic(logits: Floats) -> Floats:
    """Compute 1 / (1 + exp(-logits)) without overflow, and without importing SciPy."""
    return np.exp(-np.logaddexp(0, -logits))
