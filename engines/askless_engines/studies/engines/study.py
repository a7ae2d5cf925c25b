"""Compare the engines at equal mean length, and recommend one under the default stopping rule."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from askless_engines.calibration.pipeline import (
    build_calibration,
    calibrate,
    cross_validate,
    tune_final_rule,
)
from askless_engines.config.request import CalibrationRequest, Stopping, Target
from askless_engines.config.rule import Rule
from askless_engines.core.errors import InputError
from askless_engines.core.parallel import map_long_tasks
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import MIN_ROWS
from askless_engines.evaluation.replay import SessionResults
from askless_engines.evaluation.simulation import CachedSimulation
from askless_engines.evaluation.targets import build_ground_truth, get_evaluation_strategy
from askless_engines.registry import engine_names
from askless_engines.report import Report
from askless_engines.runtime.provenance import parse_performance
from askless_engines.runtime.validation import resolve_target, validate_request
from askless_engines.studies.engines.benchmarks import evaluate_benchmarks
from askless_engines.studies.engines.fit_cache import FitCache
from askless_engines.studies.engines.options import EnginesOptions
from askless_engines.studies.engines.report import build_report
from askless_engines.studies.engines.results import (
    CrossValidatedSummary,
    DefaultRulePerformance,
    EnginePerformance,
    EnginesResult,
    RespondentCounts,
)
from askless_engines.studies.engines.samples import Samples, build_samples
from askless_engines.studies.engines.targets import ComparisonStrategy, get_comparison_strategy
from askless_engines.studies.engines.tradeoff import add_tradeoff
from askless_engines.studies.requirements import (
    check_cell_count,
    require_respondents,
    require_variation,
)
from askless_engines.studies.results import Recommendation

Result = TypeVar("Result")

# An engine whose mean length exceeds the shortest by at most this fraction ties with it.
_LENGTH_TOLERANCE = 0.02
# Each replay of new states has a high fixed cost, so this many rules of a curve share one.
_RULES_PER_REPLAY = 8


class _DefaultRun(NamedTuple):
    performance: DefaultRulePerformance
    fit_cache: FitCache
    """Its models and replays, which serve the comparison at equal length too."""


def run(
    responses: Responses,
    options: EnginesOptions,
    progress: Progress = ignore_progress,
    *,
    validation: Responses | None = None,
) -> Report:
    """Calibrate each engine on `responses`, and test it on `validation` or on a held-out third."""
    instrument = responses.instrument
    if instrument.items:  # Otherwise the requests are rejected, with a clearer message.
        options = options.model_copy(update={"target": resolve_target(options.target, instrument)})
    strategy = get_comparison_strategy(options.target)
    always_ask = _get_always_ask(options, instrument)
    requests = _build_requests(options, always_ask, instrument, strategy)
    check_cell_count(*responses.answers.shape)
    samples = build_samples(responses, validation, options.target, options.seed)
    train_count = _count_training_respondents(samples.train, options.target)
    require_variation(np.where(responses.answers < 0, np.nan, responses.answers))

    safe_requests = {
        name: _add_alerting_items(request, instrument) for name, request in requests.items()
    }
    default_runs = _map_engines(
        partial(_evaluate_default_rule, samples), safe_requests, scale_progress(progress, 0, 0.7)
    )
    defaults = {name: each.performance for name, each in default_runs.items()}
    recommended = _select_engine(defaults, strategy)
    mean_items = options.mean_items or _choose_common_length(
        defaults[recommended or next(iter(defaults))], instrument, len(always_ask)
    )
    engines = _map_engines(
        partial(_evaluate_at_length, samples, mean_items, default_runs),
        requests,
        scale_progress(progress, 0.7, 0.85),
    )
    calibration, recommendation = None, None
    if recommended:
        # Publishing makes this calibration. On part of the rows, the rule can be very different.
        request = safe_requests[recommended]
        calibration = calibrate(responses, request, scale_progress(progress, 0.85, 0.98))
        performance = parse_performance(calibration.performance)
        recommendation = Recommendation(request=calibration.request, performance=performance)
    always_ask_indices = [instrument.get_item_index(item_id) for item_id in always_ask]
    result = EnginesResult(
        respondents=RespondentCounts(calibration=train_count, validation=len(samples.test)),
        split=validation is None,
        mean_items=mean_items,
        engines=engines,
        benchmarks=evaluate_benchmarks(samples, strategy, mean_items, always_ask_indices),
        recommendation=recommendation,
    )
    progress(1)
    return build_report(result, strategy, instrument, calibration)


def _get_always_ask(options: EnginesOptions, instrument: Instrument) -> tuple[str, ...]:
    item_ids = instrument.always_ask if options.always_ask is None else options.always_ask
    return tuple(dict.fromkeys(item_ids))


def _build_requests(
    options: EnginesOptions,
    always_ask: tuple[str, ...],
    instrument: Instrument,
    strategy: ComparisonStrategy,
) -> dict[str, CalibrationRequest]:
    """Build each engine's request with the default rule, and validate it before any fitting."""
    requests = {
        name: CalibrationRequest(
            engine=name,
            target=options.target,
            always_ask=always_ask,
            seed=options.seed,
            options=options.options.get(name, {}),
        )
        for name in options.engines or filter(strategy.is_engine_supported, engine_names())
    }
    if unknown_names := sorted(options.options.keys() - requests.keys()):
        raise InputError(
            "invalid_options",
            f"`options` names {unknown_names[0]!r}, which is not among the compared engines: "
            f"{', '.join(requests)}.",
        )
    stopping = Stopping(mean_items=options.mean_items)
    for request in requests.values():
        validate_request(request.model_copy(update={"stopping": stopping}), instrument)
    return requests


