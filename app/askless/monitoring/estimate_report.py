"""The part of the monitoring report on a screener that only estimates: its live accuracy."""

from askless_engines.data.responses import Responses
from askless_engines.evaluation.estimate_report import build_accuracy_table, summarize_accuracy
from askless_engines.evaluation.estimates import measure_estimate_targets
from askless_engines.evaluation.simulation import simulate
from askless_engines.report import Report
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.performance import EstimatePerformance
from askless_engines.runtime.provenance import parse_estimate_performance

_OMITTED_FIELDS = {"exposure", "by_score"}


def report_estimate_accuracy(calibration: Calibration, responses: Responses) -> Report:
    """Compare the estimates that the full forms in `responses` would have had with their values."""
    live = _measure_accuracy(calibration, responses) if len(responses) else None
    if live is None:
        reason = "Live accuracy needs a completed full form, so there is none yet."
        return Report(result={"errors": None, "estimate": None}, summary=(reason,))
    calibrated = parse_estimate_performance(calibration.performance)
    figures = {
        name: each.model_dump(mode="json", exclude=_OMITTED_FIELDS) if each else None
        for name, each in {"live": live, "calibrated": calibrated}.items()
    }
    measured = list(zip(live.list_targets(), calibration.request.all_targets, strict=True))
    return Report(
        result={"errors": None, "estimate": figures},
        summary=[
            *(summarize_accuracy(*each) for each in measured),
            "It only estimates, so it has no error limits and is never flagged.",
        ],
        tables={"estimate": build_accuracy_table(measured)},
    )


def _measure_accuracy(calibration: Calibration, responses: Responses) -> EstimatePerformance | None:
    simulation = simulate(calibration, responses)
    samples, request = simulation.collect_estimates(), calibration.request
    return measure_estimate_targets(samples, simulation.item_order, calibration.instrument, request)
