"""Encode predictors as a feature matrix, with imputation and scaling from the training rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.data.responses import Column, Responses, get_missing_mask

# The categories of each kept column, or None for a numeric column.
ColumnCategories = dict[str, list[str] | None]


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    """Encodes items as their scores, numeric columns as they are, and text columns as one-hot.

    Attributes:
        item_indices: The items among the predictors. Their features come first.
        column_categories: The kept columns among the predictors.
        feature_predictors: The name of the predictor that each feature encodes.
        imputed_values: The training mean of each feature, shape (feature_count,).
        offsets: Subtracted from each feature; 0 if it is not standardized.
        scales: The divisor of each feature; 1 if it is not standardized.
    """

    item_indices: Ints
    column_categories: ColumnCategories
    feature_predictors: tuple[str, ...]
    imputed_values: Floats
    offsets: Floats
    scales: Floats

    @classmethod
    def fit(
        cls, responses: Responses, predictors: tuple[str, ...], standardize: tuple[str, ...] | None
    ) -> Self:
        """Learn the categories, means and standard deviations from the training rows.

        Args:
            responses: The training rows.
            predictors: Item ids and names of kept columns.
            standardize: The predictors to standardize. None means all that are not binary.
        """
        index_by_id = {name: index for index, name in enumerate(responses.instrument.item_ids)}
        feature_predictors = [name for name in predictors if name in index_by_id]
        item_indices = np.array([index_by_id[name] for name in feature_predictors], dtype=np.int64)
        column_categories = {
            name: find_categories(responses.get_column(name))
            for name in predictors
            if name not in index_by_id
        }
        for name, categories in column_categories.items():
            feature_predictors += [name] * (1 if categories is None else len(categories))

        features = _encode_features(responses, item_indices, column_categories)
        is_observed = ~np.isnan(features)
        means = features.sum(axis=0, where=is_observed) / np.maximum(is_observed.sum(axis=0), 1)
        stds = np.where(is_observed, features, means).std(axis=0)
        if standardize is None:
            is_standardized = ~_find_binary_features(features)
        else:
            is_standardized = np.isin(feature_predictors, standardize)
        return cls(
            item_indices=item_indices,
            column_categories=column_categories,
            feature_predictors=tuple(feature_predictors),
            imputed_values=means,
            offsets=np.where(is_standardized, means, 0),
            scales=np.where(is_standardized & (stds > 0), stds, 1),
        )

    def transform(self, responses: Responses) -> Floats:
        """Return the imputed and scaled features, shape (row_count, feature_count)."""
        features = self.transform_raw(responses)
        imputed = np.where(np.isnan(features), self.imputed_values, features)
        return (imputed - self.offsets) / self.scales

    def transform_raw(self, responses: Responses) -> Floats:
        """Return the features unscaled, with NaN for missing values."""
        return _encode_features(responses, self.item_indices, self.column_categories)


def find_categories(column: Column) -> list[str] | None:
    """Return the sorted, case-folded values of a text column, or None for a numeric column."""
    if column.dtype != object:
        return None
    return sorted({cell.casefold() for cell in column[~get_missing_mask(column)]})


def select_items(responses: Responses, item_indices: list[int]) -> Responses:
    """Return the responses to only the items at `item_indices`, which may omit an item's gate."""
    selected = [responses.instrument.items[index] for index in item_indices]
    item_ids = {item.id for item in selected}
    items = tuple(
        item.model_copy(update={"enable_when": None})
        if item.enable_when and item.enable_when.item not in item_ids
        else item
        for item in selected
    )
    instrument = responses.instrument.model_copy(update={"items": items})
    return replace(responses, instrument=instrument, answers=responses.answers[:, item_indices])


def _encode_features(
    responses: Responses, item_indices: Ints, column_categories: ColumnCategories
) -> Floats:
    blocks = [_encode_items(responses, item_indices)]
    for name, categories in column_categories.items():
        column = responses.get_column(name)
        if categories is None:
            blocks.append(column[:, None])
        else:
            blocks.append(_encode_one_hot(column, categories))
    return np.hstack(blocks, dtype=np.float64)


def _encode_items(responses: Responses, item_indices: Ints) -> Floats:
    """Return each answer's score. An unscored item can still predict, so it gives its value."""
    scoring = responses.scoring
    option_scores = scoring.scores[item_indices].astype(np.float64)
    for row, item_index in enumerate(item_indices):
        item = responses.instrument.items[item_index]
        if not item.scored:
            option_scores[row, : len(item.options)] = item.values
    answers = scoring.gates.fill_answers(responses.answers)[:, item_indices]
    scores = option_scores[np.arange(len(item_indices)), np.maximum(answers, 0)]
    return np.where(answers >= 0, scores, np.nan)


def _encode_one_hot(column: Column, categories: list[str]) -> Floats:
    """Return shape (row_count, category_count): all 0 for an unknown category, NaN if missing."""
    is_observed = ~get_missing_mask(column)
    index_by_category = {category: index for index, category in enumerate(categories)}
    codes = [index_by_category.get(cell.casefold(), -1) for cell in column[is_observed]]
    one_hot = np.full((len(column), len(categories)), np.nan)
    one_hot[is_observed] = np.array(codes, dtype=np.int64)[:, None] == np.arange(len(categories))
    return one_hot


def _find_binary_features(features: Floats) -> Mask:
    """Find features with two values 1 apart. Values such as 0 and 100 still need scaling."""
    minimum = np.fmin.reduce(features)
    is_binary_cell = (features == minimum) | (features == minimum + 1) | np.isnan(features)
    return np.asarray(is_binary_cell.all(axis=0))
