"""Compares the final estimates of simulated sessions with the values of the full form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import Answers, Floats, Ints, Mask
from askless_engines.core.estimation import Estimates
from askless_engines.data.instrument import Instrument
from askless_engines.evaluation.performance import compute_exposure, summarize_lengths
from askless_engines.evaluation.replay import ItemOrder, mask_unasked_items
from askless_engines.runtime.estimates import Posterior, TargetEstimator
from askless_engines.runtime.performance import (
    EstimateAccuracy,
    EstimateErrors,
    EstimateGroup,
    EstimateIntervals,
    EstimatePerformance,
    Performance,
    PerformanceT,
)
from askless_engines.runtime.state import StateEvaluation, StateEvaluator
from askless_engines.stats.metrics import Z_95, compute_rate_interval

_GROUP_COUNT = 10
_CELLS_PER_BATCH = 100_000
# Two computations of one full form's value can differ by floating-point rounding.
_MAX_ROUNDING_ERROR = 1e-9


@dataclass(frozen=True, eq=False)
class EstimateSample:
    """One target's final estimates and full-form values, in the engine's units, by session."""

    estimator: TargetEstimator
    posterior: Posterior
    references: Floats
    scales: Floats
    """The factor by which each session's interval is widened."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].estimator,
            Posterior.concatenate([part.posterior for part in parts]),
            np.concatenate([part.references for part in parts]),
            np.concatenate([part.scales for part in parts]),
        )

    @property
    def is_measurable(self) -> Mask:
        """Whether each session has both an estimate and a full form."""
        return np.asarray(np.isfinite(self.posterior.means + self.references))

    @property
    def is_shortened(self) -> Mask:
        """Whether each measurable session left an item unasked that could change its score."""
        return self.is_measurable & (self.posterior.min_points < self.posterior.max_points)

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)(
            self.estimator, self.posterior.take(rows), self.references[rows], self.scales[rows]
        )

    def rescale(self, scale: float) -> Self:
        """Return the same sessions with every interval widened by `scale`."""
        return replace(self, scales=np.full(len(self.scales), scale))

    def widen_intervals(self) -> Estimates:
        return self.estimator.widen_intervals(self.posterior, self.scales)

    def count_covered(self) -> int:
        """Count the intervals that contain the full form's value."""
        _, _, lows, highs = self.widen_intervals()
        return int(((lows <= self.references) & (self.references <= highs)).sum())


