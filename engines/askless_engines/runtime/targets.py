"""How each kind of target runs: its validation, state evaluator and stopping policy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from askless_engines.config.projection import project_target
from askless_engines.config.request import (
    DEFAULT_FALSE_ALARM_RATE,
    DEFAULT_MISS_RATE,
    CalibrationRequest,
    Stopping,
    Target,
    TargetKind,
    get_threshold_columns,
)
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.contract import Json
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import DEFAULT_POSITIVE
from askless_engines.registry import engine_names, get_capabilities, get_engine
from askless_engines.runtime.bounds import ErrorBounds
from askless_engines.runtime.estimate_target import EstimatePolicy, EstimateStateEvaluator
from askless_engines.runtime.results import Result
from askless_engines.runtime.state import (
    CutoffStateEvaluator,
    OutcomeStateEvaluator,
    StateEvaluator,
    find_required_items,
)
from askless_engines.runtime.stopping import OutcomePolicy, StoppingPolicy

_ESTIMATE_FIELDS = ("max_standard_error", "min_variance_reduction", "min_items_per_scale")
_RESULT_FIELDS = (
    "max_miss_rate",
    "max_false_alarm_rate",
    "certainty",
    "mean_items",
    "min_sensitivity",
)
_CUTOFF_ADVICE = {
    "high": "above the lowest score and no higher than the highest",
    "low": "below the highest score and no lower than the lowest",
}


@dataclass(frozen=True)
class RuntimeStrategy(ABC):
    """The runtime layer's behaviour for one kind of target."""

    target: Target

    evaluator_class: ClassVar[type[StateEvaluator]]
    policy_class: ClassVar[type[StoppingPolicy]]
    classifies: ClassVar[bool] = True
    """Whether a session has a result, so that performance consists of error rates."""
    uses_sum_score: ClassVar[bool]
    """Whether the true label follows from the sum score, so that a full form reveals it."""
    counts_declined_items: ClassVar[bool]
    """Whether a declined item counts toward `max_items`."""
    bounding_advice: ClassVar[str]
    """A sentence on how to request a bound on missed cases."""

    @abstractmethod
    def validate_engine(self, name: str) -> None:
        """Raise `InputError` unless the engine `name` supports the target."""

    @abstractmethod
    def validate_instrument(self, instrument: Instrument) -> None:
        """Raise `InputError` unless the target is meaningful for `instrument`."""

    @abstractmethod
    def resolve_stopping(self, stopping: Stopping) -> Stopping:
        """Return `stopping` with its defaults, or raise `InputError` if it does not apply."""

    @abstractmethod
    def validate_rule(self, rule: Rule) -> None:
        """Raise `ValueError` unless a stored `rule` is valid for the target."""

    @abstractmethod
    def describe_target(self) -> str:
        """Return a short label for the target."""

    @abstractmethod
    def describe_positive(self) -> str:
        """Return what a positive result means, as a noun phrase."""

    @abstractmethod
    def get_error_bounds(self, stopping: Stopping) -> ErrorBounds:
        """Return the bounds that `stopping` sets on the error rates."""

    @abstractmethod
    def is_rule_exact(self, rule: Rule, instrument: Instrument) -> bool:
        """Return whether `rule` gives the true label to everyone who answers, with any model."""

    @abstractmethod
    def find_reachable_results(
        self, rule: Rule, instrument: Instrument, request: CalibrationRequest
    ) -> set[Result]:
        """Return the results, other than undetermined, that `rule` does not rule out."""


