"""How each kind of target is calibrated: its data requirements, tuning, notes and wording."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from askless_engines.calibration import requirements, tuning
from askless_engines.calibration.error_bounds import build_bound_notes, tune_error_bounds
from askless_engines.calibration.estimates import compute_relative_error, tune_estimate_rule
from askless_engines.calibration.tuning import TuningData
from askless_engines.config.request import CalibrationRequest, TargetKind
from askless_engines.config.rule import Rule
from askless_engines.contract import Json
from askless_engines.core.arrays import Mask
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.evaluation.ground_truth import GroundTruth
from askless_engines.registry import get_capabilities
from askless_engines.report.formatting import format_percentage
from askless_engines.runtime.estimate_target import build_estimate_rule
from askless_engines.runtime.performance import CurvePoint, Performance
from askless_engines.runtime.targets import create_evaluator

_MAX_MISSING_RATE_WITHOUT_NOTE = 0.05


@dataclass(frozen=True)
class CalibrationStrategy(ABC):
    """The calibration layer's behaviour for one kind of target."""

    request: CalibrationRequest
    """With its defaults filled in."""

    disabled_threshold_label: ClassVar[str]
    """When a session stops on a side whose threshold cannot be crossed."""

    @property
    @abstractmethod
    def is_tuned_on_errors(self) -> bool:
        """Whether tuning uses the labels, and so needs rows that the model was not fitted to."""

    @abstractmethod
    def validate_sample(self, ground_truth: GroundTruth) -> None:
        """Raise `InputError` unless the dataset can support the request."""

    @abstractmethod
    def get_training_cases(self, labels: Mask) -> Mask | None:
        """Return `Training.cases` for rows with these `labels`."""

    @abstractmethod
    def compute_curve(self, data: TuningData, progress: Progress) -> list[CurvePoint] | None:
        """Compute the performance of other rules, or return None if it is not reported."""

    @abstractmethod
    def validate_tuned_rule(self, data: TuningData, rule: Rule) -> None:
        """Raise `InputError` if the final model is useless under `rule`."""

    @abstractmethod
    def build_rule_notes(self, data: TuningData, rule: Rule) -> list[str]:
        """Return the notes on the tuned `rule`."""

    @abstractmethod
    def build_sample_notes(self, ground_truth: GroundTruth, row_count: int) -> list[str]:
        """Return the notes on a dataset that had `row_count` rows before it was labelled."""

    @abstractmethod
    def build_performance_notes(self, performance: Performance) -> list[str]:
        """Return the warnings about the cross-validated error rates."""

    @abstractmethod
    def describe_thresholds(self) -> list[str]:
        """Return a label for each pair of thresholds in the rule."""

    def compute_loss(self, data: TuningData, rule: Rule) -> float:
        """Compute the out-of-fold errors that count against an engine, as a proportion.

        `auto` chooses the shortest engine among those with about the lowest loss.
        """
        return 0.0

    @abstractmethod
    def tune_rule(self, data: TuningData) -> Rule:
        """Find the rule that satisfies `request.stopping`."""

    @abstractmethod
    def build_untuned_rule(self, model: Json, instrument: Instrument) -> Rule:
        """Build the rule of a stored `model` whose errors cannot be measured."""


class ThresholdCalibration(CalibrationStrategy):
    """The rule consists of thresholds on probabilities."""

    def build_untuned_rule(self, model: Json, instrument: Instrument) -> Rule:
        return tuning.build_certainty_rule(self.request, self.request.stopping.certainty or 1)

    def tune_rule(self, data: TuningData) -> Rule:
        stopping = self.request.stopping
        if stopping.certainty is not None:
            return tuning.build_certainty_rule(self.request, stopping.certainty)
        if stopping.mean_items is not None:
            prior = self._get_prior(data)
            return tuning.tune_mean_length(data, self.request, stopping.mean_items, prior)
        return self._tune_default_rule(data)

    @abstractmethod
    def _tune_default_rule(self, data: TuningData) -> Rule:
        """Find the rule for a request with neither `certainty` nor `mean_items`."""

    @abstractmethod
    def _get_prior(self, data: TuningData) -> float:
        """Return the probability around which symmetric thresholds are placed."""


