"""The subject of a `consistency` study: a supervised method or a calibration."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from askless_engines.calibration.cross_validation import fit_folds
from askless_engines.calibration.pipeline import build_calibration
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import Ints, Mask
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import MIN_ROWS
from askless_engines.evaluation.ground_truth import compute_labels
from askless_engines.evaluation.simulation import convert_responses, simulate
from askless_engines.evaluation.targets import build_ground_truth
from askless_engines.registry import get_capabilities
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.stepper import Stepper
from askless_engines.runtime.targets import get_runtime_strategy
from askless_engines.stats.splits import split_holdout
from askless_engines.studies.consistency.agreement import UNDETERMINED, Decisions
from askless_engines.studies.consistency.options import (
    DEFAULT_CALIBRATION_ITERATIONS,
    DEFAULT_METHOD_ITERATIONS,
    THETA_COUNT,
    ConsistencyOptions,
)
from askless_engines.studies.outcomes import LabeledSample
from askless_engines.studies.predictors import select_predictors
from askless_engines.studies.report import format_names, iter_sample_warnings
from askless_engines.studies.requirements import (
    check_cell_count,
    check_relative_cost,
    require_both_classes,
    require_respondents,
)
from askless_engines.supervised.features import select_items
from askless_engines.supervised.fitting import FittedMethod, fit_method
from askless_engines.supervised.metrics import ClassificationMetrics, compute_classification_metrics
from askless_engines.supervised.specification import LABELS, MethodName, ModelSpecification
from askless_engines.supervised.validation import Workload, estimate_relative_cost

Classifier = Callable[[Responses], Decisions]
# Fits to the given rows of the training half with the given seed, and classifies the test half.
Refit = Callable[[Ints, int], Decisions]

_TEST_FRACTION = 0.5
# A calibration's costs are in units of fitting to one answer.
_MAX_COST = 300_000_000
_MIN_FIT_COST = 20_000
_SIMULATED_ANSWER_COST = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """A classifier that can be refitted, with the two halves of its dataset.

    Attributes:
        classify: The calibration, or the method fitted to all of `train`.
        classify_full_form: For a calibration, its decisions given every answer.
        cutoffs: The sum-score cutoffs of the subject or of its full form, if it has any.
        performance: For a method, that of `classify` on `test`.
        notes: Sentences for the report's summary.
    """

    label: str
    train: Responses
    test: Responses
    classify: Classifier
    refit: Refit
    iteration_count: int
    classify_full_form: Classifier | None = None
    cutoffs: tuple[int, ...] = ()
    performance: ClassificationMetrics | None = None
    notes: tuple[str, ...] = ()


def build_method_subject(
    responses: Responses, method: MethodName, outcome: str, options: ConsistencyOptions
) -> Subject:
    """Split the labeled rows in half, and fit `method` to the training half."""
    if options.items is not None:
        item_indices = {responses.instrument.get_item_index(item_id) for item_id in options.items}
        responses = select_items(responses, sorted(item_indices))
    sample = LabeledSample.from_responses(responses, outcome, options.positive)
    respondents = sample.responses.respondent_indices
    require_both_classes(respondents, sample.outcome, ", half to train on and half to test")
    predictors = select_predictors(sample.responses, [sample])
    specification = _build_specification(method, predictors.names, options)

    split = split_holdout(sample.outcome, respondents, _TEST_FRACTION, options.seed)
    train, test = sample.responses.take(split.train), sample.responses.take(split.test)
    train_labels, test_labels = sample.outcome[split.train], sample.outcome[split.test]
    iteration_count = options.iterations or DEFAULT_METHOD_ITERATIONS
    workload = Workload(specification, iteration_count, len(train))
    check_relative_cost(
        estimate_relative_cost([workload], predictors.feature_count),
        f"Reduce `iterations` ({iteration_count}) or `items`, or use a subset of the dataset.",
    )
    model = fit_method(specification, train, train_labels)

    def refit_method(rows: Ints, seed: int) -> Decisions:
        resample = _take_bootstrap_rows(train, rows)
        refitted = fit_method(replace(specification, seed=seed), resample, train_labels[rows])
        return _classify_with_method(refitted, test)

    notes = list(iter_sample_warnings(sample.summarize_counts()))
    if not responses.instrument.items:
        # A plain table's default predictors may include another outcome.
        notes.append(f"Predicted from: {format_names(predictors.names)}.")
    return Subject(
        label=LABELS[method],
        train=train,
        test=test,
        classify=partial(_classify_with_method, model),
        refit=refit_method,
        iteration_count=iteration_count,
        cutoffs=(_find_sum_cutoff(model, train.instrument),) if method == "sum_score" else (),
        performance=compute_classification_metrics(
            test_labels, *model.predict(test), test.respondent_indices
        ),
        notes=tuple(notes),
    )


def build_calibration_subject(
    responses: Responses, calibration: Calibration, options: ConsistencyOptions
) -> Subject:
    """Split the rows in half, so that the calibration's request can be refitted to one half."""
    request = calibration.request
    if len(request.all_targets) > 1:
        raise InputError(
            "unsupported_target",
            "This study takes a calibration with one target. Calibrate the score on its own.",
        )
    if not get_runtime_strategy(request.target).classifies:
        raise InputError(
            "unsupported_target",
            "This study compares results, and this calibration only estimates. Use `simulation`.",
        )
    responses = _convert_to_instrument(responses, calibration)
    truth = build_ground_truth(responses, request.all_targets, options.seed)
    with truth.append_skip_logic_message():
        require_respondents(len(truth.evaluation_rows), MIN_ROWS, "who completed the full form")
    respondents = truth.responses.respondent_indices
    split = split_holdout(truth.strata, respondents, _TEST_FRACTION, options.seed)
    train = truth.responses.take(split.train)
    full_forms = truth.replay_responses.take(np.intersect1d(split.test, truth.evaluation_rows))
    iteration_count = options.iterations or DEFAULT_CALIBRATION_ITERATIONS
    _check_calibration_cost(train, iteration_count, options.draws)

    def refit_calibration(rows: Ints, seed: int) -> Decisions:
        if not get_capabilities(request.engine).needs_data:
            return _classify_adaptively(calibration, full_forms)
        resample = _take_bootstrap_rows(train, rows)
        fits = fit_folds(resample, request.model_copy(update={"seed": seed}))
        return _classify_adaptively(build_calibration(fits), full_forms)

    return Subject(
        label="The screener",
        train=train,
        test=truth.responses.take(split.test),
        classify=partial(_classify_adaptively, calibration),
        refit=refit_calibration,
        iteration_count=iteration_count,
        classify_full_form=partial(_classify_full_form, calibration),
        cutoffs=request.target.integer_cutoffs if _is_plain_sum(calibration) else (),
        notes=_build_calibration_notes(request),
    )