class CutoffRuntime(RuntimeStrategy):
    evaluator_class = CutoffStateEvaluator
    policy_class = StoppingPolicy
    uses_sum_score = True
    counts_declined_items = True
    bounding_advice = "Otherwise calibrate again with limits on missed cases and false alarms."

    def validate_engine(self, name: str) -> None:
        """Accept every engine."""

    def validate_instrument(self, instrument: Instrument) -> None:
        projection, view = project_target(instrument, self.target)
        min_points, max_points = (terms.sum() for terms in projection.unanswered_bounds)
        name = f"{self.target.score} of {instrument.id}" if self.target.score else instrument.id
        for cutoff, points in zip(self.target.cutoffs, view.target.cutoffs, strict=True):
            if not min_points < points <= max_points:
                subject = "Nobody can reach" if points > max_points else "Everybody reaches"
                low, high = projection.score_range
                raise InputError(
                    "cutoff_out_of_range",
                    f"{subject} the cutoff {cutoff}: scores on {name} run from {low:.10g} to "
                    f"{high:.10g}. Choose a cutoff {_CUTOFF_ADVICE[projection.score.direction]}.",
                )
        if len(set(view.target.cutoffs)) < len(view.target.cutoffs):
            raise InputError(
                "cutoff_out_of_range",
                f"Two of the cutoffs {list(self.target.cutoffs)} are reached by the same scores, "
                f"which come in steps of {float(abs(projection.slope)):.4g}. Leave one out.",
            )

    def resolve_stopping(self, stopping: Stopping) -> Stopping:
        _reject_fields(stopping, _ESTIMATE_FIELDS, "is for a target with `estimate`")
        if stopping.min_sensitivity is not None:
            raise InputError(
                "unsupported_stopping",
                "`min_sensitivity` is for an outcome. With cutoffs, use `max_miss_rate`.",
            )
        if stopping.certainty is not None or stopping.mean_items is not None:
            return stopping
        defaults = {
            "max_miss_rate": DEFAULT_MISS_RATE,
            "max_false_alarm_rate": DEFAULT_FALSE_ALARM_RATE,
            "bound_method": "exact",
        }
        return Stopping.model_validate(defaults | stopping.model_dump(exclude_none=True))

    def validate_rule(self, rule: Rule) -> None:
        if rule.cut is not None:
            raise ValueError(f"its rule must have no `cut` for cutoffs, got {rule.cut}")
        for pair in rule.thresholds:
            if not pair.negative_below <= 0.5 <= pair.positive_above:
                raise ValueError(
                    "its rule would stop on the less likely result: thresholds must enclose 0.5, "
                    f"got {pair.negative_below} and {pair.positive_above}"
                )

    def describe_target(self) -> str:
        cutoffs = self.target.cutoffs
        if len(cutoffs) == 1:
            return f"Score of {self.target.describe_score(cutoffs[0])}"
        suffix = f" on {self.target.score}" if self.target.score else ""
        return f"Bands at {', '.join(map(str, cutoffs))}{suffix}"

    def describe_positive(self) -> str:
        return f"a full score of {self.target.describe_score(self.target.cutoffs[0])}"

    def get_error_bounds(self, stopping: Stopping) -> ErrorBounds:
        return {
            "miss_rate": stopping.max_miss_rate,
            "false_alarm_rate": stopping.max_false_alarm_rate,
        }

    def is_rule_exact(self, rule: Rule, instrument: Instrument) -> bool:
        is_limited = rule.max_items is not None and rule.max_items < len(instrument.items)
        return not is_limited and all(pair == Thresholds() for pair in rule.thresholds)

    def find_reachable_results(
        self, rule: Rule, instrument: Instrument, request: CalibrationRequest
    ) -> set[Result]:
        projection, view = project_target(instrument, self.target)
        columns = get_threshold_columns(request.all_targets)[request.all_targets.index(self.target)]
        cutoff, pair = view.target.cutoffs[0], rule.thresholds[columns.start]
        has_model = get_capabilities(request.engine).needs_data
        score_span = _compute_max_score_span(rule, projection, request, in_order=not has_model)
        highest_min_score = sum(map(min, projection.points)) + score_span
        lowest_max_score = sum(map(max, projection.points)) - score_span
        is_reachable: dict[Result, bool] = {
            "eligible": highest_min_score >= cutoff or (has_model and pair.positive_above < 1),
            "not_eligible": lowest_max_score < cutoff or (has_model and pair.negative_below > 0),
        }
        return {result for result in is_reachable if is_reachable[result]}


class OutcomeRuntime(RuntimeStrategy):
    evaluator_class = OutcomeStateEvaluator
    policy_class = OutcomePolicy
    uses_sum_score = False
    counts_declined_items = False
    bounding_advice = "Otherwise run it again with a minimum share of cases to find."

    def validate_engine(self, name: str) -> None:
        if not get_engine(name).predicts_outcomes:
            raise InputError(
                "unsupported_target",
                f"Engine {name} cannot predict an outcome. Use `auto`, `lscat` or `tree`.",
            )

    def validate_instrument(self, instrument: Instrument) -> None:
        """Accept every instrument."""

    def resolve_stopping(self, stopping: Stopping) -> Stopping:
        _reject_fields(stopping, _ESTIMATE_FIELDS, "is for a target with `estimate`")
        if stopping.max_miss_rate is not None or stopping.max_false_alarm_rate is not None:
            raise InputError(
                "unsupported_stopping",
                "`max_miss_rate` and `max_false_alarm_rate` need cutoffs: even the full form "
                "misclassifies an outcome. Use `min_sensitivity`.",
            )
        return stopping

    def validate_rule(self, rule: Rule) -> None:
        if rule.cut is None:
            raise ValueError("its rule must have a `cut` for an outcome")

    def describe_target(self) -> str:
        positive = DEFAULT_POSITIVE if self.target.positive is None else self.target.positive
        return f"{self.target.outcome} is {positive}"

    def describe_positive(self) -> str:
        return f"a prediction that {self.describe_target()}"

    def get_error_bounds(self, stopping: Stopping) -> ErrorBounds:
        sensitivity = stopping.min_sensitivity
        miss_rate = None if sensitivity is None else 1 - sensitivity
        return {"miss_rate": miss_rate, "false_alarm_rate": None}

    def is_rule_exact(self, rule: Rule, instrument: Instrument) -> bool:
        return False

    def find_reachable_results(
        self, rule: Rule, instrument: Instrument, request: CalibrationRequest
    ) -> set[Result]:
        return {"eligible", "not_eligible"}


