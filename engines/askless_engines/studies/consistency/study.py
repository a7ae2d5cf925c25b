"""Estimate classification consistency under measurement error and under sampling error.

The method is that of "Estimating classification consistency of machine learning models for
screening measures".
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from askless_engines.core.arrays import Floats, Ints
from askless_engines.core.errors import InputError
from askless_engines.core.parallel import map_in_parallel
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.latent.graded import fit_graded
from askless_engines.latent.graded_model import GradedModel
from askless_engines.report import Report
from askless_engines.runtime.calibration import Calibration
from askless_engines.stats.splits import draw_bootstrap_rows
from askless_engines.studies.consistency.agreement import (
    UNDETERMINED,
    Decisions,
    compute_band_probabilities,
    compute_model_agreement,
    compute_monte_carlo_errors,
    compute_retest_consistency,
)
from askless_engines.studies.consistency.options import (
    SUBJECT_ERROR_MESSAGE,
    THETA_COUNT,
    ConsistencyOptions,
)
from askless_engines.studies.consistency.report import build_report
from askless_engines.studies.consistency.results import (
    ConsistencyResult,
    ExactConsistency,
    MeasurementConsistency,
    OneFactorCheck,
    SamplingConsistency,
    SimulatedConsistency,
)
from askless_engines.studies.consistency.subjects import (
    Classifier,
    Refit,
    Subject,
    build_calibration_subject,
    build_method_subject,
)
from askless_engines.studies.scales.one_factor import one_factor_fit

# With fewer items, a one-factor model is not identified.
_MIN_ITEMS = 3
# The duration of the simulation, in fits.
_SIMULATION_DURATION = 5
# `UNDETERMINED`, and the 11 bands of at most 10 cutoffs.
_DECISION_VALUE_COUNT = 12


def run(
    responses: Responses,
    options: ConsistencyOptions,
    progress: Progress = ignore_progress,
    *,
    calibration: Calibration | None = None,
) -> Report:
    """Report the consistency of `calibration`, or of `options.method` on `options.outcome`."""
    subject = _build_subject(responses, options, calibration)
    notes = list(subject.notes)
    boundary = _SIMULATION_DURATION / (_SIMULATION_DURATION + subject.iteration_count)
    measurement, sampling = None, None
    if len(subject.test.instrument.items) >= _MIN_ITEMS:
        measurement = _simulate_retests(subject, options, scale_progress(progress, 0, boundary))
    else:
        notes.append(f"Measurement error needs an instrument of {_MIN_ITEMS} or more items.")
    try:
        sampling = _compare_refits(subject, options.seed, scale_progress(progress, boundary, 1))
    except InputError as error:
        notes.append(f"Sampling error needs fits to half of the rows, and one failed: {error}")
    result = ConsistencyResult(
        training_rows=len(subject.train),
        test_rows=len(subject.test),
        performance=subject.performance,
        measurement=measurement,
        sampling=sampling,
    )
    return build_report(result, subject.label, notes)


def _build_subject(
    responses: Responses, options: ConsistencyOptions, calibration: Calibration | None
) -> Subject:
    if calibration is None and options.method and options.outcome:
        return build_method_subject(responses, options.method, options.outcome, options)
    if calibration is not None and options.method is None:
        return build_calibration_subject(responses, calibration, options)
    given = "neither" if calibration is None else "both"
    raise InputError("invalid_study", f"{SUBJECT_ERROR_MESSAGE}: got {given}.")


def _compare_refits(subject: Subject, seed: int, progress: Progress) -> SamplingConsistency:
    """Refit to bootstrap samples of the training half, and compare decisions on the test half."""
    refit = partial(_refit_bootstrap_sample, subject.refit, subject.train.respondent_indices, seed)
    decisions = map_in_parallel(refit, range(subject.iteration_count), progress)
    return compute_model_agreement(np.array(decisions))


def _refit_bootstrap_sample(
    refit: Refit, respondent_indices: Ints, seed: int, iteration: int
) -> Decisions:
    rng = np.random.default_rng([seed, iteration])
    return refit(draw_bootstrap_rows(respondent_indices, rng), int(rng.integers(2**31)))


def _simulate_retests(
    subject: Subject, options: ConsistencyOptions, progress: Progress
) -> MeasurementConsistency:
    """Fit a graded response model to the test half, and classify its answers on a theta grid."""
    test = subject.test
    model = fit_graded(test)
    theta = np.linspace(options.theta_min, options.theta_max, THETA_COUNT).round(12)
    classifiers = [subject.classify]
    if subject.classify_full_form:
        classifiers.append(subject.classify_full_form)
    simulate = partial(_simulate_decisions, model, test.instrument, classifiers, options, theta)
    # Shape (classifiers, thetas, decision values).
    proportions = np.stack(map_in_parallel(simulate, range(THETA_COUNT), progress), axis=1)

    full_form, exact = None, None
    if subject.classify_full_form:
        full_form = _summarize_simulation(theta, proportions[1], options.draws)
    if subject.cutoffs:
        bands = compute_band_probabilities(
            model.compute_probabilities(theta), test.scoring, subject.cutoffs
        )
        consistency = compute_retest_consistency(theta, bands)
        exact = ExactConsistency(**dict(consistency), cutoffs=list(subject.cutoffs))
    return MeasurementConsistency(
        **dict(_summarize_simulation(theta, proportions[0], options.draws)),
        theta=theta.tolist(),
        draws=options.draws,
        one_factor=_check_one_factor(test, options.seed),
        full_form=full_form,
        exact=exact,
    )


def _simulate_decisions(
    model: GradedModel,
    instrument: Instrument,
    classifiers: Sequence[Classifier],
    options: ConsistencyOptions,
    theta: Floats,
    theta_index: int,
) -> Floats:
    """Apply every classifier to the same answers, sampled at `theta[theta_index]`.

    Returns:
        Proportions with shape (classifiers, decision values), starting with `UNDETERMINED`.
    """
    # `THETA_COUNT` separates these random streams from the bootstrap's.
    rng = np.random.default_rng([options.seed, THETA_COUNT, theta_index])
    answers = model.sample_answers(np.full(options.draws, theta[theta_index]), rng)
    responses = Responses(instrument, answers)
    counts = [
        np.bincount(classify(responses) - UNDETERMINED, minlength=_DECISION_VALUE_COUNT)
        for classify in classifiers
    ]
    return np.array(counts) / options.draws


def _summarize_simulation(
    theta: Floats, proportions: Floats, draw_count: int
) -> SimulatedConsistency:
    first_positive_column = 1 - UNDETERMINED
    return SimulatedConsistency(
        **dict(compute_retest_consistency(theta, proportions)),
        positive_share=proportions[:, first_positive_column:].sum(axis=1).tolist(),
        monte_carlo_error=compute_monte_carlo_errors(theta, proportions, draw_count),
    )


def _check_one_factor(responses: Responses, seed: int) -> OneFactorCheck | None:
    fit = one_factor_fit(responses, seed)
    return OneFactorCheck.model_validate(fit, from_attributes=True) if fit else None
