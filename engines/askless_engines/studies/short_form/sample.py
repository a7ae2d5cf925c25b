"""The respondents and candidate items of a `short_form` study, validated."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.errors import InputError
from askless_engines.data.responses import (
    DEFAULT_POSITIVE,
    Responses,
    format_column_value,
    get_missing_mask,
)
from askless_engines.stats.splits import sample_row_per_respondent
from askless_engines.studies.options import OutcomeValue
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.requirements import (
    check_cell_count,
    check_relative_cost,
    require_both_classes,
    require_items,
    require_variation,
)
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.supervised.features import find_categories

_MAX_GROUPS = 10
_MIN_SCORED_ITEMS = 2
# Costs are in units of reading one answer.
_MAX_COST = 200_000_000_000
_ITEM_PAIR_COST = 400


@dataclass(frozen=True, eq=False)
class ShortFormSample:
    """One row for each respondent whose outcome is known.

    Attributes:
        is_compared: The cases and their controls. Other rows inform only the clustering and the
            pairwise AUCs.
        groups: The rows of each outcome value. Empty if there are over `_MAX_GROUPS` values.
        candidate_items: The indices of the items to select from.
        rival_items: The indices of `options.rival_items`.
        rival_scores: The values of `options.rival_column`, with NaN where missing.
    """

    responses: Responses
    is_case: Mask
    is_compared: Mask
    groups: dict[str, Mask]
    candidate_items: Ints
    rival_items: Ints | None
    rival_scores: Floats | None

    @classmethod
    def from_responses(cls, responses: Responses, options: ShortFormOptions) -> Self:
        """Build the sample, or raise `InputError` if `options` cannot be applied to it."""
        require_items(responses)
        candidate_items = _get_scored_indices(responses, options.items, "items")
        _check_cost(responses, len(candidate_items), options)
        responses, is_case = _sample_labeled_rows(responses, options)
        is_compared = np.ones(len(is_case), dtype=bool)
        if options.negative is not None:
            is_compared = is_case | _find_controls(responses, options.outcome, options.negative)
        require_both_classes(responses.respondent_indices[is_compared], is_case[is_compared])
        require_variation(responses.scoring.get_item_scores(responses.answers)[:, candidate_items])

        rival_items, rival_scores = None, None
        if options.rival_items:
            rival_items = _get_scored_indices(responses, options.rival_items, "rival_items")
        if options.rival_column:
            rival_scores = _get_rival_scores(responses, options.rival_column, is_case, is_compared)
        return cls(
            responses=responses,
            is_case=is_case,
            is_compared=is_compared,
            groups=_group_by_outcome(responses, options.outcome),
            candidate_items=candidate_items,
            rival_items=rival_items,
            rival_scores=rival_scores,
        )

    def __len__(self) -> int:
        return len(self.responses)

    @property
    def strata(self) -> Ints:
        """A stratum for each row: by role (other, control or case), then by outcome value.

        Each role's strata are consecutive, so every fold gets both cases and controls.
        """
        roles = self.is_case.astype(np.int64) + self.is_compared
        group_indices = np.zeros(len(self), dtype=np.int64)
        for index, in_group in enumerate(self.groups.values()):
            group_indices[in_group] += index
        return roles * _MAX_GROUPS + group_indices

    @property
    def blank_share(self) -> float:
        """The share of the candidate items' answers that are missing, and so are imputed."""
        answers = self.responses.scoring.gates.fill_answers(self.responses.answers)
        return float((answers[:, self.candidate_items] < 0).mean())

    def select_compared(self, rows: Ints) -> Ints:
        """Return those of `rows` that are cases or controls."""
        return rows[self.is_compared[rows]]

    def impute_scores(self, train_rows: Ints) -> Floats:
        """Return all rows' item scores, with each item's lower median in `train_rows` imputed.

        A mean would differ from every real score, so that missingness itself could predict the
        outcome and inflate the form's AUC.
        """
        scoring = self.responses.scoring
        scores = scoring.get_item_scores(self.responses.answers)
        sorted_scores = np.sort(scores[train_rows], axis=0)  # NaN sorts last
        answer_counts = (~np.isnan(sorted_scores)).sum(axis=0)
        median_rows = np.maximum(answer_counts - 1, 0) // 2
        medians = sorted_scores[median_rows, np.arange(len(answer_counts))]
        fill_values = np.where(answer_counts > 0, medians, scoring.min_scores)
        return np.where(np.isnan(scores), fill_values, scores)


