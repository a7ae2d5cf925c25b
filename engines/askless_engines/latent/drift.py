"""Detect drift between a screener's patients and its calibration sample.

Item selection and stopping depend only on earlier answers. Under the calibration's population
model, every statistic here therefore has expectation 0, at any session length. A statistic is
flagged when its confidence interval lies outside a margin. The interval covers the sampling error
of both the sessions and the calibration, and the margin allows for model misfit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from askless_engines.core.arrays import Answers, Floats, Mask
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import MAX_ITEMS, Instrument
from askless_engines.data.scoring import Scoring
from askless_engines.frozen import Frozen
from askless_engines.latent.model import LatentClasses

StatisticKind = Literal["level", "spread", "item"]

MIN_SESSIONS = 50
# They sum to 0.01. All items share one level, so more items do not weaken the other two tests.
_SIGNIFICANCE_LEVELS = {"level": 0.005, "spread": 0.0025, "item": 0.0025}
# In standard deviations of the calibration population.
_MARGINS = {"level": 0.05, "spread": 0.1, "item": 0.3}
# Limits the correction for attenuation to a factor of 2.
_MIN_RELIABILITY = 0.5
_VARIANCE_PRIOR_WEIGHT = 10


class Baseline(Frozen):
    """A model of the calibration sample's answers. It contains none of the sample's rows."""

    population: LatentClasses
    answered: tuple[Annotated[int, Field(ge=0, le=10**9)], ...] = Field(max_length=MAX_ITEMS)
    """The number of respondents who answered each item."""

    def check_instrument(self, instrument: Instrument) -> None:
        """Raise `InputError` unless the item and option counts match those of `instrument`."""
        expected = tuple(len(item.options) for item in instrument.items)
        if self.population.option_counts != expected or len(self.answered) != len(expected):
            raise InputError(
                "invalid_model",
                f"The baseline does not have the items of {instrument.id}: expected option counts "
                f"{list(expected)}, got {list(self.population.option_counts)} in `population` "
                f"and {len(self.answered)} items in `answered`.",
            )


class DriftStatistic(Frozen):
    """One standardized difference between the sessions and the baseline."""

    kind: StatisticKind
    """`level` or `spread` of the sum score, or one `item`'s score given the other answers."""
    item: str | None = None
    sessions: int
    shift: float
    """In standard deviations of the calibration population."""
    interval: tuple[float, float]
    """The intervals of all statistics have a simultaneous confidence level of 99%."""
    margin: float

    @property
    def is_flagged(self) -> bool:
        """Whether the entire interval lies outside [-margin, margin]."""
        lower, upper = self.interval
        return lower > self.margin or upper < -self.margin

    def describe_shift(self) -> str:
        """Return a sentence that describes the shift to clinic staff."""
        if self.kind == "spread":
            comparison = "more" if self.shift > 0 else "less"
            return f"Patients' scores are {comparison} widely spread than in the calibration."
        direction = "higher" if self.shift > 0 else "lower"
        size = f"{abs(self.shift):.2f} standard deviations"
        if self.kind == "level":
            return f"Patients score {direction} than the calibration's respondents, by {size}."
        return f"Item {self.item} scores {direction} than the other answers predict, by {size}."


class DriftResult(Frozen):
    """The result of comparing sessions with a baseline."""

    sessions: int
    """The number of sessions with at least one answer."""
    flagged: bool
    reasons: tuple[str, ...]
    """A sentence for each flagged statistic."""
    signs: tuple[DriftStatistic, ...]
    """Every statistic. Empty with fewer than `MIN_SESSIONS` sessions."""


def check_drift(baseline: Baseline, instrument: Instrument, answers: Answers) -> DriftResult:
    """Test whether the sessions are consistent with the baseline population.

    Args:
        baseline: The calibration's population model.
        instrument: The instrument that the baseline was fitted to.
        answers: One row per session, shape (session_count, item_count). Include unfinished
            sessions: selecting on completion biases the statistics.
    """
    answers = answers[(answers >= 0).any(axis=1)]
    if len(answers) < MIN_SESSIONS:
        return DriftResult(sessions=len(answers), flagged=False, reasons=(), signs=())

    moments = _compute_score_moments(baseline, instrument, answers)
    baseline_size = max(*baseline.answered, 1)
    level, spread = _compute_sum_score_statistics(moments, baseline_size)
    item_statistics = list(_compute_item_statistics(moments, baseline, instrument, baseline_size))
    # Spread is measured around the baseline mean, so a shift in level also changes it.
    reportable = [level if level.is_flagged else spread, *item_statistics]
    reasons = tuple(statistic.describe_shift() for statistic in reportable if statistic.is_flagged)
    return DriftResult(
        sessions=len(answers),
        flagged=bool(reasons),
        reasons=reasons,
        signs=(level, spread, *item_statistics),
    )


@dataclass(frozen=True, eq=False)
class _ScoreMoments:
    """The sessions' item scores, and the moments of those scores under the baseline."""

    class_weights: Floats  # (class_count,)
    item_means: Floats  # (item_count, class_count)
    item_variances: Floats  # (item_count, class_count)
    posterior: Floats  # (session_count, class_count)
    observed_scores: Floats  # (session_count, item_count), NaN where missing
    is_missing: Mask  # (session_count, item_count)


