"""How many questions a session can still ask."""

from askless.sessions.models import Session
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.targets import get_runtime_strategy


def compute_max_question_count(calibration: Calibration, session: Session) -> int:
    """Return a bound that no answer can break, so that progress never hints at the result."""
    item_count = len(calibration.instrument.items)
    if session.full_form or calibration.request.stopping.finish_positives:
        return item_count
    strategy = get_runtime_strategy(calibration.request.target)
    declined_count = [*session.values.values()].count(None)
    uncounted = 0 if strategy.counts_declined_items else declined_count
    return min(item_count, (calibration.rule.max_items or item_count) + uncounted)
