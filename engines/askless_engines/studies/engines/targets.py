"""How engines are compared for each kind of target: the error, the rules and the requirement."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import ceil
from typing import ClassVar

import numpy as np

from askless_engines.calibration.cross_validation import CrossValidationFits
from askless_engines.calibration.pipeline import replace_stopping, tune_final_rule
from askless_engines.calibration.tuning import (
    THRESHOLD_GRID,
    YOUDEN_TOLERANCE,
    build_symmetric_rule,
    find_outcome_cut,
)
from askless_engines.config.request import (
    DEFAULT_FALSE_ALARM_RATE,
    DEFAULT_MISS_RATE,
    Stopping,
    Target,
    TargetKind,
)
from askless_engines.config.rule import Rule
from askless_engines.core.arrays import Floats, Mask
from askless_engines.data.instrument import MAX_ITEMS, Instrument
from askless_engines.evaluation.replay import SessionResults
from askless_engines.evaluation.targets import measure_performance
from askless_engines.registry import get_engine
from askless_engines.runtime.performance import Performance
from askless_engines.stats.metrics import compute_roc_curve
from askless_engines.studies.engines.results import ErrorIntervals, ScreenerPerformance

_CURVE_UNCERTAINTIES = THRESHOLD_GRID[::-7]
# The lengths on an outcome's curve, as multiples of the common length.
_CURVE_LENGTH_FACTORS = (0.15, 0.3, 0.5, 0.75, 1, 1.5, 2)


@dataclass(frozen=True)
class ComparisonStrategy(ABC):
    """The `engines` study's behaviour for one kind of target."""

    target: Target

    error_tolerance: ClassVar[float]
    """How far above the lowest cross-validated error the recommended engine's may be."""
    error_note: ClassVar[str | None]
    """A definition of the error for table notes, if its label needs one."""

    @property
    @abstractmethod
    def error_label(self) -> str:
        """The name of `ScreenerPerformance.error` in the report."""

    @property
    @abstractmethod
    def accuracy_statistics(self) -> tuple[str, ...]:
        """The fields of `Performance` whose mean is 1 minus the error."""

    @abstractmethod
    def is_engine_supported(self, name: str) -> bool:
        """Return whether the engine `name` can be calibrated for the target."""

    @abstractmethod
    def build_stopping(self, mean_items: float) -> Stopping:
        """Build the stopping criteria for a comparison at `mean_items`."""

    @abstractmethod
    def build_curve_rules(self, fits: CrossValidationFits, mean_items: float) -> list[Rule]:
        """Build the rules of an engine's curve, from least to most conservative."""

    @abstractmethod
    def is_acceptable(self, performance: Performance) -> bool:
        """Return whether an engine with this test performance may be recommended."""

    @abstractmethod
    def get_item_weights(self, covariances: Floats, instrument: Instrument) -> Floats:
        """Return each item's weight in a fixed form's sum, given its covariance with the label."""

    @abstractmethod
    def find_form_cut(self, labels: Mask, totals: Floats) -> float:
        """Find the cut on a fixed form's `totals` against `labels`, as for an engine."""

    @abstractmethod
    def describe_selection(self) -> str:
        """Return a clause for the engines among which the shortest is recommended."""

    @abstractmethod
    def describe_rejection(self, engine_labels: str) -> str:
        """Return why the listed engines are not acceptable."""

    def measure_sessions(self, results: SessionResults, labels: Mask) -> ScreenerPerformance:
        """Compute the performance of `results` against the true `labels`, with its error."""
        return self.add_error(measure_performance(results, labels, self.target))

    def add_error(self, performance: Performance) -> ScreenerPerformance:
        """Extend `performance` with the error. Its interval averages the statistics' bounds."""
        estimates = [performance.get_estimate(name) for name in self.accuracy_statistics]
        accuracy, low, high = np.array(estimates).mean(axis=0).tolist()
        intervals = ErrorIntervals.from_base(performance.intervals, error=(1 - high, 1 - low))
        return ScreenerPerformance.from_base(performance, error=1 - accuracy, intervals=intervals)


