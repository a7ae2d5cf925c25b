"""Checks that a study has enough data and a bounded cost. All run before any model is fitted.

Each check raises `InputError`.
"""

import numpy as np

from askless_engines.core.arrays import Floats, Ints, Mask
from askless_engines.core.errors import InputError
from askless_engines.data.responses import Responses

MAX_CELLS = 25_000_000
# The maximum `folds` of a short-form study, so that every fold can have both classes.
MIN_CLASS_SIZE = 10


def count_respondents(respondent_indices: Ints) -> int:
    """Count the distinct respondents, given each row's respondent index."""
    return len(np.unique(respondent_indices))


def require_items(responses: Responses) -> None:
    """Reject a plain table, which has no instrument."""
    if not responses.instrument.items:
        raise InputError(
            "instrument_required",
            "This study needs items. Upload the dataset again with its `instrument`, or run a "
            "`classifiers` study, which takes a plain table.",
        )


def require_respondents(count: int, minimum: int, qualifier: str) -> None:
    """Reject a `count` below `minimum`. `qualifier` says which respondents were counted."""
    if count < minimum:
        raise InputError(
            "too_few_rows",
            f"This study needs at least {minimum} respondents {qualifier}, and there are {count}. "
            "Adaptive sessions do not count, unless they were given the full form.",
        )


def require_both_classes(respondent_indices: Ints, is_case: Mask, qualifier: str = "") -> None:
    """Reject a sample with fewer than `MIN_CLASS_SIZE` cases or non-cases."""
    case_count = count_respondents(respondent_indices[is_case])
    non_case_count = count_respondents(respondent_indices[~is_case])
    if min(case_count, non_case_count) < MIN_CLASS_SIZE:
        raise InputError(
            "too_few_rows",
            f"This study needs at least {MIN_CLASS_SIZE} cases and {MIN_CLASS_SIZE} non-cases"
            f"{qualifier}. The dataset has {case_count} cases and {non_case_count} non-cases.",
        )


def require_variation(features: Floats) -> None:
    """Reject `features`, shape (rows, predictors) with NaN where missing, if no column varies."""
    if not (np.fmax.reduce(features) > np.fmin.reduce(features)).any():
        raise InputError(
            "no_variation",
            f"Every item or predictor is constant or blank in all {len(features):,} rows. "
            "Check the upload's mapping, and the study's `items` or `predictors`.",
        )


def check_cell_count(row_count: int, column_count: int) -> None:
    """Reject a feature matrix with more than `MAX_CELLS` cells."""
    cell_count = row_count * column_count
    if cell_count > MAX_CELLS:
        raise InputError(
            "study_too_large",
            f"{row_count:,} rows of {column_count:,} items or predictors are {cell_count:,} cells, "
            f"and the limit is {MAX_CELLS:,}. Use a subset of the dataset.",
        )


def check_relative_cost(relative_cost: float, remedy: str) -> None:
    """Reject a study whose estimated cost, as a multiple of its limit, exceeds 1."""
    if relative_cost > 1:
        raise InputError(
            "study_too_large",
            f"This study's estimated cost is {relative_cost:.1f} times the limit. {remedy}",
        )
