"""The stored form of a calibration, and the checks that it passes before it runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, Final, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator
from pydantic.json_schema import SkipJsonSchema

from askless_engines.config.projection import build_fitting_view
from askless_engines.config.request import CalibrationRequest
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.contract import Json, Model
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument, Phrase
from askless_engines.frozen import Frozen, Omittable
from askless_engines.latent.drift import Baseline
from askless_engines.registry import get_capabilities, get_engine
from askless_engines.runtime.comparisons import BoundComparison, EngineCandidate
from askless_engines.runtime.performance import (
    CalibrationPerformance,
    EstimatePerformance,
    PerformanceModel,
)
from askless_engines.runtime.provenance import Provenance
from askless_engines.runtime.state import StateEvaluator
from askless_engines.runtime.targets import create_evaluator, get_runtime_strategy
from askless_engines.runtime.validation import format_error, validate_request

CURRENT_FORMAT: Final = 2

_STALE_PERFORMANCE_NOTE = (
    "The model or rule was changed after its error rates were measured, so they were discarded."
)


class Calibration(Frozen):
    """An engine fitted to a dataset, with its stopping rule. It holds no respondent's rows."""

    format: Literal[1, 2] = CURRENT_FORMAT
    """Format 1 is read as format 2, which only adds scores, gates and several targets."""
    instrument: Instrument
    request: CalibrationRequest = Field(examples=[{"engine": "fixed", "target": {"cutoffs": [1]}}])
    """With every default filled in."""
    model: Json
    rule: Rule
    performance: CalibrationPerformance | EstimatePerformance | Json | None = Field(
        None, union_mode="left_to_right"
    )
    """Cross-validated, and shaped like the result of a simulation."""
    performance_digest: Omittable[str] = Field(None, max_length=64)
    """A digest of the model and rule that `performance` was measured on."""
    engine_comparison: Omittable[tuple[EngineCandidate, ...]] = Field(None, max_length=20)
    """If `auto` chose the engine: those that it considered."""
    bound_comparison: Omittable[BoundComparison] = None
    """If the sample is too small for the exact bound: the length under each method."""
    notes: tuple[Phrase, ...] = Field((), max_length=100)
    fitted_to: str | None = Field(None, max_length=64)
    """A digest of the calibration rows, by which a simulation detects that it is in-sample."""
    baseline: Baseline | None = None
    """A model of the calibration sample's answers, for drift detection."""
    provenance: SkipJsonSchema[Provenance] = Field("measured", exclude=True)
    """Where `performance` came from. Whoever loads the calibration sets it; no file holds it."""

    @field_validator("format")
    @classmethod
    def _upgrade_format(cls, _: int) -> int:
        """Migrate format 1. The default of every field that it lacks gives its behaviour."""
        return CURRENT_FORMAT

    @field_validator("request")
    @classmethod
    def _upgrade_request(cls, request: CalibrationRequest) -> CalibrationRequest:
        """Name the `bound_method` of error bounds, which in format 1 is always the exact one."""
        if request.stopping.max_miss_rate is None or request.stopping.bound_method:
            return request
        stopping = request.stopping.model_copy(update={"bound_method": "exact"})
        return request.model_copy(update={"stopping": stopping})

    @field_validator("performance", mode="wrap")
    @classmethod
    def _keep_unrecognized_performance(cls, value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        """Keep `value` as plain JSON if parsing would change it.

        Format 1 allows any object here. Sessions do not read it, so it must not prevent loading.
        """
        parsed = parse(value)
        is_converted = isinstance(value, dict) and isinstance(parsed, PerformanceModel)
        return value if is_converted and parsed.model_dump(mode="json") != value else parsed


def add_performance_digest(calibration: Calibration) -> Calibration:
    """Tie `performance`, if there is any, to the calibration's current model and rule."""
    if calibration.performance is None:
        return calibration
    return calibration.model_copy(update={"performance_digest": _compute_digest(calibration)})


def discard_stale_performance(calibration: Calibration) -> Calibration:
    """Remove `performance` if its digest is of another model or rule, with the notes quoting it."""
    digest = calibration.performance_digest
    if digest is None or digest == _compute_digest(calibration):
        return calibration
    return calibration.model_copy(
        update={
            "performance": None,
            "performance_digest": None,
            "engine_comparison": None,
            "bound_comparison": None,
            "notes": (_STALE_PERFORMANCE_NOTE,),
        }
    )


def find_skippable_alerts(calibration: Calibration) -> tuple[str, ...]:
    """Return the ids of the alerting items that a session might not ask."""
    always_ask = calibration.request.always_ask
    if always_ask is None:
        return ()
    alerting_item_ids = calibration.instrument.alerting_item_ids
    return tuple(item_id for item_id in alerting_item_ids if item_id not in always_ask)


def calibrate_fixed(instrument: Instrument, request: CalibrationRequest) -> Calibration:
    """Build the calibration of an engine that needs no data, such as `fixed`."""
    if get_capabilities(request.engine).needs_data:
        raise InputError(
            "dataset_required",
            f"Engine {request.engine} needs a dataset. Only `fixed`, and `irt` with `parameters`, "
            "run on an instrument alone.",
        )
    request = validate_request(request, instrument)
    thresholds = (Thresholds(),) * request.threshold_count
    return Calibration(
        instrument=instrument,
        request=request,
        model={},
        rule=Rule(thresholds=thresholds, max_items=request.stopping.max_items),
        notes=("It stops only when the answers given make the full score's result certain.",),
    )


def load_evaluator(calibration: Calibration) -> StateEvaluator:
    """Load the model for each target, or raise `InputError` if the calibration is inconsistent."""
    with _validate_calibration(calibration) as request:
        return create_evaluator(calibration.model, calibration.instrument, request)


def load_model(calibration: Calibration) -> Model:
    """Load the model as it was fitted, or raise `InputError` if the calibration is inconsistent."""
    with _validate_calibration(calibration) as request:
        view = build_fitting_view(calibration.instrument, request.all_targets)
        return get_engine(request.engine).load(calibration.model, *view)


@contextmanager
def _validate_calibration(calibration: Calibration) -> Iterator[CalibrationRequest]:
    """Yield the resolved request, and report a `ValueError` in the block as an `InputError`."""
    request = validate_request(calibration.request, calibration.instrument)
    try:
        if request.all_targets != calibration.request.all_targets:
            raise ValueError("its targets lack the `score` or the `direction` of their scores")
        _validate_rule(calibration.rule, request)
        if calibration.baseline is not None:
            calibration.baseline.check_instrument(calibration.instrument)
        yield request
    except ValueError as error:
        raise InputError(
            "invalid_calibration",
            f"This calibration cannot run: {format_error(error)}. "
            "Export it again, or calibrate anew.",
        ) from error


def _compute_digest(calibration: Calibration) -> str:
    """Compute the SHA-256 of everything that determines a session's items and result.

    Exported files hold it, so its input must not change. It detects edits, and is no signature.
    """
    request, rule, items = calibration.request, calibration.rule, calibration.instrument.items
    parts = [
        calibration.model_dump(mode="json", include={"model"}),
        [(pair.negative_below, pair.positive_above) for pair in rule.thresholds],
        [rule.max_items, rule.cut],
        [request.engine, request.always_ask, request.stopping.finish_positives],
        [request.target.cutoffs, request.target.outcome, request.target.positive],
        [(item.id, item.scores, item.alert_values) for item in items],
        *_list_scoring_parts(calibration),
        *_list_estimate_parts(calibration),
        *([request.stopping.bound_method] if request.stopping.is_extrapolated else []),
    ]
    # A JSON tool may rewrite 1.0 as 1.
    normalized = json.loads(json.dumps(parts), parse_int=float)
    return sha256(json.dumps(normalized, sort_keys=True).encode()).hexdigest()


def _list_scoring_parts(calibration: Calibration) -> list[object]:
    """List the digest's input that format 1 lacks: nothing, for one plain sum without gates."""
    instrument, parts = calibration.instrument, list[object]()
    plain_sum = (tuple(item.id for item in instrument.items if item.scored), "sum", 1, 0, "high")
    for index, target in enumerate(calibration.request.all_targets):
        score = instrument.get_score(target.score)
        definition = (score.items, score.method, score.multiplier, score.offset, score.direction)
        if index or definition != plain_sum:
            parts.append([definition, target.cutoffs])
    conditions = ((item.id, item.enable_when) for item in instrument.items)
    return [*parts, *([item_id, each.item, each.values] for item_id, each in conditions if each)]


def _list_estimate_parts(calibration: Calibration) -> list[object]:
    """List the settings of estimates and of minimum lengths, which format 1 lacks too."""
    request, rule = calibration.request, calibration.rule
    stopping, items = request.stopping, calibration.instrument.items
    parts = [
        request.target.estimate,
        rule.estimate_scales,
        rule.min_variance_reductions,
        stopping.max_standard_error,
        stopping.min_items,
        stopping.min_items_per_scale and [stopping.min_items_per_scale, *(i.scale for i in items)],
    ]
    return [parts] if any(part is not None for part in parts) else []


def _validate_rule(rule: Rule, request: CalibrationRequest) -> None:
    expected_count, limit = request.threshold_count, request.stopping.max_items
    if len(rule.thresholds) != expected_count:
        raise ValueError(
            f"its rule has {len(rule.thresholds)} `thresholds`, expected {expected_count}"
        )
    target_count = len(request.all_targets)
    for name in ("estimate_scales", "min_variance_reductions"):
        if (values := getattr(rule, name)) is not None and len(values) != target_count:
            raise ValueError(f"its rule has {len(values)} `{name}`, expected {target_count}")
    get_runtime_strategy(request.target).validate_rule(rule)
    if limit is not None and (rule.max_items is None or rule.max_items > limit):
        raise ValueError(
            f"its rule's `max_items` must be at most the request's {limit}, got {rule.max_items}"
        )
