"""Compares the exact and the extrapolated bound, where a sample is too small for the exact one."""

from math import ceil

from askless_engines.calibration.cross_validation import fit_folds
from askless_engines.calibration.error_bounds import list_small_groups, tune_error_bounds
from askless_engines.calibration.extrapolation import MIN_GROUP_SIZE
from askless_engines.calibration.selection import EXTRAPOLATING_ENGINE, EngineSelection
from askless_engines.calibration.tuning import TuningData
from askless_engines.config.request import BoundMethod, Stopping
from askless_engines.core.progress import Progress
from askless_engines.data.responses import Responses
from askless_engines.registry import get_capabilities
from askless_engines.runtime.comparisons import BoundComparison


def compare_bound_methods(
    responses: Responses, selection: EngineSelection, progress: Progress
) -> BoundComparison | None:
    """Measure the length that each method gives, or return None if the sample is large enough."""
    request, data = selection.fits.request, selection.fits.tuning_data
    has_model = get_capabilities(request.engine).needs_data
    if data is None or request.stopping.max_miss_rate is None or not has_model:
        return None
    if not (groups := list_small_groups(data.all_labels, request.stopping)):
        return None
    other_method: BoundMethod = "exact" if request.stopping.is_extrapolated else "extrapolated"
    other_stopping = request.stopping.model_copy(update={"bound_method": other_method})
    other_engine, other_data = request.engine, data
    can_extrapolate = any(size >= MIN_GROUP_SIZE for size, _ in groups)
    if selection.candidates and can_extrapolate and other_engine != EXTRAPOLATING_ENGINE:
        other_engine = EXTRAPOLATING_ENGINE
        other_request = request.model_copy(update={"engine": other_engine, "options": {}})
        other_data = fit_folds(responses, other_request, progress).tuning_data or data
    lengths = [_measure_length(data, request.stopping), _measure_length(other_data, other_stopping)]
    exact_items, extrapolated_items = lengths[:: -1 if request.stopping.is_extrapolated else 1]
    return BoundComparison(
        exact_items=exact_items,
        extrapolated_items=extrapolated_items,
        missing_full_forms=_count_missing_full_forms(groups, len(data.all_labels)),
        other_method=other_method,
        other_engine=other_engine,
    )


def _measure_length(data: TuningData, stopping: Stopping) -> float:
    return float(data.final_model.simulate_rule(tune_error_bounds(data, stopping)).lengths.mean())


def _count_missing_full_forms(groups: list[tuple[int, int]], row_count: int) -> int | None:
    """Count the further rows that bring every group to its minimum size, at its present share."""
    if not all(size for size, _ in groups):
        return None
    return max(ceil(row_count * min_size / size) for size, min_size in groups) - row_count
