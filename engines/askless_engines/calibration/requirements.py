"""Checks that a dataset can support a calibration. Each raises `InputError` if it cannot."""

import numpy as np

from askless_engines.config.projection import project_target
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.core.errors import InputError
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import require_row_count
from askless_engines.evaluation.ground_truth import GroundTruth
from askless_engines.runtime.validation import validate_request

_MIN_ROWS_PER_CLASS = 10


def require_answered_rows(responses: Responses) -> None:
    require_row_count(int((responses.answers >= 0).any(axis=1).sum()), "rows with answers")


def require_full_forms(ground_truth: GroundTruth) -> None:
    require_row_count(len(ground_truth.evaluation_rows), "respondents who were given the full form")


def require_both_classes(ground_truth: GroundTruth, outcome: str) -> None:
    """Require enough cases and non-cases of `outcome` among the evaluation rows."""
    case_count = int(ground_truth.labels[ground_truth.evaluation_rows].sum())
    non_case_count = len(ground_truth.evaluation_rows) - case_count
    require_row_count(case_count, f"cases of {outcome!r}", _MIN_ROWS_PER_CLASS)
    require_row_count(non_case_count, f"non-cases of {outcome!r}", _MIN_ROWS_PER_CLASS)


def require_cutoffs_in_range(ground_truth: GroundTruth, target: Target) -> None:
    """Require scores on both sides of each cutoff: possible scores, if few rows are complete."""
    projection, view = project_target(ground_truth.responses.instrument, target)
    responses = view.convert_responses(ground_truth.responses)
    scoring, answers = responses.scoring, responses.answers
    if ground_truth.can_measure_errors:
        answers = answers[scoring.get_complete_mask(answers)]
    lower_bounds, upper_bounds = scoring.compute_bounds(answers)
    min_points, max_points = int(lower_bounds.min()), int(upper_bounds.max())
    for cutoff, points in zip(target.cutoffs, view.target.cutoffs, strict=True):
        if not min_points < points <= max_points:
            low, high = projection.to_score_range(min_points, max_points)
            raise InputError(
                "cutoff_out_of_range",
                f"{'Nobody' if points > max_points else 'Everybody'} in the dataset reaches the "
                f"cutoff {cutoff}: its scores run from {low:.10g} to {high:.10g}. "
                "Check the cutoff, and that the file's answers are coded as the instrument's.",
            )


def require_answered_items(responses: Responses, consequence: str) -> None:
    """Require an answer to every scored item, without which the model's output is a guess."""
    is_answered = np.asarray((responses.answers >= 0).any(axis=0))
    items = enumerate(responses.instrument.items)
    if item_ids := [item.id for index, item in items if item.scored and not is_answered[index]]:
        raise InputError(
            "too_few_rows",
            f"Nobody in the dataset answered {responses.instrument.describe_items(item_ids)}, so "
            f"{consequence} until every scored item has answers.",
        )


def reserve_constant_items(
    request: CalibrationRequest, ground_truth: GroundTruth
) -> CalibrationRequest:
    """Add the constant items to `always_ask`, if `request` has error bounds to meet.

    A constant answer may have been filled in, and a model would assume it without asking.
    """
    if request.stopping.max_miss_rate is None or not ground_truth.can_measure_errors:
        return request
    constant_items, max_items = ground_truth.constant_items, request.stopping.max_items
    always_ask = {*(request.always_ask or ()), *constant_items}
    if max_items is not None and len(always_ask) > max_items:
        items = ground_truth.responses.instrument.describe_items(constant_items)
        raise InputError(
            "too_few_items",
            f"Every row has the same answer to {items}, so error bounds "
            f"need {len(always_ask)} items to be always asked. Raise `max_items`.",
        )
    request = request.model_copy(update={"always_ask": always_ask})
    return validate_request(request, ground_truth.responses.instrument)
