"""The calibration pipeline: fit the models, cross-validate, tune the rule and write the notes."""

from collections.abc import Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from askless_engines.calibration.cross_validation import CrossValidationFits
from askless_engines.calibration.estimates import tune_estimates, widen_unmeasured_estimates
from askless_engines.calibration.selection import select_engine
from askless_engines.calibration.small_samples import compare_bound_methods
from askless_engines.calibration.targets import get_calibration_strategy
from askless_engines.calibration.tuning import TuningData
from askless_engines.config.projection import build_fitting_view
from askless_engines.config.request import CalibrationRequest, Stopping
from askless_engines.config.rule import Rule
from askless_engines.contract import Json
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import MIN_ROWS
from askless_engines.evaluation.estimates import add_estimate_accuracy, measure_estimate_targets
from askless_engines.evaluation.ground_truth import compute_digest
from askless_engines.evaluation.replay import SessionResults
from askless_engines.evaluation.targets import measure_simulation, merge_targets
from askless_engines.latent.baseline import fit_baseline
from askless_engines.latent.model import LatentClasses
from askless_engines.registry import get_capabilities, get_engine
from askless_engines.report.formatting import format_percentage
from askless_engines.runtime.calibration import Calibration, add_performance_digest, calibrate_fixed
from askless_engines.runtime.performance import CalibrationPerformance
from askless_engines.runtime.targets import create_evaluator, get_runtime_strategy
from askless_engines.runtime.validation import validate_request

_MEAN_LENGTH_TOLERANCE = 0.1
_UNDETERMINED_RATE_TOLERANCE = 0.01


def calibrate(
    responses: Responses, request: CalibrationRequest, progress: Progress = ignore_progress
) -> Calibration:
    """Fit, tune and cross-validate an engine. Equal arguments give an equal calibration."""
    # BLAS rounding depends on the thread count, which is enough to move a threshold.
    with threadpool_limits(1):
        selection = select_engine(responses, request, scale_progress(progress, 0, 0.5))
        fits = selection.fits
        if get_runtime_strategy(request.target).classifies:
            calibration = _calibrate_results(fits, scale_progress(progress, 0.5, 0.9))
        else:
            calibration = _calibrate_estimates(fits)
        comparisons = {
            "engine_comparison": selection.candidates,
            "bound_comparison": compare_bound_methods(
                responses, selection, scale_progress(progress, 0.9, 0.92)
            ),
        }
        calibration = calibration.model_copy(update=comparisons)
        baseline = fit_baseline(
            responses, request.seed, _get_baseline_start(fits), scale_progress(progress, 0.92, 1)
        )
        progress(1)
    notes = (*calibration.notes, *_build_sample_notes(fits, len(responses)))
    if isinstance(performance := calibration.performance, CalibrationPerformance):
        notes += tuple(_build_performance_notes(fits.request, performance))
        notes += tuple(_build_undetermined_notes(fits, calibration.rule, performance))
    updates = {"notes": notes, "fitted_to": compute_digest(responses), "baseline": baseline}
    return add_performance_digest(calibration.model_copy(update=updates))


def measure_calibration(
    responses: Responses, request: CalibrationRequest, progress: Progress = ignore_progress
) -> CalibrationPerformance | None:
    """Return only the `performance` that `calibrate` gives a target with results."""
    with threadpool_limits(1):
        fits = select_engine(responses, request, scale_progress(progress, 0, 0.5)).fits
        performance = _calibrate_results(fits, scale_progress(progress, 0.5, 1)).performance
    return performance if isinstance(performance, CalibrationPerformance) else None


