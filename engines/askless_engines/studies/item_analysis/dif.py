"""Differential item functioning (DIF), by ordinal logistic regression (Zumbo, 1999).

Each item is regressed on theta, then also on group (uniform DIF), then also on their interaction
(non-uniform DIF). The overall test compares the first model with the last.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc
from scipy.stats import false_discovery_control

from askless_engines.core.arrays import UNASKED, Floats, Ints, Mask
from askless_engines.core.progress import Progress, split_progress
from askless_engines.latent.item_response import NODES, ItemResponseModel
from askless_engines.stats.ordinal_regression import fit_intercepts, fit_ordinal
from askless_engines.studies.item_analysis.results import ItemDif
from askless_engines.studies.item_analysis.sample import MIN_GROUP_SIZE, ItemSample

FALSE_DISCOVERY_RATE = 0.05
MIN_MEANINGFUL_EFFECT = 0.02
_MAX_PASSES = 3


class _DifTest(NamedTuple):
    uniform_chi_square: float
    nonuniform_chi_square: float
    contrast_count: int
    effect_size: float
    score_differences: dict[str, float]

    @property
    def chi_square(self) -> float:
        return self.uniform_chi_square + self.nonuniform_chi_square

    @property
    def p_value(self) -> float:
        return float(chdtrc(2 * self.contrast_count, self.chi_square))


def analyze_dif(model: ItemResponseModel, sample: ItemSample, progress: Progress) -> list[ItemDif]:
    """Test every item, and repeat with theta estimated from the items that were not flagged.

    Without that purification, one biased item shifts theta and makes the others appear biased.
    """
    is_anchor = np.ones(len(model.items), dtype=bool)
    for pass_progress in split_progress(progress, _MAX_PASSES):
        results = _test_items(model, sample, is_anchor, pass_progress)
        previous, is_anchor = is_anchor, _select_anchors(results, sample.item_ids)
        if (is_anchor == previous).all():
            break
    return results


def _select_anchors(results: list[ItemDif], item_ids: tuple[str, ...]) -> Mask:
    """Exclude the flagged items, largest effect first, but keep at least half of all items."""
    flagged = sorted((each for each in results if each.flagged), key=lambda each: -each.effect_size)
    excluded_ids = {each.item for each in flagged[: len(item_ids) // 2]}
    return np.array([item_id not in excluded_ids for item_id in item_ids])


def _test_items(
    model: ItemResponseModel, sample: ItemSample, is_anchor: Mask, progress: Progress
) -> list[ItemDif]:
    answers = sample.responses.answers
    anchor_answers = np.where(is_anchor, answers, np.int8(UNASKED))
    posterior = model.quadrature_classes.compute_posterior(anchor_answers)
    anchor_theta, tests = posterior @ NODES, {}
    for index, item_id in enumerate(sample.item_ids):
        theta = anchor_theta
        if not is_anchor[index]:
            # The tested item always counts toward theta. Otherwise a true difference between the
            # groups' means would appear as DIF.
            likelihoods = model.quadrature_classes.probabilities[index].T[answers[:, index]]
            joint = posterior * likelihoods + np.finfo(float).tiny
            theta = joint @ NODES / joint.sum(axis=1)
        if test := _test_item(sample, index, theta):
            tests[item_id] = test
        progress((index + 1) / len(is_anchor))
    adjusted = false_discovery_control([test.p_value for test in tests.values()]).tolist()
    return list(map(_build_result, tests, tests.values(), adjusted))


def _test_item(sample: ItemSample, index: int, theta: Floats) -> _DifTest | None:
    """Fit the nested models, or return None if the item cannot be compared between two groups."""
    answers, groups = sample.responses.answers[:, index], sample.group_indices
    is_usable = (answers >= 0) & (groups >= 0)
    compared = np.flatnonzero(np.bincount(groups[is_usable]) >= MIN_GROUP_SIZE)
    is_usable &= np.isin(groups, compared)
    observed, categories = np.unique(answers[is_usable], return_inverse=True)
    if len(compared) < 2 or len(observed) < 2:
        return None
    theta = theta[is_usable]
    predictors = _build_predictors(theta, groups[is_usable], compared)
    null = fit_intercepts(categories)
    matched = fit_ordinal(predictors[:, :1], categories, null)
    uniform = fit_ordinal(predictors[:, : len(compared)], categories, matched)
    full = fit_ordinal(predictors, categories, uniform)

    scores, mean_scores = sample.category_scores[index][observed], {}
    for group in compared:
        as_group = _build_predictors(theta, np.full(len(theta), group), compared)
        mean_scores[sample.group_names[group]] = full.compute_expected_values(
            as_group, scores
        ).mean()
    reference_score = next(iter(mean_scores.values()))
    return _DifTest(
        uniform_chi_square=2 * (uniform.log_likelihood - matched.log_likelihood),
        nonuniform_chi_square=2 * (full.log_likelihood - uniform.log_likelihood),
        contrast_count=len(compared) - 1,
        effect_size=(full.log_likelihood - matched.log_likelihood) / -null.log_likelihood,
        score_differences={name: score - reference_score for name, score in mean_scores.items()},
    )


def _build_predictors(theta: Floats, groups: Ints, compared: Ints) -> Floats:
    """Return theta, an indicator for each group but the first, and their products."""
    indicators = groups[:, None] == compared[1:]
    return np.column_stack([theta, indicators, indicators * theta[:, None]])


def _build_result(item_id: str, test: _DifTest, adjusted_p_value: float) -> ItemDif:
    is_flagged = adjusted_p_value < FALSE_DISCOVERY_RATE
    return ItemDif(
        item=item_id,
        chi_square=test.chi_square,
        degrees_of_freedom=2 * test.contrast_count,
        p_value=test.p_value,
        adjusted_p_value=adjusted_p_value,
        uniform_p_value=chdtrc(test.contrast_count, test.uniform_chi_square),
        nonuniform_p_value=chdtrc(test.contrast_count, test.nonuniform_chi_square),
        effect_size=test.effect_size,
        score_differences=test.score_differences,
        flagged=is_flagged,
        meaningful=is_flagged and test.effect_size >= MIN_MEANINGFUL_EFFECT,
    )