class CutoffComparison(ComparisonStrategy):
    """The error is the misclassification rate, and the default error bounds must hold."""

    # Every acceptable engine meets the same error bounds, so length alone decides.
    error_tolerance = np.inf
    error_note = None

    @property
    def error_label(self) -> str:
        return "Wrong band" if len(self.target.cutoffs) > 1 else "Misclassified"

    @property
    def accuracy_statistics(self) -> tuple[str, ...]:
        return ("band_accuracy" if len(self.target.cutoffs) > 1 else "accuracy",)

    def is_engine_supported(self, name: str) -> bool:
        return True

    def build_stopping(self, mean_items: float) -> Stopping:
        return Stopping(mean_items=mean_items)

    def build_curve_rules(self, fits: CrossValidationFits, mean_items: float) -> list[Rule]:
        return [build_symmetric_rule(fits.request, value) for value in _CURVE_UNCERTAINTIES]

    def is_acceptable(self, performance: Performance) -> bool:
        return all(
            rates.intervals.miss_rate[0] <= DEFAULT_MISS_RATE
            and rates.intervals.false_alarm_rate[0] <= DEFAULT_FALSE_ALARM_RATE
            for rates in performance.cutoffs or (performance,)
        )

    def get_item_weights(self, covariances: Floats, instrument: Instrument) -> Floats:
        # The sum score defines each item's direction.
        return np.array([item.scored for item in instrument.items], dtype=float)

    def find_form_cut(self, labels: Mask, totals: Floats) -> float:
        cuts, sensitivities, false_alarm_rates = compute_roc_curve(labels, totals)
        # The number of correct results gained over classifying everyone as negative.
        gains = sensitivities * labels.sum() - false_alarm_rates * (~labels).sum()
        best = int(gains.argmax())
        return float(cuts[best : best + 2].mean()) if gains[best] > 0 else np.inf

    def describe_selection(self) -> str:
        return "did not clearly break an error limit on the people tested"

    def describe_rejection(self, engine_labels: str) -> str:
        return (
            "Ruled out, for clearly breaking an error bound on the people tested: "
            f"{engine_labels}. Those people may differ from the calibration sample."
        )


class OutcomeComparison(ComparisonStrategy):
    """The error is balanced, because outcomes are often rare. The AUC must exceed 0.5."""

    # Balanced error is (1 - Youden's index) / 2.
    error_tolerance = YOUDEN_TOLERANCE / 2
    error_note = "Balanced error is the mean of missed cases and false alarms."

    @property
    def error_label(self) -> str:
        return "Balanced error"

    @property
    def accuracy_statistics(self) -> tuple[str, ...]:
        return "sensitivity", "specificity"

    def is_engine_supported(self, name: str) -> bool:
        return get_engine(name).predicts_outcomes

    def build_stopping(self, mean_items: float) -> Stopping:
        # Score bounds never settle an outcome, so without a limit a few sessions ask every item.
        return Stopping(mean_items=mean_items, max_items=min(ceil(2 * mean_items), MAX_ITEMS))

    def build_curve_rules(self, fits: CrossValidationFits, mean_items: float) -> list[Rule]:
        min_length = max(len(fits.request.always_ask or ()), 1)
        max_length = len(fits.ground_truth.responses.instrument.items)
        lengths = np.clip(mean_items * np.array(_CURVE_LENGTH_FACTORS), min_length, max_length)
        return [
            tune_final_rule(replace_stopping(fits, self.build_stopping(length)))
            for length in np.unique(lengths).tolist()
        ]

    def is_acceptable(self, performance: Performance) -> bool:
        return performance.intervals.auc[0] > 0.5

    def get_item_weights(self, covariances: Floats, instrument: Instrument) -> Floats:
        return np.asarray(np.sign(covariances))

    def find_form_cut(self, labels: Mask, totals: Floats) -> float:
        return find_outcome_cut(labels, totals)

    def describe_selection(self) -> str:
        return "beat chance on the people tested and had about the lowest balanced error"

    def describe_rejection(self, engine_labels: str) -> str:
        return f"Ruled out, for not clearly beating chance on the people tested: {engine_labels}."


_STRATEGIES: dict[TargetKind, type[ComparisonStrategy]] = {
    "cutoffs": CutoffComparison,
    "outcome": OutcomeComparison,
}


def get_comparison_strategy(target: Target) -> ComparisonStrategy:
    """Return the strategy for the kind of `target`."""
    return _STRATEGIES[target.kind](target)