def _calibrate_results(fits: CrossValidationFits, progress: Progress) -> Calibration:
    """Tune and measure a rule that gives results, and then the estimates of its sessions."""
    performance, calibration = cross_validate(fits, progress), build_calibration(fits)
    if performance is None or (data := fits.tuning_data) is None:
        return calibration
    get_calibration_strategy(fits.request).validate_tuned_rule(data, calibration.rule)
    rule, samples = tune_estimates(data, calibration.rule)
    if samples:
        lengths = data.out_of_fold.simulate_rule(calibration.rule).lengths
        performance = add_estimate_accuracy(performance, samples, lengths)
    return calibration.model_copy(update={"rule": rule, "performance": performance})


def _calibrate_estimates(fits: CrossValidationFits) -> Calibration:
    """Tune and measure a rule that only estimates."""
    calibration = build_calibration(fits)
    if (data := fits.tuning_data) is None:
        return calibration
    samples = tune_estimates(data, calibration.rule).samples
    item_order = data.out_of_fold.get_item_order(calibration.rule)
    performance = measure_estimate_targets(
        samples, item_order, calibration.instrument, fits.request
    )
    return calibration.model_copy(update={"performance": performance})


def build_calibration(fits: CrossValidationFits) -> Calibration:
    """Tune the final rule. The result has no `performance`, which takes a tuning per fold."""
    request, instrument = fits.request, fits.ground_truth.responses.instrument
    rule = tune_final_rule(fits)
    notes: list[str] = []
    if not get_capabilities(request.engine).needs_data:
        notes += calibrate_fixed(instrument, request).notes
    elif fits.tuning_data is not None:
        notes += get_calibration_strategy(request).build_rule_notes(fits.tuning_data, rule)
    return assemble_calibration(instrument, request, fits.model, rule, notes)


def tune_final_rule(fits: CrossValidationFits) -> Rule:
    return _tune_rule(fits, fits.tuning_data)


def assemble_calibration(
    instrument: Instrument,
    request: CalibrationRequest,
    model: Json,
    rule: Rule,
    notes: Sequence[str] = (),
) -> Calibration:
    """Combine the parts, and add the model's own description to its stored form."""
    view = build_fitting_view(instrument, request.all_targets)
    model = model | get_engine(request.engine).load(model, *view).describe(rule).result
    return Calibration(instrument=instrument, request=request, model=model, rule=rule, notes=notes)


def cross_validate(
    fits: CrossValidationFits, progress: Progress = ignore_progress
) -> CalibrationPerformance | None:
    """Measure each row's errors on a model and a rule that were chosen without it.

    Lengths and exposure are those of the final model and rule. They depend on no label, and a
    fold's rule can be far shorter or longer than the one that will run.

    Returns None if there are too few full forms.
    """
    if fits.tuning_data is None:
        return None
    strategy = get_calibration_strategy(fits.request)
    curve = strategy.compute_curve(fits.tuning_data, scale_progress(progress, 0, 0.7))
    results = []
    for fold in fits.folds:
        rule = _tune_rule(fits, fold.tuning_data)
        results.append(fold.test_set.simulate_rule(rule))
        progress(0.7 + 0.3 * len(results) / len(fits.folds))
    out_of_fold, final_model = fits.tuning_data.out_of_fold, fits.tuning_data.final_model
    final_rule = tune_final_rule(fits)
    lengths = final_model.simulate_rule(final_rule).lengths
    performance = measure_simulation(
        SessionResults.concatenate(results)._replace(lengths=lengths),
        final_model.get_item_order(final_rule),
        out_of_fold.labels,
        fits.ground_truth.responses.take(out_of_fold.rows),
        fits.request,
    )
    return CalibrationPerformance.from_base(performance, curve=curve)


def replace_stopping(fits: CrossValidationFits, stopping: Stopping) -> CrossValidationFits:
    """Return the same fits with other stopping criteria.

    `finish_positives` keeps its value, because the cached simulations depend on it.
    """
    finish_positives = fits.request.stopping.finish_positives
    stopping = stopping.model_copy(update={"finish_positives": finish_positives})
    request = fits.request.model_copy(update={"stopping": stopping})
    return replace(fits, request=validate_request(request, fits.ground_truth.responses.instrument))


