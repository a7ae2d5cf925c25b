"""The geometry of a score's chart, which `clinic/history.html` draws as inline SVG.

Positions are percentages, so that the chart fits any width while its text keeps its size.
"""

from dataclasses import dataclass
from datetime import date, tzinfo
from itertools import pairwise
from typing import Literal, NamedTuple

from askless.calibrations.loaded import LoadedCalibration
from askless.sessions.history import HistoryEntry
from askless.sessions.wording import format_score_name, select_estimate
from askless_engines.data.instrument import Score, localize_text

MAX_POINTS = 100
_LEFT, _RIGHT, _TOP, _BOTTOM = 5.0, 95.0, 10.0, 88.0
# The axis spans the range of theta, in stripes of two standard deviations.
_T_SCORE_AXIS = dict.fromkeys((10.0, 30.0, 50.0, 70.0), ""), 90.0


class Point(NamedTuple):
    entry: HistoryEntry
    kind: Literal["exact", "estimate", "range"]
    x: float
    y: float
    interval_top: float
    interval_bottom: float


class Stripe(NamedTuple):
    """A severity band, or the whole axis if the score has none."""

    label: str
    min_score: float
    top: float
    bottom: float


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    score: Score
    entries: list[HistoryEntry]  # all of them, oldest first
    points: list[Point]  # the latest `MAX_POINTS`
    stripes: list[Stripe]
    max_score: float
    first_day: date
    last_day: date
    shows_t_scores: bool

    @property
    def is_higher_worse(self) -> bool:
        """A T-score rises with the options' scores, which a negative multiplier inverts."""
        is_inverted = self.shows_t_scores and self.score.multiplier < 0
        return (self.score.direction == "high") != is_inverted

    @property
    def segments(self) -> list[tuple[Point, Point]]:
        """The lines between consecutive exact scores. A line through an estimate would mislead."""
        return [(a, b) for a, b in pairwise(self.points) if a.kind == b.kind == "exact"]


def build_chart(calibration: LoadedCalibration, entries: list[HistoryEntry], zone: tzinfo) -> Chart:
    """Lay out `entries`, which are those of one score of `calibration`'s instrument."""
    score, shown = calibration.scores[entries[0].score_id], entries[-MAX_POINTS:]
    shows_t_scores = _has_comparable_t_scores(shown)
    labels, highest = _T_SCORE_AXIS if shows_t_scores else _build_axis(calibration, score)
    lowest = min(labels)
    start, duration = shown[0].authored_at, shown[-1].authored_at - shown[0].authored_at

    def compute_y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - lowest) / (highest - lowest or 1), 2)

    def build_point(entry: HistoryEntry) -> Point:
        fraction = (entry.authored_at - start) / duration if duration else 0.5
        x, (low, high) = round(_LEFT + (_RIGHT - _LEFT) * fraction, 2), entry.score_range
        if (estimate := select_estimate(entry)) and (shows_t_scores or estimate.metric == "sum"):
            low, high = max(estimate.interval[0], lowest), min(estimate.interval[1], highest)
            y = compute_y(estimate.value)
            return Point(entry, "estimate", x, y, compute_y(high), compute_y(low))
        kind: Literal["exact", "range"] = "range" if entry.score is None else "exact"
        return Point(entry, kind, x, compute_y(high), compute_y(high), compute_y(low))

    return Chart(
        title=format_score_name(calibration, score.id),
        score=score,
        entries=entries,
        points=[build_point(entry) for entry in shown],
        stripes=[
            Stripe(labels[low], low, compute_y(high), compute_y(low))
            for low, high in pairwise([*labels, highest])
        ],
        max_score=highest,
        first_day=start.astimezone(zone).date(),
        last_day=shown[-1].authored_at.astimezone(zone).date(),
        shows_t_scores=shows_t_scores,
    )


def _has_comparable_t_scores(entries: list[HistoryEntry]) -> bool:
    """Return whether all `entries` have a T-score from one calibration, which sets its metric."""
    has_t_scores = all(each.estimate and each.estimate.metric == "t_score" for each in entries)
    return has_t_scores and len({each.calibration for each in entries}) == 1


def _build_axis(calibration: LoadedCalibration, score: Score) -> tuple[dict[float, str], float]:
    """Return each stripe's label by its lowest score, and the highest score."""
    unanswered = calibration.scorer.evaluate_scores({})
    lowest, highest = next(each.score_range for each in unanswered if each.score_id == score.id)
    labels = {
        max(band.min, lowest): localize_text(band.label)
        for band in score.bands
        if band.min <= highest
    }
    return {lowest: ""} | labels, highest