class EstimateRuntime(RuntimeStrategy):
    evaluator_class = EstimateStateEvaluator
    policy_class = EstimatePolicy
    classifies = False
    uses_sum_score = False
    counts_declined_items = True
    bounding_advice = "To bound missed cases, calibrate with cutoffs."

    def validate_engine(self, name: str) -> None:
        metric = self.target.estimate
        if metric not in get_capabilities(name).estimates:
            get_engine(name)  # An unknown name has its own error.
            engines = [
                each for each in engine_names() if metric in get_capabilities(each).estimates
            ]
            raise InputError(
                "unsupported_target",
                f"Engine {name} cannot estimate `{metric}`. Use {' or '.join(engines)}.",
            )

    def validate_instrument(self, instrument: Instrument) -> None:
        projection = ScoreProjection(instrument, self.target.score)
        low, high = projection.score_range
        if low == high:
            raise InputError(
                "invalid_target",
                f"Score {projection.score.id} is always {low:.10g}, so there is nothing to "
                "estimate. Mark its items as scored.",
            )

    def resolve_stopping(self, stopping: Stopping) -> Stopping:
        advice = "Use `max_standard_error`, `min_variance_reduction` or `max_items`"
        _reject_fields(stopping, _RESULT_FIELDS, f"does not apply to an `estimate`. {advice}")
        return stopping

    def validate_rule(self, rule: Rule) -> None:
        if rule.cut is not None:
            raise ValueError(f"its rule must have no `cut` for an estimate, got {rule.cut}")

    def describe_target(self) -> str:
        label = "Estimated T-score" if self.target.estimate == "theta" else "Estimated score"
        return f"{label} on {self.target.score}" if self.target.score else label

    def describe_positive(self) -> str:
        return f"nothing: it only estimates the score ({self.describe_target()})"

    def get_error_bounds(self, stopping: Stopping) -> ErrorBounds:
        return {"miss_rate": None, "false_alarm_rate": None}

    def is_rule_exact(self, rule: Rule, instrument: Instrument) -> bool:
        return False

    def find_reachable_results(
        self, rule: Rule, instrument: Instrument, request: CalibrationRequest
    ) -> set[Result]:
        return set()


def _reject_fields(stopping: Stopping, names: Sequence[str], reason: str) -> None:
    """Raise `InputError` if `stopping` sets any of the fields `names`."""
    for name in names:
        if getattr(stopping, name) is not None:
            raise InputError("unsupported_stopping", f"`{name}` {reason}.")


def _compute_max_score_span(
    rule: Rule, projection: ScoreProjection, request: CalibrationRequest, *, in_order: bool
) -> int:
    """Compute by how many points the items of one session can narrow the score range.

    Args:
        in_order: Whether scored items are asked in instrument order, and not in any order.
    """
    spans = np.array([max(points) - min(points) for points in projection.points])
    if projection.gates:  # One answer to a gate can settle many items.
        return int(spans.sum())
    is_required = find_required_items(projection.source, request)
    optional = spans[(spans > 0) & ~is_required].tolist()
    if not in_order:
        optional.sort(reverse=True)
    optional_count = max((rule.max_items or len(spans)) - int(is_required.sum()), 0)
    return int(spans[is_required].sum() + sum(optional[:optional_count]))


_STRATEGIES: dict[TargetKind, type[RuntimeStrategy]] = {
    "cutoffs": CutoffRuntime,
    "outcome": OutcomeRuntime,
    "estimate": EstimateRuntime,
}


def get_runtime_strategy(target: Target) -> RuntimeStrategy:
    return _STRATEGIES[target.kind](target)


def create_evaluator(
    model: Json, instrument: Instrument, request: CalibrationRequest
) -> StateEvaluator:
    """Load the stored `model` for each target of `request`, and create their state evaluator."""
    engine = get_engine(request.engine)
    views = (project_target(instrument, target).view for target in request.all_targets)
    models = [engine.load(model, *view) for view in views]
    return get_runtime_strategy(request.target).evaluator_class(models, instrument, request)


def create_policy(rule: Rule, request: CalibrationRequest) -> StoppingPolicy:
    """Create the stopping policy for the targets of `request`."""
    return get_runtime_strategy(request.target).policy_class(rule, request)


def describe_targets(targets: Sequence[Target]) -> str:
    """Return a short label for all `targets`."""
    return "; ".join(get_runtime_strategy(target).describe_target() for target in targets)