def _add_alerting_items(request: CalibrationRequest, instrument: Instrument) -> CalibrationRequest:
    item_ids = dict.fromkeys([*(request.always_ask or ()), *instrument.alerting_item_ids])
    return request.model_copy(update={"always_ask": tuple(item_ids)})


def _count_training_respondents(train: Responses, target: Target) -> int:
    """Count the respondents with a full form, or raise `InputError` if there are too few."""
    truth = build_ground_truth(train, [target])
    count = len(truth.evaluation_rows)
    with truth.append_skip_logic_message():
        require_respondents(count, MIN_ROWS, "with a full form to calibrate on")
    return count


def _map_engines(
    evaluate: Callable[[CalibrationRequest, Progress], Result],
    requests: dict[str, CalibrationRequest],
    progress: Progress,
) -> dict[str, Result]:
    """Apply `evaluate` to each engine's request in parallel."""
    results = map_long_tasks(evaluate, list(requests.values()), progress)
    return dict(zip(requests, results, strict=True))


def _evaluate_default_rule(
    samples: Samples, request: CalibrationRequest, progress: Progress
) -> _DefaultRun:
    """Calibrate `request`, and measure it both by cross-validation and on the test sample."""
    strategy = get_comparison_strategy(request.target)
    fit_cache = FitCache()
    fits, simulation = fit_cache.fit_request(samples, request, scale_progress(progress, 0, 0.5))
    cross_validated = cross_validate(fits, scale_progress(progress, 0.5, 1))
    calibration = build_calibration(fits)
    assert cross_validated is not None  # `_count_training_respondents` required enough rows.
    sessions = simulation.simulate_rule(calibration.rule, np.arange(len(samples.test)))
    performance = strategy.measure_sessions(sessions, samples.test_labels)
    default_performance = DefaultRulePerformance.from_base(
        performance,
        cross_validated=CrossValidatedSummary(
            items=cross_validated.items.mean, error=strategy.add_error(cross_validated).error
        ),
        holds=strategy.is_acceptable(performance),
        notes=list(calibration.notes),
    )
    return _DefaultRun(default_performance, fit_cache)


def _select_engine(
    defaults: dict[str, DefaultRulePerformance], strategy: ComparisonStrategy
) -> str | None:
    """Select the shortest acceptable engine with about the lowest error. The first wins a tie.

    Only cross-validation ranks the engines. The test sample can only exclude one.
    """
    candidates = {name: rule.cross_validated for name, rule in defaults.items() if rule.holds}
    if not candidates:
        return None
    max_error = min(summary.error for summary in candidates.values()) + strategy.error_tolerance
    lengths = {
        name: summary.items for name, summary in candidates.items() if summary.error <= max_error
    }
    max_length = min(lengths.values()) * (1 + _LENGTH_TOLERANCE)
    return next(name for name, length in lengths.items() if length <= max_length)


def _choose_common_length(
    reference: DefaultRulePerformance, instrument: Instrument, always_ask_count: int
) -> float:
    """Return the reference engine's mean length, limited to half of the instrument.

    Near the full length, no engine makes errors, so a comparison there is uninformative.
    """
    length = min(reference.cross_validated.items, len(instrument.items) / 2)
    return max(length, always_ask_count, 1)


def _evaluate_at_length(
    samples: Samples,
    mean_items: float,
    default_runs: dict[str, _DefaultRun],
    request: CalibrationRequest,
    progress: Progress,
) -> EnginePerformance:
    """Tune rules on the training sample, and measure them on the test sample."""
    strategy = get_comparison_strategy(request.target)
    request = request.model_copy(update={"stopping": strategy.build_stopping(mean_items)})
    default_performance, fit_cache = default_runs[request.engine]
    fits, simulation = fit_cache.fit_request(samples, request, scale_progress(progress, 0, 0.7))
    rows, labels = np.arange(len(samples.test)), samples.test_labels
    sessions = simulation.simulate_rule(tune_final_rule(fits), rows)
    alternatives = (
        strategy.measure_sessions(results, labels)
        for results in _simulate_curve(simulation, strategy.build_curve_rules(fits, mean_items))
    )
    evaluation = get_evaluation_strategy(request.target)
    return EnginePerformance.from_base(
        add_tradeoff(strategy.measure_sessions(sessions, labels), alternatives, mean_items),
        by_score=evaluation.summarize_by_score(sessions, labels, samples.test),
        default_stopping=default_performance,
    )


def _simulate_curve(simulation: CachedSimulation, rules: list[Rule]) -> Iterator[SessionResults]:
    """Yield the results of all rows under each of `rules`, which grow more conservative."""
    rows = np.arange(simulation.row_count)
    for start in range(0, len(rules), _RULES_PER_REPLAY):
        batch = rules[start : start + _RULES_PER_REPLAY]
        simulation.warm_cache(batch[-1], ignore_progress)
        yield from (simulation.simulate_rule(rule, rows) for rule in batch)