class CutoffCalibration(ThresholdCalibration):
    """By default, thresholds are tuned to meet error bounds."""

    disabled_threshold_label = "only when certain"

    @property
    def is_tuned_on_errors(self) -> bool:
        return self._has_error_bounds

    @property
    def _has_error_bounds(self) -> bool:
        return self.request.stopping.max_miss_rate is not None

    def validate_sample(self, ground_truth: GroundTruth) -> None:
        request = self.request
        for target in request.all_targets:
            requirements.require_cutoffs_in_range(ground_truth, target)
        if request.stopping.certainty is not None and get_capabilities(request.engine).needs_data:
            requirements.require_answered_items(
                ground_truth.training_responses,
                "no certainty can be trusted. Use the default stopping rule",
            )

    def get_training_cases(self, labels: Mask) -> None:
        return None

    def compute_curve(self, data: TuningData, progress: Progress) -> list[CurvePoint]:
        return tuning.compute_tradeoff_curve(data, self.request, progress)

    def validate_tuned_rule(self, data: TuningData, rule: Rule) -> None:
        """Accept every rule: the score bounds give both results without the model."""

    def build_rule_notes(self, data: TuningData, rule: Rule) -> list[str]:
        if not self._has_error_bounds:
            return []
        return build_bound_notes(rule, data.all_labels, self.request)

    def build_sample_notes(self, ground_truth: GroundTruth, row_count: int) -> list[str]:
        is_bounded = self._has_error_bounds and ground_truth.can_measure_errors
        if not is_bounded or not (item_ids := ground_truth.constant_items):
            return []
        items = ground_truth.responses.instrument.describe_items(item_ids)
        return [
            f"Every full form has the same answer to {items}. Such an item is always "
            "asked, since patients may answer it otherwise."
        ]

    def build_performance_notes(self, performance: Performance) -> list[str]:
        stopping, miss_rate = self.request.stopping, performance.miss_rate or 0
        percentage = format_percentage(miss_rate)
        if not self._has_error_bounds and miss_rate:
            criterion = "mean length" if stopping.certainty is None else "certainty"
            return [f"A {criterion} does not bound missed cases: this one misses {percentage}."]
        if stopping.max_miss_rate is not None and performance.undetermined.positives:
            comparison = "more than" if miss_rate > stopping.max_miss_rate else "within"
            return [
                f"Some sessions end undetermined. Counting those cases as missed, {percentage} "
                f"are missed, which is {comparison} the bound. A higher `max_items` leaves fewer."
            ]
        return []

    def describe_thresholds(self) -> list[str]:
        return [
            f"Score of {target.describe_score(cutoff)}"
            for target in self.request.all_targets
            for cutoff in target.cutoffs
        ]

    def compute_loss(self, data: TuningData, rule: Rule) -> float:
        """Add up the undetermined sessions and the errors that the request does not allow."""
        stopping, labels = self.request.stopping, data.out_of_fold.labels
        results = data.out_of_fold.simulate_rule(rule)
        is_wrong = ~np.where(labels, results.positive, results.negative)
        if stopping.max_miss_rate is None:
            return max(float(is_wrong.mean()) - (1 - (stopping.certainty or 1)), 0)
        miss_rates = (is_wrong & labels).sum(axis=0) / np.maximum(labels.sum(axis=0), 1)
        undetermined_rate = (~results.positive & ~results.negative).mean()
        return float(max(miss_rates.max() - stopping.max_miss_rate, 0) + undetermined_rate)

    def _tune_default_rule(self, data: TuningData) -> Rule:
        return tune_error_bounds(data, self.request.stopping)

    def _get_prior(self, data: TuningData) -> float:
        return 0.5


