"""The verdict on a recommended short form, as a screener for its outcome."""

from askless_engines.config.request import CalibrationRequest, Stopping, Target
from askless_engines.runtime.performance import (
    Intervals,
    LengthSummary,
    Performance,
    UndeterminedCounts,
)
from askless_engines.runtime.verdict import Verdict, assess_performance
from askless_engines.stats.metrics import ConfusionMatrix
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.short_form.results import ShortFormResult


def assess_short_form(
    result: ShortFormResult, confusion: ConfusionMatrix, options: ShortFormOptions
) -> Verdict | None:
    """Compare the held-out errors with `min_sensitivity`, or return None with no recommendation."""
    if result.recommendation is None:
        return None
    length = len(result.items)
    performance = Performance(
        **confusion.model_dump(),
        **confusion.compute_rates(),
        respondents=result.respondents,
        items=LengthSummary(mean=length, min=length, max=length),
        undetermined=UndeterminedCounts(positives=0, negatives=0),
        intervals=Intervals(),
        auc=result.auc,
    )
    request = CalibrationRequest(
        target=Target(outcome=options.outcome),
        stopping=Stopping(min_sensitivity=options.min_sensitivity),
    )
    return assess_performance(performance, request)
