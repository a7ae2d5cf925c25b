import numpy as np
import pytest

from askless_engines import DECLINED, UNASKED, CalibrationRequest, Stepper
from askless_engines.calibration.cross_validation import fit_folds
from askless_engines.calibration.pipeline import build_calibration
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.core.progress import ignore_progress
from askless_engines.evaluation.replay import ReplayCache
from tests.engines.latent.synthetic import (
    mask_random_answers,
    sample_graded_model,
    sample_graded_responses,
)


def run_live_session(stepper, row):
    state, item_order = [UNASKED] * len(row), np.zeros(len(row), int)
    while (step := stepper.step_one(tuple(state))).item is not None:
        state[step.item] = row[step.item] if row[step.item] >= 0 else DECLINED
        item_order[step.item] = item_order.max() + 1
    return item_order.tolist(), step.score_range


@pytest.mark.parametrize(
    ("item_count", "is_warmed"),
    [(8, False), (8, True), (90, False)],
    ids=["exact ranking", "explored branches", "first-order ranking"],
)
def test_reused_cache_matches_live_sessions(item_count, is_warmed):
    rng = np.random.default_rng(item_count)
    responses = sample_graded_responses(sample_graded_model(item_count, 4, rng), 200, rng)
    request = CalibrationRequest(
        engine="irt",
        target={"cutoffs": [2 * item_count]},
        stopping={"certainty": 0.9},
        always_ask=["q3", "q6"],
    )
    calibration = build_calibration(fit_folds(responses, request))
    answers = mask_random_answers(responses.answers[:20], 0.1 / item_count, rng)
    cache = ReplayCache(Stepper(calibration).evaluator, answers)
    if is_warmed:
        cache.warm_cache(Stepper(calibration).policy, ignore_progress)
    for certainty in (0.95, 0.6, 0.9999, 0.8, 0.95):
        rule = Rule(thresholds=[Thresholds.from_certainty(certainty)])
        stepper = Stepper(calibration.model_copy(update={"rule": rule}))
        final_states = cache.replay_sessions(stepper.policy).take(cache.pattern_indices)
        item_order = cache.get_item_order(stepper.policy)[cache.pattern_indices].tolist()
        replayed = zip(
            item_order,
            zip(final_states.min_points[:, 0], final_states.max_points[:, 0], strict=True),
            strict=True,
        )
        assert list(replayed) == [run_live_session(stepper, row) for row in answers.tolist()]
