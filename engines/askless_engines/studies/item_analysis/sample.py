"""The respondents, items and groups of an item analysis."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from askless_engines.core.arrays import UNASKED, Answers, Floats, Ints
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Item, Option
from askless_engines.data.responses import Responses, format_column_value, get_missing_mask
from askless_engines.stats.splits import sample_row_per_respondent
from askless_engines.studies.item_analysis.options import ItemAnalysisOptions
from askless_engines.studies.requirements import require_respondents

MIN_RESPONDENTS = 100
MIN_GROUP_SIZE = 30
_MAX_GROUPS = 10
# With fewer items, the model is barely identified and residuals are dependent by construction.
_MIN_ITEMS = 4


@dataclass(frozen=True, eq=False)
class ItemSample:
    """One row per respondent, and the score's items whose answers vary."""

    responses: Responses
    """Recoded so that each option is one observed score, in ascending order."""
    category_scores: list[Floats]
    constant_items: list[str]
    group_names: list[str]
    """Largest group first."""
    group_indices: Ints
    """Each row's index in `group_names`, or -1."""
    small_groups: list[str]

    @property
    def item_ids(self) -> tuple[str, ...]:
        return self.responses.instrument.item_ids


def build_sample(responses: Responses, options: ItemAnalysisOptions) -> ItemSample:
    """Select and recode the sample, or raise `InputError` if it is too small."""
    instrument = responses.instrument
    # The items behind a closed gate all hold their lowest option, and would seem dependent.
    answers = responses.scoring.gates.blank_disabled_items(responses.answers)
    responses = replace(responses, answers=answers)
    score_item_ids = set(instrument.get_score(options.score).items or ())
    indices = [index for index, item in enumerate(instrument.items) if item.id in score_item_ids]
    is_usable = np.asarray((responses.answers[:, indices] >= 0).any(axis=1))
    if responses.adaptive is not None:
        is_usable &= ~responses.adaptive
    responses = responses.take(is_usable)
    responses = responses.take(
        sample_row_per_respondent(responses.respondent_indices, options.seed)
    )
    require_respondents(len(responses), MIN_RESPONDENTS, "with answers")

    items, columns, category_scores, constant_items = [], [], [], []
    for index in indices:
        item = instrument.items[index]
        scores, categories = _rank_answers(item, responses.answers[:, index])
        if len(scores) < 2:
            constant_items.append(item.id)
            continue
        ranks = [Option(value=rank, label=str(rank)) for rank in range(len(scores))]
        items.append(Item(id=item.id, text=item.text, options=ranks))
        columns.append(categories)
        category_scores.append(scores)
    if len(items) < _MIN_ITEMS:
        raise InputError(
            "too_few_items",
            f"An item analysis needs at least {_MIN_ITEMS} scored items whose answers vary, "
            f"got {len(items)}.",
        )
    recoded = instrument.model_copy(update={"items": tuple(items), "scores": ()})
    return ItemSample(
        Responses(recoded, np.column_stack(columns)),
        category_scores,
        constant_items,
        *_assign_groups(responses, options.group),
    )


def _rank_answers(item: Item, answers: Answers) -> tuple[Floats, Answers]:
    """Return the distinct observed scores, and the rank of each answer's score among them."""
    is_answered = answers >= 0
    answer_scores = np.array(item.scores, dtype=float)[answers[is_answered]]
    ranks = np.full_like(answers, UNASKED)
    scores, ranks[is_answered] = np.unique(answer_scores, return_inverse=True)
    return scores, ranks


def _assign_groups(responses: Responses, name: str | None) -> tuple[list[str], Ints, list[str]]:
    """Return the groups that are large enough, each row's index in them, and the other groups."""
    group_indices = np.full(len(responses), -1)
    if name is None:
        return [], group_indices, []
    column = responses.get_column(name)
    rows = np.flatnonzero(~get_missing_mask(column))
    labels = list(map(format_column_value, column[rows]))
    sizes = Counter(labels)
    names = [label for label, size in sizes.most_common() if size >= MIN_GROUP_SIZE]
    if len(sizes) > _MAX_GROUPS or len(names) < 2:
        raise InputError(
            "invalid_group",
            f"`group` must have at most {_MAX_GROUPS} values, two of them with {MIN_GROUP_SIZE} "
            f"respondents or more. Column {name!r} has {len(sizes):,} values, {len(names)} of "
            "them with that many. Divide a measurement such as age into bands first.",
        )
    group_indices[rows] = [names.index(label) if label in names else -1 for label in labels]
    return names, group_indices, sorted(sizes.keys() - names)