class _SumScoreStatistics(NamedTuple):
    level: DriftStatistic
    spread: DriftStatistic


def _compute_score_moments(
    baseline: Baseline, instrument: Instrument, answers: Answers
) -> _ScoreMoments:
    model, scoring = baseline.population.arrays, Scoring.from_instrument(instrument)
    answers = scoring.gates.fill_answers(answers)  # as in the calibration's dataset
    means = np.einsum("jko,jo->jk", model.probabilities, scoring.scores)
    mean_squares = np.einsum("jko,jo->jk", model.probabilities, scoring.scores**2)
    return _ScoreMoments(
        class_weights=model.weights,
        item_means=means,
        item_variances=mean_squares - means**2,
        posterior=model.compute_posterior(answers),
        observed_scores=scoring.get_item_scores(answers),
        is_missing=answers < 0,
    )


def _compute_sum_score_statistics(
    moments: _ScoreMoments, baseline_size: int
) -> _SumScoreStatistics:
    """Compute the shifts in the level and the spread of the sum score.

    Level is the standardized sum score. Spread is the standardized absolute distance between the
    mean of the session's class and the population mean.
    """
    weights, posterior = moments.class_weights, moments.posterior
    class_means = moments.item_means.sum(axis=0)
    mean = class_means @ weights
    std = _compute_mixture_std(class_means, moments.item_variances.sum(axis=0), weights)

    observed_sums = np.nansum(moments.observed_scores, axis=1, keepdims=True)
    level_means = (observed_sums + moments.is_missing @ moments.item_means - mean) / std
    level_variances = moments.is_missing @ moments.item_variances / std**2
    levels = _estimate_z_scores(posterior, level_means, level_variances)

    distances = abs(class_means - mean) / std
    spread_means = (distances - distances @ weights) / _compute_mixture_std(distances, 0, weights)
    spreads = _estimate_z_scores(posterior, spread_means, 0)
    return _SumScoreStatistics(
        level=_build_statistic("level", levels, baseline_size),
        spread=_build_statistic("spread", spreads, baseline_size),
    )


def _compute_item_statistics(
    moments: _ScoreMoments, baseline: Baseline, instrument: Instrument, baseline_size: int
) -> Iterator[DriftStatistic]:
    """Yield the mean standardized residual of each scored item that has enough answers."""
    for index, item in enumerate(instrument.items):
        is_answered = ~moments.is_missing[:, index]
        if not item.scored or is_answered.sum() < MIN_SESSIONS or not baseline.answered[index]:
            continue
        means, variances = moments.item_means[index], moments.item_variances[index]
        expected_scores = moments.posterior[is_answered] @ means
        residuals = moments.observed_scores[is_answered, index] - expected_scores
        residuals /= _compute_mixture_std(means, variances, moments.class_weights)
        # Only baseline respondents who would have been asked this item inform its expectation.
        effective_size = min(baseline.answered[index], baseline_size * is_answered.mean())
        yield _build_statistic(
            "item", residuals, effective_size, item.id, comparison_count=len(instrument.items)
        )


def _estimate_z_scores(posterior: Floats, means: Floats, variances: Floats | float) -> Floats:
    """Compute each session's posterior mean of a z-score, corrected for attenuation.

    A short session shrinks a shift by its reliability, 1 - mean posterior variance, so the
    posterior means are divided by it.

    Args:
        posterior: P(class | answers), shape (session_count, class_count).
        means: The z-score's mean in each class, broadcastable to `posterior`.
        variances: The z-score's variance in each class, broadcastable to `posterior`.
    """
    posterior_means = (posterior * means).sum(axis=1)
    posterior_variances = (posterior * (variances + means**2)).sum(axis=1) - posterior_means**2
    reliability = 1 - posterior_variances.mean()
    return np.asarray(posterior_means / max(reliability, _MIN_RELIABILITY))


def _build_statistic(
    kind: StatisticKind,
    values: Floats,
    baseline_size: float,
    item_id: str | None = None,
    comparison_count: int = 1,
) -> DriftStatistic:
    """Return the mean of `values`, one per session, with a two-sample normal interval.

    The half-width is z * sqrt(variance * (1 / session_count + 1 / baseline_size)), where z has a
    Bonferroni correction for `comparison_count` tests.
    """
    session_count = len(values)
    z = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVELS[kind] / (2 * comparison_count))
    # Shrink the sample variance toward 1, so that near-identical sessions give no zero width.
    variance = (session_count * values.var() + _VARIANCE_PRIOR_WEIGHT) / (
        session_count + _VARIANCE_PRIOR_WEIGHT
    )
    if kind != "item":
        # With skewed scores, a sample whose mean is low by chance also has a low variance.
        variance = max(variance, 1)
    shift = values.mean()
    half_width = z * np.sqrt(variance * (1 / session_count + 1 / baseline_size))
    return DriftStatistic(
        kind=kind,
        item=item_id,
        sessions=session_count,
        shift=shift,
        interval=(shift - half_width, shift + half_width),
        margin=_MARGINS[kind],
    )


def _compute_mixture_std(means: Floats, variances: Floats | float, weights: Floats) -> float:
    """Compute a mixture's standard deviation (at least 0.001) by the law of total variance."""
    return float(np.sqrt((variances + (means - means @ weights) ** 2) @ weights + 1e-6))
