"""Build an item response model from published parameters, without fitting."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field

from askless_engines.core.errors import InputError
from askless_engines.data.instrument import MAX_OPTIONS, Instrument, Item
from askless_engines.frozen import Frozen
from askless_engines.latent.graded_model import GradedModel
from askless_engines.latent.item_response import (
    MAX_SLOPE,
    ItemResponseModel,
    ModelName,
    rank_options,
)
from askless_engines.latent.partial_credit_model import PartialCreditModel

MODEL_CLASSES: dict[ModelName, type[ItemResponseModel]] = {
    "graded": GradedModel,
    "partial_credit": PartialCreditModel,
}
# Also rejects thresholds on the T-score metric.
_MAX_THRESHOLD = 20


class ItemParameters(Frozen):
    """An item's parameters on the logistic metric, with no 1.7, for a standard normal theta."""

    a: float = Field(ge=-MAX_SLOPE, le=MAX_SLOPE, examples=[2.1])
    """The discrimination."""
    b: tuple[Annotated[float, Field(ge=-_MAX_THRESHOLD, le=_MAX_THRESHOLD)], ...] = Field(
        min_length=1, max_length=MAX_OPTIONS - 1, examples=[[-0.3, 0.9]]
    )
    """The threshold or step between each two adjacent categories, from the lowest score up."""


def build_published_model(
    instrument: Instrument,
    model_name: ModelName,
    parameters: Mapping[str, ItemParameters],
    item_ids: Sequence[str],
) -> ItemResponseModel:
    """Return the model that `parameters` define, or raise `InputError` if they do not fit.

    Only `item_ids` measure theta. Any other item carries no information, and needs no parameters.
    """
    if unknown_ids := [key for key in parameters if key not in instrument.item_ids]:
        raise _build_error(f"names {unknown_ids[0]!r}, which is no item of {instrument.id}.")
    if missing_ids := [item_id for item_id in item_ids if item_id not in parameters]:
        raise _build_error(
            f"lacks {instrument.describe_items(missing_ids)}. Every item of the score needs them."
        )
    items = [
        _convert_item(item, parameters[item.id], model_name)
        if item.id in item_ids
        else _build_uninformative_item(item)
        for item in instrument.items
    ]
    if sum(parameters[item_id].a for item_id in item_ids) < 0:
        raise _build_error(
            "has mostly negative slopes, so theta would fall as the score rises. Reverse the "
            "items, or change the sign of every a and b."
        )
    return MODEL_CLASSES[model_name](items=items, log_likelihood=None)


def _convert_item(
    item: Item, parameters: ItemParameters, model_name: ModelName
) -> dict[str, object]:
    a, b = parameters.a, parameters.b
    if a == 0:
        raise _build_error(f"gives {item.id} a slope of 0, which defines no thresholds.")
    if a < 0 and item.reverse:
        raise _build_error(
            f"gives the reversed item {item.id} the negative slope {a:g}, which would reverse it "
            "twice. For its reversed scores, change the sign of a and reverse the order of b."
        )
    intercepts = [-a * threshold for threshold in b]
    if model_name == "graded" and any(low <= high for low, high in pairwise(intercepts)):
        thresholds = ", ".join(f"{threshold:z.4g}" for threshold in b)
        raise _build_error(
            f"gives {item.id} the thresholds {thresholds}, which in a graded model must be "
            f"strictly {'increasing' if a > 0 else 'decreasing'}. Check whether they are "
            "intercepts, or steps of the partial credit model."
        )
    return {"slope": a, "intercepts": intercepts, "ranks": _match_categories(item, len(b) + 1)}


def _match_categories(item: Item, category_count: int) -> list[int]:
    """Return each option's category: its own, or that of its score where options share scores."""
    distinct_scores, score_ranks = np.unique(item.scores, return_inverse=True)
    if category_count not in (len(item.options), len(distinct_scores)):
        raise _build_error(
            f"defines {category_count} categories for {item.id}, which has {len(item.options)} "
            "options. If options were merged in the calibration, give them the same score."
        )
    ranks = rank_options(item) if category_count == len(item.options) else score_ranks
    return [int(rank) for rank in ranks]


def _build_uninformative_item(item: Item) -> dict[str, object]:
    return {"slope": 0, "intercepts": [0], "ranks": rank_options(item).clip(max=1).tolist()}


def _build_error(predicate: str) -> InputError:
    return InputError("invalid_parameters", f"`parameters` {predicate}")
