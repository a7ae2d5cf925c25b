"""Item selection on one training set: cluster, rank, truncate, and rank the union again."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.progress import Progress, scale_progress, split_progress
from askless_engines.data.scoring import Scoring
from askless_engines.stats.metrics import compute_auc, find_decision_cut
from askless_engines.studies.short_form.clustering import Clustering, cluster_items
from askless_engines.studies.short_form.mrmr import Ranking, rank_items
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.short_form.sample import ShortFormSample


@dataclass(frozen=True, eq=False)
class Form:
    """Items whose scores are summed, keyed so that cases get high totals.

    Every `scores` argument has shape (rows, all items of the instrument).

    Attributes:
        scoring: That of the full instrument.
        items: Item indices in the instrument.
        is_reversed: For each of `items`, whether it is keyed opposite to the instrument.
    """

    scoring: Scoring
    items: Ints
    is_reversed: Mask

    @classmethod
    def from_item_keying(cls, scoring: Scoring, items: Ints, scores: Floats, is_case: Mask) -> Self:
        """Reverse each item on which cases score lower, because it would cancel the others.

        A gated item is never reversed. Disabled, it would have to add its highest score, which no
        instrument can express.
        """
        is_ungated = scoring.gates.gate_indices[items] < 0
        return cls(scoring, items, is_lower_in_cases(scores[:, items], is_case) & is_ungated)

    @classmethod
    def from_total_keying(
        cls, scoring: Scoring, items: Ints, scores: Floats, is_case: Mask
    ) -> Self:
        """Keep the instrument's keying, and reverse all items if cases have lower totals."""
        is_reversed = is_lower_in_cases(scores[:, items].sum(axis=1), is_case)
        return cls(scoring, items, np.full(len(items), is_reversed))

    def __len__(self) -> int:
        return len(self.items)

    def truncate_items(self, length: int) -> Self:
        """Return the form of the first `length` items."""
        return type(self)(self.scoring, self.items[:length], self.is_reversed[:length])

    def compute_totals(self, scores: Floats) -> Floats:
        """Compute each row's total on this form."""
        return np.asarray(self._get_keyed_scores(scores).sum(axis=1))

    def compute_auc_by_length(self, scores: Floats, is_case: Mask) -> Floats:
        """Compute the AUC of the total of the first item, of the first two items, and so on."""
        cumulative_totals = self._get_keyed_scores(scores).cumsum(axis=1)
        return np.array([compute_auc(is_case, totals) for totals in cumulative_totals.T])

    def find_cutoff(self, scores: Floats, is_case: Mask, min_sensitivity: float | None) -> int:
        """Find the lowest total that screens positive. It exceeds the minimum possible total."""
        threshold = find_decision_cut(is_case, self.compute_totals(scores), min_sensitivity)
        return max(math.ceil(threshold), int(self.scoring.min_scores[self.items].sum()) + 1)

    def _get_keyed_scores(self, scores: Floats) -> Floats:
        item_scores = scores[:, self.items]
        range_sums = (self.scoring.min_scores + self.scoring.max_scores)[self.items]
        return np.where(self.is_reversed, range_sums - item_scores, item_scores)


@dataclass(frozen=True, eq=False)
class RankedItems:
    """A set of items in mRMR order. Each prefix of `form` is a candidate short form."""

    form: Form
    ranking: Ranking
    training_aucs: Floats  # of each prefix, up to `max_items`

    @property
    def best_prefix(self) -> Ints:
        """The items of the prefix with the highest AUC."""
        return self.form.items[: self.training_aucs.argmax() + 1]


@dataclass(frozen=True, eq=False)
class FormSelection:
    """The selected form, and the intermediate results that led to it.

    Attributes:
        item_sets: One per cluster and, if there are several, one for their best prefixes' union.
        source: The entry of `item_sets` of which `form` is a prefix.
    """

    clustering: Clustering
    item_sets: list[RankedItems]
    source: RankedItems
    form: Form


def select_form(
    sample: ShortFormSample,
    options: ShortFormOptions,
    train_rows: Ints,
    rng: np.random.Generator,
    progress: Progress,
) -> FormSelection:
    """Select the shortest form whose AUC on `train_rows` is within `tolerance` of the best."""
    all_scores = sample.impute_scores(train_rows)
    clustering = cluster_items(
        all_scores[np.ix_(train_rows, sample.candidate_items)],
        options.resamples,
        rng,
        options.clusters,
        scale_progress(progress, 0, 0.4),
    )
    compared_rows = sample.select_compared(train_rows)
    scores, is_case = all_scores[compared_rows], sample.is_case[compared_rows]

    def rank_item_set(items: Ints, stage: Progress) -> RankedItems:
        ranking = rank_items(scores[:, items], is_case, options.resamples, rng, stage)
        form = Form.from_item_keying(
            sample.responses.scoring, items[ranking.order], scores, is_case
        )
        aucs = form.compute_auc_by_length(scores, is_case)
        return RankedItems(form, ranking, aucs[: options.max_items])

    clusters = clustering.clusters
    has_union = len(clusters) > 1
    stage_count = len(clusters) + 1 if has_union else 1
    stages = split_progress(scale_progress(progress, 0.4, 1), stage_count)
    item_sets = [
        rank_item_set(sample.candidate_items[cluster], stages[index])
        for index, cluster in enumerate(clusters)
    ]
    if has_union:
        union = np.sort(np.concatenate([item_set.best_prefix for item_set in item_sets]))
        item_sets.append(rank_item_set(union, stages[-1]))
    source, length = _find_best_prefix(item_sets, options.tolerance)
    return FormSelection(clustering, item_sets, source, source.form.truncate_items(length))


def is_lower_in_cases(scores: Floats, is_case: Mask) -> Mask:
    """Return, for each column of `scores`, whether its mean is lower among cases."""
    return np.asarray(scores[is_case].mean(axis=0) < scores[~is_case].mean(axis=0))


def _find_best_prefix(item_sets: list[RankedItems], tolerance: float) -> tuple[RankedItems, int]:
    """Return the item set and length of the shortest prefix within `tolerance` of the best AUC.

    The higher AUC breaks a tie. As in the paper, a single cluster can be preferred to the union.
    """
    min_auc = max(item_set.training_aucs.max() for item_set in item_sets) - tolerance
    prefixes = [
        (item_set, int(index) + 1)
        for item_set in item_sets
        for index in np.flatnonzero(item_set.training_aucs >= min_auc)
    ]

    def get_sort_key(prefix: tuple[RankedItems, int]) -> tuple[int, float]:
        item_set, length = prefix
        return length, -item_set.training_aucs[length - 1]

    return min(prefixes, key=get_sort_key)
