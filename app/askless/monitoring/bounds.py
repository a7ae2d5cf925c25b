"""The comparison of live error rates with their bounds. It runs in a child process."""

from itertools import islice

from askless.calibrations.loaded import get_loaded_calibration
from askless.core.settings import Settings
from askless.jobs.offloading import get_child_database
from askless.monitoring.flags import get_error_bounds
from askless.monitoring.full_forms import convert_in_batches, replay_sample, select_sample
from askless.monitoring.schemas import ExceededBound
from askless.monitoring.sequential_test import SIGNIFICANCE_LEVEL, find_excess_start
from askless.monitoring.service import compute_session_limit
from askless.sessions.queries import SessionSelection, iter_sessions


def find_exceeded_bounds(settings: Settings, selection: SessionSelection) -> list[ExceededBound]:
    """Test each error rate at each target's cutoffs, on the latest full forms of `selection`."""
    assert selection.calibration_id is not None
    with get_child_database(settings).begin_read() as tx:
        calibration = get_loaded_calibration(tx, selection.calibration_id)
        session_limit = compute_session_limit(calibration)
        full_forms = convert_in_batches(
            calibration, islice(iter_sessions(tx, selection), session_limit + 1)
        )
    is_truncated = len(full_forms) > session_limit
    responses = select_sample(full_forms.take(slice(session_limit))).responses
    if not len(responses):
        return []
    bounds = get_error_bounds(calibration.calibration)
    replays = replay_sample(calibration.calibration, responses)
    sequences = [
        (each.target, errors) for each in replays for errors in each.iter_error_sequences()
    ]
    level = SIGNIFICANCE_LEVEL / len(sequences)  # the Bonferroni correction
    exceeded = []
    for target, (rate, cutoff, is_error) in sequences:
        bound = bounds[rate]
        start = find_excess_start(is_error, bound, level, is_truncated=is_truncated)
        if start is not None:
            run = is_error[start:]
            exceeded.append(
                ExceededBound(
                    rate=rate,
                    cutoff=cutoff,
                    score_id=target.score,
                    direction=target.direction or "high",
                    bound=bound,
                    errors=int(run.sum()),
                    respondents=len(run),
                )
            )
    return exceeded