def _tune_rule(fits: CrossValidationFits, data: TuningData | None) -> Rule:
    request = fits.request
    if not get_capabilities(request.engine).needs_data:
        return calibrate_fixed(fits.ground_truth.responses.instrument, request).rule
    strategy = get_calibration_strategy(request)
    if data is None:
        instrument = fits.ground_truth.responses.instrument
        rule = strategy.build_untuned_rule(fits.model, instrument)
        return widen_unmeasured_estimates(rule, create_evaluator(fits.model, instrument, request))
    return strategy.tune_rule(data)


def _get_baseline_start(fits: CrossValidationFits) -> LatentClasses | None:
    """Return the engine's latent classes if BIC selected them, so that no search is repeated."""
    get_population = get_capabilities(fits.request.engine).get_population
    population = get_population(fits.model) if get_population else None
    return population.model if population and population.is_bic_selected else None


def _build_sample_notes(fits: CrossValidationFits, row_count: int) -> list[str]:
    ground_truth = fits.ground_truth
    notes = get_calibration_strategy(fits.request).build_sample_notes(ground_truth, row_count)
    if ground_truth.skip_logic_message:
        notes.append(ground_truth.skip_logic_message)
    if note := _describe_evaluation_rows(fits):
        notes.append(note)
    if fits.tuning_data is None and get_capabilities(fits.request.engine).estimates:
        notes.append(
            "The 95% intervals of its estimates were not checked against full forms, and may "
            "contain the full form's value less often."
        )
    return notes


def _describe_evaluation_rows(fits: CrossValidationFits) -> str | None:
    """Say which rows errors were measured on, unless that was all of them."""
    full_form_count = len(fits.ground_truth.evaluation_rows)
    if fits.tuning_data is None:
        note = (
            f"Errors could not be measured: that takes {MIN_ROWS} people who were given and "
            f"answered every item, and there are {full_form_count}."
        )
        trusts_model = fits.request.stopping.max_miss_rate is None
        return note if trusts_model else f"{note} It therefore stops only when certain."
    if fits.uses_holdout:
        return "The model was fitted to half the rows, and tuned and measured on the rest."
    measured_count, row_count = len(fits.tuning_data.all_labels), len(fits.ground_truth.responses)
    if measured_count < full_form_count:
        return f"Errors were measured on a sample of {measured_count:,}."
    if measured_count < row_count:
        return (
            f"Errors were measured on {measured_count:,} of {row_count:,} rows: "
            "one for each person who completed the full form."
        )
    return None


def _build_performance_notes(
    request: CalibrationRequest, performance: CalibrationPerformance
) -> list[str]:
    """Warn where the cross-validated performance falls short of the request."""
    notes = get_calibration_strategy(request).build_performance_notes(performance)
    requested, actual = request.stopping.mean_items, performance.items.mean
    if requested is not None and abs(actual - requested) > _MEAN_LENGTH_TOLERANCE * requested:
        notes.append(f"No rule has a mean length of {requested:g}; this one's is {actual:.1f}.")
    return notes


def _build_undetermined_notes(
    fits: CrossValidationFits, rule: Rule, performance: CalibrationPerformance
) -> list[str]:
    """State the final rule's undetermined rate, if the folds' rules have a different one."""
    if fits.tuning_data is None or rule.max_items is None:
        return []
    final_model = fits.tuning_data.final_model
    results, _ = merge_targets(
        final_model.simulate_rule(rule), final_model.labels, fits.request.all_targets
    )
    rate = 1 - float((results.positive | results.negative)[:, 0].mean())
    if abs(rate - performance.compute_undetermined_rate()) <= _UNDETERMINED_RATE_TOLERANCE:
        return []
    return [
        f"The final rule leaves {format_percentage(rate)} of these people without a result. The "
        "cross-validated rates differ, because each fold tunes its own rule on fewer rows. "
        "Test this one on other responses."
    ]
