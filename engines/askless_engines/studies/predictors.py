"""Selection and validation of the items and columns that a study predicts from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from askless_engines.core.errors import InputError
from askless_engines.data.responses import Column, Responses, get_missing_mask
from askless_engines.stats.metrics import compute_auc
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.report import format_exclusions
from askless_engines.studies.requirements import check_cell_count, require_variation
from askless_engines.supervised.features import FeatureEncoder, find_categories

_MAX_CATEGORIES = 50
# An AUC or rank correlation this high from a single column usually indicates target leakage.
_LEAKAGE_THRESHOLD = 0.99


class PredictorSet(NamedTuple):
    names: tuple[str, ...]
    feature_count: int  # after one-hot encoding of the text columns
    exclusions: dict[str, str]  # by column, the reason that it is not a predictor


def select_predictors(
    responses: Responses,
    samples: Sequence[LabeledSample],
    predictors: tuple[str, ...] | None = None,
    covariates: tuple[str, ...] = (),
) -> PredictorSet:
    """Return `predictors`, or the dataset's default predictors, followed by `covariates`.

    Raises:
        InputError: A named predictor is unusable, or the set is empty, constant or too large.
    """
    explicit_names = (*(predictors or ()), *covariates)
    outcome_names = [sample.name for sample in samples]
    for name in explicit_names:
        _validate_predictor(name, responses, outcome_names)

    default_names: tuple[str, ...] = ()
    exclusions: dict[str, str] = {}
    if predictors is None:
        reserved_names = {*explicit_names, *outcome_names}
        columns = [name for name in responses.columns if name not in reserved_names]
        default_names, exclusions = _select_default_predictors(responses, columns, samples)
    names = tuple(dict.fromkeys((*default_names, *explicit_names)))
    if not names:
        excluded = f" Not used: {format_exclusions(exclusions)}." if exclusions else ""
        raise InputError(
            "no_predictors",
            "The study has no predictors. Keep further columns in the upload, and name them "
            f"in `predictors`.{excluded}",
        )

    feature_count = _count_features(responses, names)
    for sample in samples:
        check_cell_count(len(sample.responses), feature_count)
        require_variation(
            FeatureEncoder.fit(sample.responses, names, ()).transform_raw(sample.responses)
        )
    return PredictorSet(names, feature_count, exclusions)


def has_target_leakage(name: str, sample: LabeledSample) -> bool:
    """Return whether column `name` alone predicts the outcome almost perfectly, in any direction.

    The measure is the AUC or, for a continuous outcome, the correlation of dense ranks.
    """
    column = sample.responses.get_column(name)
    is_known = ~get_missing_mask(column)
    ranks, outcome = _compute_dense_ranks(column[is_known]), sample.outcome[is_known]
    if not ranks.any() or (outcome == outcome[0]).all():
        return False
    if sample.is_continuous:
        correlation = np.corrcoef(ranks, _compute_dense_ranks(outcome))[0, 1]
        return bool(abs(correlation) >= _LEAKAGE_THRESHOLD)
    auc = compute_auc(outcome, ranks.astype(np.float64))
    return auc is not None and 0.5 + abs(auc - 0.5) >= _LEAKAGE_THRESHOLD


def _validate_predictor(name: str, responses: Responses, outcome_names: list[str]) -> None:
    if name in outcome_names:
        raise InputError(
            "outcome_as_predictor", f"Column {name!r} is an outcome, so it cannot be a predictor."
        )
    if name in responses.instrument.item_ids:
        return
    category_count = len(find_categories(responses.get_column(name)) or ())
    if category_count > _MAX_CATEGORIES:
        raise InputError(
            "too_many_categories",
            f"Column {name!r} holds text with {category_count} distinct values, and the limit is "
            f"{_MAX_CATEGORIES}. If it should be numeric, list its non-numeric values in the "
            "mapping's `missing`.",
        )


def _select_default_predictors(
    responses: Responses, columns: list[str], samples: Sequence[LabeledSample]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the default predictors, and the reason for each of `columns` that is excluded."""
    if responses.instrument.items:
        # Columns kept beside items are usually other outcomes, which would leak the target.
        return responses.instrument.item_ids, dict.fromkeys(columns, "is not an item")
    exclusions = {
        name: reason
        for name in columns
        if (reason := _find_exclusion_reason(name, responses, samples))
    }
    return tuple(name for name in columns if name not in exclusions), exclusions


def _find_exclusion_reason(
    name: str, responses: Responses, samples: Sequence[LabeledSample]
) -> str | None:
    """Return why a plain table's column is not a default predictor, or None if it is one.

    An identifier leaks the target whenever the file is sorted by outcome.
    """
    column = responses.get_column(name)
    values = column[~get_missing_mask(column)]
    if not len(values):
        return "is blank"
    categories = find_categories(column)
    if categories and len(categories) > min(_MAX_CATEGORIES, max(len(values) / 2, 2)):
        return "looks like an identifier or free text"
    if not categories and _is_row_number(values):
        return "looks like a row number"
    for sample in samples:
        if has_target_leakage(name, sample):
            return f"all but repeats {sample.name}"
    return None


def _is_row_number(values: Column) -> bool:
    """Return whether `values` are integers that strictly increase or are consecutive if sorted."""
    if len(values) <= 2 or (values % 1).any():
        return False
    return bool((np.diff(values) > 0).all() or (np.diff(np.sort(values)) == 1).all())


def _compute_dense_ranks(values: Column) -> Column:
    return np.unique(values, return_inverse=True)[1]


def _count_features(responses: Responses, names: tuple[str, ...]) -> int:
    """Count one feature per category of a text column, and one for any other predictor."""
    feature_count = 0
    for name in names:
        categories = find_categories(responses.columns[name]) if name in responses.columns else None
        feature_count += len(categories) if categories else 1
    return feature_count