def _take_bootstrap_rows(responses: Responses, rows: Ints) -> Responses:
    """Take `rows` and label their respondents, so that inner folds keep copies together."""
    labels = responses.respondent_indices[rows].astype(str).astype(object)
    return replace(responses.take(rows), respondents=labels)


def _build_specification(
    method: MethodName, predictors: tuple[str, ...], options: ConsistencyOptions
) -> ModelSpecification:
    return ModelSpecification(
        method,
        predictors,
        cut=options.cut,
        # The Youden cut already weights both classes equally, so the paper's fit is unweighted.
        balance=options.cut == "own",
        tree_count=options.trees,
        seed=options.seed,
    )


def _classify_with_method(model: FittedMethod, responses: Responses) -> Decisions:
    return model.predict(responses).decisions.astype(np.int8)


def _find_sum_cutoff(model: FittedMethod, instrument: Instrument) -> int:
    """Convert a `sum_score` model's cut to the lowest total of the upper band.

    If cases have low totals, the model's score is the negated total.
    """
    lowest_answers = [np.argmin(item.scores) for item in instrument.items]
    highest_answers = [np.argmax(item.scores) for item in instrument.items]
    extremes = Responses(instrument, np.array([lowest_answers, highest_answers], dtype=np.int8))
    score_of_lowest, score_of_highest = model.score(extremes)
    if score_of_lowest <= score_of_highest:
        return math.floor(model.cut) + 1
    return math.ceil(-model.cut)


def _convert_to_instrument(responses: Responses, calibration: Calibration) -> Responses:
    """Return `responses` for the calibration's instrument, which may be a short form of theirs."""
    available = {(item.id, item.values) for item in responses.instrument.items}
    if all((item.id, item.values) in available for item in calibration.instrument.items):
        responses = responses.to_instrument(calibration.instrument)
    return convert_responses(calibration, responses)


def _is_plain_sum(calibration: Calibration) -> bool:
    """Return whether the target's score is the sum of all scored items, as exact figures assume."""
    instrument = calibration.instrument
    projection = ScoreProjection(instrument, calibration.request.target.score)
    has_same_points = projection.points == [item.scores for item in instrument.items]
    return projection.is_identity and has_same_points and not projection.gates


def _check_calibration_cost(train: Responses, iteration_count: int, draw_count: int) -> None:
    check_cell_count(*train.answers.shape)
    fit_cost = iteration_count * max(train.answers.size, _MIN_FIT_COST)
    simulated_answer_count = THETA_COUNT * draw_count * len(train.instrument.items)
    check_relative_cost(
        (fit_cost + simulated_answer_count * _SIMULATED_ANSWER_COST) / _MAX_COST,
        f"Reduce `iterations` ({iteration_count}) or `draws` ({draw_count}), or use a subset of "
        "the dataset.",
    )


def _classify_adaptively(calibration: Calibration, responses: Responses) -> Decisions:
    results = simulate(calibration, responses).results
    return _encode_decisions(results.positive, results.negative)


def _classify_full_form(calibration: Calibration, responses: Responses) -> Decisions:
    """Classify by the sum score if that defines the target, and otherwise by the model."""
    target = calibration.request.target
    if get_runtime_strategy(target).uses_sum_score:
        return np.asarray(compute_labels(responses, [target]).sum(axis=1), np.int8)
    stepper = Stepper(calibration)
    states = stepper.evaluator.evaluate_states(responses.answers)
    return _encode_decisions(*stepper.policy.classify_states(states))


def _encode_decisions(is_positive: Mask, is_negative: Mask) -> Decisions:
    """Encode two masks of shape (rows, thresholds) as one decision per row."""
    is_settled = (is_positive | is_negative).all(axis=1)
    return np.where(is_settled, is_positive.sum(axis=1), UNDETERMINED).astype(np.int8)


def _build_calibration_notes(request: CalibrationRequest) -> tuple[str, ...]:
    if not get_capabilities(request.engine).needs_data:
        return (
            f"The {request.engine} engine learns nothing from rows, so training cannot change a "
            "result.",
        )
    if request.stopping.max_miss_rate is None:
        return ()
    return (
        "Error bounds make a screener more cautious when it has fewer rows. Those trained here "
        "had only part of the dataset, so they may agree more than full-size ones would.",
    )
