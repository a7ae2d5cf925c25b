"""Replay past respondents through a calibration, with the step function of live sessions."""

import numpy as np

from askless_engines.core.arrays import Mask
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses, format_column_value, get_missing_mask
from askless_engines.evaluation.estimates import add_estimate_accuracy, measure_estimate_targets
from askless_engines.evaluation.ground_truth import compute_digest
from askless_engines.evaluation.simulation import Simulation, convert_responses, simulate
from askless_engines.evaluation.targets import (
    build_ground_truth,
    measure_sessions,
    measure_simulation,
)
from askless_engines.report import Report
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.performance import EstimatePerformance, Performance
from askless_engines.runtime.targets import get_runtime_strategy
from askless_engines.studies.simulation.options import SimulationOptions
from askless_engines.studies.simulation.report import build_accuracy_report, build_report
from askless_engines.studies.simulation.results import (
    EstimateSimulationResult,
    PredictiveValues,
    SimulationResult,
    SimulationSample,
)

_MAX_GROUPS = 30


def run(
    responses: Responses,
    options: SimulationOptions,
    progress: Progress = ignore_progress,
    *,
    calibration: Calibration,
) -> Report:
    """Simulate a session for each respondent with a known label, and report lengths and errors."""
    responses, request = convert_responses(calibration, responses), calibration.request
    classifies = get_runtime_strategy(request.target).classifies
    if options.prevalence is not None and not classifies:
        raise InputError(
            "invalid_options",
            "`prevalence` is for a calibration with results, and this one only estimates.",
        )
    truth = build_ground_truth(responses, request.all_targets, options.seed)
    if not len(truth.evaluation_rows):
        raise InputError(
            "too_few_rows",
            truth.skip_logic_message
            or f"None of the {len(responses):,} rows can measure errors. That needs a respondent "
            "who was given the full form and answered it. An adaptive session counts only if it "
            "was drawn for the full form.",
        )
    sample = truth.replay_responses.take(truth.evaluation_rows)
    labels = truth.labels[truth.evaluation_rows]
    groups = None if options.by is None else _group_rows(sample, options.by)

    simulation = simulate(calibration, sample, progress)
    common_fields = SimulationSample(
        in_sample=calibration.fitted_to == compute_digest(responses),
        left_out=len(responses) - len(sample),
        by=options.by,
    )
    if not classifies:
        accuracy = _measure_estimates(simulation, groups, calibration, common_fields)
        return build_accuracy_report(accuracy, calibration)

    sessions, estimates = simulation.results, simulation.collect_estimates()

    def measure_group(rows: Mask) -> Performance:
        group = measure_sessions(sessions.take(rows), labels[rows], sample.take(rows), request)
        samples = [each.take(rows) for each in estimates]
        return add_estimate_accuracy(group, samples, sessions.lengths[rows])

    performance = measure_simulation(sessions, simulation.item_order, labels, sample, request)
    result = SimulationResult.from_base(
        add_estimate_accuracy(performance, estimates, sessions.lengths),
        **dict(common_fields),
        at_prevalence=_adjust_for_prevalence(performance, options.prevalence),
        groups=groups and {label: measure_group(rows) for label, rows in groups.items()},
    )
    return build_report(result, calibration)


def _measure_estimates(
    simulation: Simulation,
    groups: dict[str, Mask] | None,
    calibration: Calibration,
    common_fields: SimulationSample,
) -> EstimateSimulationResult:
    """Measure a calibration that only estimates, on all rows and in each of `groups`."""
    estimates = simulation.collect_estimates()

    def measure_rows(rows: Mask) -> EstimatePerformance:
        samples, item_order = [each.take(rows) for each in estimates], simulation.item_order[rows]
        performance = measure_estimate_targets(
            samples, item_order, calibration.instrument, calibration.request
        )
        assert performance is not None  # A full form declines no item.
        return performance

    return EstimateSimulationResult.from_base(
        measure_rows(np.ones(len(simulation.item_order), bool)),
        **dict(common_fields),
        groups=groups and {label: measure_rows(rows) for label, rows in groups.items()},
    )


def _group_rows(responses: Responses, name: str) -> dict[str, Mask]:
    """Return the rows of each value of column `name`. Missing values form a last group."""
    column = responses.get_column(name)
    is_missing = get_missing_mask(column)
    values = np.unique(column[~is_missing]).tolist()
    if len(values) > _MAX_GROUPS:
        raise InputError(
            "too_many_groups",
            f"`by` takes a column with at most {_MAX_GROUPS} distinct values, and {name!r} has "
            f"{len(values):,}. Keep a column of bands instead.",
        )
    groups = {format_column_value(value): np.asarray(column == value) for value in values}
    if is_missing.any():
        groups["(blank)"] = is_missing
    return groups


def _adjust_for_prevalence(
    performance: Performance, prevalence: float | None
) -> PredictiveValues | None:
    """Compute the predictive values at `prevalence`, or return None if they are undefined."""
    if prevalence is None or performance.sensitivity is None or performance.specificity is None:
        return None
    positive, negative = performance.build_matrix().compute_predictive_values(prevalence)
    return PredictiveValues(
        prevalence=prevalence,
        positive_predictive_value=positive,
        negative_predictive_value=negative,
    )