def collect_estimates(
    evaluator: StateEvaluator, answers: Answers, item_order: ItemOrder, states: StateEvaluation
) -> list[EstimateSample]:
    """Return each target's sample, unwidened, or nothing if the engine gives no estimates.

    Args:
        answers: The recorded rows that the sessions replayed.
        item_order: The items that each session asked.
        states: The final state of each session.
    """
    if not evaluator.estimators:
        return []
    batches = []
    for rows in np.array_split(np.arange(len(answers)), 1 + answers.size // _CELLS_PER_BATCH):
        asked = mask_unasked_items(answers[rows], item_order[rows] > 0)
        posteriors = evaluator.compute_posteriors(asked, states.take(rows))
        filled, scales = evaluator.gates.fill_answers(answers[rows]), np.ones(len(rows))
        batches.append(
            [
                EstimateSample(estimator, posterior, estimator.compute_references(filled), scales)
                for estimator, posterior in zip(evaluator.estimators, posteriors, strict=True)
            ]
        )
    return concatenate_samples(batches)


def concatenate_samples(parts: Sequence[Sequence[EstimateSample]]) -> list[EstimateSample]:
    """Join groups of sessions, each of which has a sample for every target."""
    return [EstimateSample.concatenate(samples) for samples in zip(*parts, strict=True)]


def measure_accuracy(sample: EstimateSample, lengths: Ints) -> EstimateAccuracy | None:
    """Compute the errors of the estimates, or return None if no session has one to compare."""
    rows = sample.is_measurable
    if not rows.any():
        return None
    is_shortened = sample.is_shortened
    return EstimateAccuracy.from_base(
        _measure_errors(sample.take(rows)),
        metric=sample.estimator.reported_metric,
        items=summarize_lengths(lengths[rows]),
        shortened=_measure_errors(sample.take(is_shortened)) if is_shortened.any() else None,
    )


def add_estimate_accuracy(
    performance: PerformanceT, samples: Sequence[EstimateSample], lengths: Ints
) -> PerformanceT:
    """Add `estimate` to the performance of each target. At the top level it is the first's."""
    accuracies = [measure_accuracy(sample, lengths) for sample in samples]
    if not accuracies:
        return performance
    updates: dict[str, object] = {"estimate": accuracies[0]}
    if performance.targets is not None:
        parts: Sequence[Performance] = performance.targets
        updates["targets"] = tuple(
            part.from_base(part, estimate=accuracy)
            for part, accuracy in zip(parts, accuracies, strict=True)
        )
    return performance.from_base(performance, **updates)


def measure_estimate_targets(
    samples: Sequence[EstimateSample],
    item_order: ItemOrder,
    instrument: Instrument,
    request: CalibrationRequest,
) -> EstimatePerformance | None:
    """Compute the performance of estimate targets, or return None if one has no estimate."""
    lengths, parts = (item_order > 0).sum(axis=1), []
    for target, sample in zip(request.all_targets, samples, strict=True):
        if (accuracy := measure_accuracy(sample, lengths)) is None:
            return None
        rows = sample.is_measurable
        parts.append(
            EstimateAccuracy.from_base(
                accuracy,
                score_id=instrument.get_score(target.score).id if request.targets else None,
                by_score=_summarize_by_score(sample.take(rows), lengths[rows]),
            )
        )
    return EstimatePerformance.from_base(
        parts[0],
        exposure=compute_exposure(item_order, instrument),
        targets=parts if request.targets else None,
    )


def _compute_errors(values: Floats, references: Floats) -> Floats:
    errors = values - references
    return np.where(np.abs(errors) < _MAX_ROUNDING_ERROR, 0.0, errors)


def _measure_errors(sample: EstimateSample) -> EstimateErrors:
    estimates, convert = sample.widen_intervals(), sample.estimator.to_reported
    values, references = convert(estimates.means), convert(sample.references)
    errors, covered_count = _compute_errors(values, references), sample.count_covered()
    mean_square = float((errors**2).mean())
    margin = Z_95 * float((errors**2).std()) / len(errors) ** 0.5
    has_variance = np.ptp(values) > 0 and np.ptp(references) > 0
    return EstimateErrors(
        respondents=len(errors),
        bias=float(errors.mean()),
        mae=float(np.abs(errors).mean()),
        rmse=mean_square**0.5,
        correlation=float(np.corrcoef(values, references)[0, 1]) if has_variance else None,
        coverage=covered_count / len(errors),
        mean_width=float(np.abs(convert(estimates.highs) - convert(estimates.lows)).mean()),
        intervals=EstimateIntervals(
            rmse=(max(mean_square - margin, 0) ** 0.5, (mean_square + margin) ** 0.5),
            coverage=compute_rate_interval(covered_count, len(errors)),
        ),
    )


def _summarize_by_score(sample: EstimateSample, lengths: Ints) -> list[EstimateGroup]:
    """Group the sessions by the full form's value, in bins of equal width."""
    convert = sample.estimator.to_reported
    references = convert(sample.references)
    errors = _compute_errors(convert(sample.widen_intervals().means), references)
    inner_edges = np.linspace(references.min(), references.max(), _GROUP_COUNT + 1)[1:-1]
    bins = inner_edges.searchsorted(references)
    return [
        EstimateGroup(
            score=float(references[rows].min()),
            through=float(references[rows].max()),
            respondents=int(rows.sum()),
            items=float(lengths[rows].mean()),
            bias=float(errors[rows].mean()),
            rmse=float((errors[rows] ** 2).mean() ** 0.5),
        )
        for rows in (bins == index for index in np.unique(bins))
    ]