def _get_scored_indices(
    responses: Responses, item_ids: tuple[str, ...] | None, parameter: str
) -> Ints:
    """Return the sorted indices of `item_ids`, or of all scored items if it is None."""
    instrument = responses.instrument
    scored_ids = [item.id for item in instrument.items if item.scored]
    if len(scored_ids) < _MIN_SCORED_ITEMS:
        raise InputError(
            "too_few_items",
            f"A short form needs an instrument with at least {_MIN_SCORED_ITEMS} scored items, "
            f"and {instrument.id!r} has {len(scored_ids)}.",
        )
    indices = np.unique([instrument.get_item_index(item_id) for item_id in item_ids or scored_ids])
    if unscored_ids := sorted(set(item_ids or ()) - set(scored_ids)):
        raise InputError(
            "unscored_item",
            f"`{parameter}` must name only scored items. Remove {', '.join(unscored_ids)}.",
        )
    return indices


def _check_cost(responses: Responses, item_count: int, options: ShortFormOptions) -> None:
    check_cell_count(*responses.answers.shape)
    resample_count = (options.folds + 1) * options.resamples
    cost = resample_count * item_count * (len(responses) + _ITEM_PAIR_COST * item_count)
    check_relative_cost(
        cost / _MAX_COST,
        f"Reduce `resamples` ({options.resamples}), `folds` ({options.folds}) or the number of "
        f"`items` ({item_count}), or use a subset of the dataset.",
    )


def _sample_labeled_rows(responses: Responses, options: ShortFormOptions) -> tuple[Responses, Mask]:
    """Return one row per respondent with a known outcome, and which of those rows are cases."""
    positive = options.positive
    # With `negative` set, a third outcome value no longer makes the default ambiguous.
    if positive is None and options.negative is not None:
        positive = DEFAULT_POSITIVE
    labeled = LabeledSample.from_responses(responses, options.outcome, positive)
    rows = sample_row_per_respondent(labeled.responses.respondent_indices, options.seed)
    return labeled.responses.take(rows), labeled.outcome[rows]


def _find_controls(responses: Responses, outcome: str, negative: OutcomeValue) -> Mask:
    try:
        return responses.extract_outcome(outcome, negative)[1]
    except InputError:
        raise InputError(
            "outcome_has_one_class",
            f"No row has {negative!r} in column {outcome!r}. "
            "Set `negative` to the value that marks a control.",
        ) from None


def _group_by_outcome(responses: Responses, outcome: str) -> dict[str, Mask]:
    """Return the rows of each outcome value, keyed by the value as its first row spells it."""
    column = responses.get_column(outcome)
    values = find_categories(column) or np.unique(column).tolist()
    if len(values) > _MAX_GROUPS:
        return {}
    groups = {}
    for value in values:
        _, in_group = responses.extract_outcome(outcome, value)
        groups[format_column_value(column[in_group.argmax()])] = in_group
    return groups


def _get_rival_scores(responses: Responses, name: str, is_case: Mask, is_compared: Mask) -> Floats:
    column = responses.get_column(name)
    if column.dtype == object:
        raise InputError(
            "rival_not_numeric", f"`rival_column` must be numeric, but {name!r} holds text."
        )
    has_score = is_compared & ~get_missing_mask(column)
    require_both_classes(
        responses.respondent_indices[has_score], is_case[has_score], f" with a score in {name!r}"
    )
    return column