class OutcomeCalibration(ThresholdCalibration):
    """By default, the rule is tuned on Youden's index. Every rule gets a decision cut."""

    disabled_threshold_label = "never"

    @property
    def is_tuned_on_errors(self) -> bool:
        return True

    def validate_sample(self, ground_truth: GroundTruth) -> None:
        requirements.require_full_forms(ground_truth)
        requirements.require_both_classes(ground_truth, str(self.request.target.outcome))

    def get_training_cases(self, labels: Mask) -> Mask:
        return labels[:, 0]

    def compute_curve(self, data: TuningData, progress: Progress) -> None:
        return None

    def validate_tuned_rule(self, data: TuningData, rule: Rule) -> None:
        # Check the final rule, not the folds': their cuts may be on the other side of a tree leaf.
        results = data.final_model.simulate_rule(rule)
        if not results.positive.any() or not results.negative.any():
            raise InputError(
                "outcome_not_predicted",
                "To find enough cases, this screener would give everyone the same result. Check "
                "the outcome column, or set a lower `min_sensitivity`. For a tree, lower `cp` or "
                "use `balance`.",
            )

    def build_rule_notes(self, data: TuningData, rule: Rule) -> list[str]:
        return []

    def build_sample_notes(self, ground_truth: GroundTruth, row_count: int) -> list[str]:
        notes, responses = [], ground_truth.responses
        if unlabelled_count := row_count - len(responses):
            notes.append(f"{unlabelled_count:,} rows with a blank outcome were left out.")
        answers = ground_truth.training_responses.answers[ground_truth.evaluation_rows]
        missing_rate = float((answers < 0).mean())
        if missing_rate > _MAX_MISSING_RATE_WITHOUT_NOTE:
            notes.append(
                f"{format_percentage(missing_rate)} of answers are blank, and were tried as "
                "declined. Patients who answer every item may see other error rates: simulate on "
                "complete rows to find them."
            )
        return notes

    def build_performance_notes(self, performance: Performance) -> list[str]:
        return []

    def describe_thresholds(self) -> list[str]:
        return [str(self.request.target.outcome)]

    def tune_rule(self, data: TuningData) -> Rule:
        return tuning.tune_decision_cut(data, super().tune_rule(data), self.request.stopping)

    def compute_loss(self, data: TuningData, rule: Rule) -> float:
        return 1 - tuning.compute_youden_index(data, rule, self.request.stopping)

    def _tune_default_rule(self, data: TuningData) -> Rule:
        return tuning.tune_youden_index(data, self.request, self._get_prior(data))

    def _get_prior(self, data: TuningData) -> float:
        # The Youden cut of a well-calibrated probability is the prevalence.
        return float(data.all_labels.mean())


class EstimateCalibration(CalibrationStrategy):
    """The request determines the rule, except for the factors that widen the standard errors."""

    @property
    def is_tuned_on_errors(self) -> bool:
        return True

    def validate_sample(self, ground_truth: GroundTruth) -> None:
        requirements.require_answered_items(
            ground_truth.training_responses, "the score cannot be estimated"
        )

    def get_training_cases(self, labels: Mask) -> None:
        return None

    def compute_curve(self, data: TuningData, progress: Progress) -> None:
        return None

    def validate_tuned_rule(self, data: TuningData, rule: Rule) -> None:
        """Accept every rule."""

    def build_rule_notes(self, data: TuningData, rule: Rule) -> list[str]:
        return []

    def build_sample_notes(self, ground_truth: GroundTruth, row_count: int) -> list[str]:
        return []

    def build_performance_notes(self, performance: Performance) -> list[str]:
        return []

    def describe_thresholds(self) -> list[str]:
        return []

    def compute_loss(self, data: TuningData, rule: Rule) -> float:
        return compute_relative_error(data, rule, self.request.stopping.max_standard_error or 0)

    def tune_rule(self, data: TuningData) -> Rule:
        evaluator = data.final_model.parts[0].simulation.evaluator
        return tune_estimate_rule(data, build_estimate_rule(evaluator), self.request.stopping)

    def build_untuned_rule(self, model: Json, instrument: Instrument) -> Rule:
        return build_estimate_rule(create_evaluator(model, instrument, self.request))


_STRATEGIES: dict[TargetKind, type[CalibrationStrategy]] = {
    "cutoffs": CutoffCalibration,
    "outcome": OutcomeCalibration,
    "estimate": EstimateCalibration,
}


def get_calibration_strategy(request: CalibrationRequest) -> CalibrationStrategy:
    return _STRATEGIES[request.target.kind](request)
