from dataclasses import replace

import numpy as np
import pytest

from askless_engines import UNASKED, InputError, Responses, calibrate, draw_sample, pool, simulate
from askless_engines.config.rule import Thresholds
from tests.engines.factories import (
    CUTOFF,
    build_request,
    generate_responses,
    get_cached_calibration,
)
from tests.reference import build_numbered_instrument

OLD_INSTRUMENT = build_numbered_instrument({"a": [0, 1, 2], "b": [0, 1], "dropped": [0, 1]})
NEW_INSTRUMENT = build_numbered_instrument({"added": [0, 1], "b": [1, 0], "a": [0, 1]})


def simulate_stored_sessions(patients, full_form_rate):
    """Return the rows that the screener would store, with only the items that it asked."""
    adaptive = np.random.default_rng(0).random(len(patients)) >= full_form_rate
    skipped = (simulate(get_cached_calibration("lscat"), patients).item_order == 0) & adaptive[
        :, None
    ]
    answers = np.where(skipped, np.int8(UNASKED), patients.answers)
    return replace(patients, answers=answers, adaptive=adaptive)


def compute_prevalence(responses):
    return (responses.scoring.compute_totals(responses.answers) >= CUTOFF).mean()


def test_recalibration_from_sessions_recovers_shifted_population():
    shifted = generate_responses(6000, seed=2, shift=0.8)
    sessions = simulate_stored_sessions(shifted, full_form_rate=0.15)
    recalibrated = calibrate(sessions, build_request())
    before, after = (
        draw_sample(calibration, 50_000)
        for calibration in (get_cached_calibration("lscat"), recalibrated)
    )
    assert compute_prevalence(before) < compute_prevalence(shifted) - 0.2
    assert compute_prevalence(after) == pytest.approx(compute_prevalence(shifted), abs=0.025)
    assert after.answers.mean(axis=0) == pytest.approx(shifted.answers.mean(axis=0), abs=0.06)
    assert recalibrated.performance["respondents"] == (~sessions.adaptive).sum()


def test_complete_adaptive_sessions_do_not_measure_errors():
    sessions = simulate_stored_sessions(generate_responses(3000, seed=2), full_form_rate=0)
    assert sessions.scoring.get_complete_mask(sessions.answers).sum() > 100
    recalibrated = calibrate(sessions, build_request())
    assert (recalibrated.performance, recalibrated.rule.thresholds) == (None, (Thresholds(),))
    assert "stops only when certain" in recalibrated.notes[0]


@pytest.mark.parametrize("answered_count", [10, 40])
def test_outcome_model_ignores_rarely_answered_items(answered_count):
    responses, patients = generate_responses(2000), generate_responses(5000, seed=1)
    responses.answers[answered_count:, :2] = UNASKED
    calibration = calibrate(responses, build_request(outcome="diagnosis"))
    simulation, cases = simulate(calibration, patients), patients.columns["diagnosis"] == 1
    miss_rate = 1 - simulation.results.positive[cases].mean()
    assert miss_rate == pytest.approx(calibration.performance["miss_rate"], abs=0.05)
    assert not simulation.item_order[:, :2].any()


def test_conversion_matches_item_ids_and_option_values():
    old = Responses(OLD_INSTRUMENT, np.array([[1, 0, 1], [2, 1, 0]], np.int8))
    assert old.to_instrument(NEW_INSTRUMENT).answers.tolist() == [
        [UNASKED, 1, 1],
        [UNASKED, 0, UNASKED],
    ]


def test_new_scored_option_makes_old_answers_missing():
    old = Responses(OLD_INSTRUMENT, np.array([[1, 0, 1]], np.int8))
    extended_options = {"a": [0, 1, 2, 3], "b": [0, 1, 9]}
    converted = old.to_instrument(build_numbered_instrument(extended_options, b={"scored": False}))
    assert (converted.answers.tolist(), converted.full_form.tolist()) == ([[UNASKED, 0]], [False])


def test_conversion_rejects_unrelated_instrument():
    with pytest.raises(InputError, match="share no item id"):
        generate_responses(5).to_instrument(NEW_INSTRUMENT)


def test_pool_preserves_row_metadata():
    sessions = Responses(
        NEW_INSTRUMENT,
        np.zeros((1, 3), np.int8),
        {"site": np.array(["north"], object)},
        adaptive=np.array([True]),
        sources=np.array(["s1"], object),
    )
    columns = {"site": np.array([7.0, np.nan]), "age": np.array([30.0, 40.0])}
    pooled = pool([sessions, Responses(OLD_INSTRUMENT, np.zeros((2, 3), np.int8), columns)])
    assert pooled.answers.tolist() == [[0, 0, 0], [UNASKED, 1, 0], [UNASKED, 1, 0]]
    assert pooled.columns["site"].tolist() == ["north", "7", None]
    np.testing.assert_equal(pooled.columns["age"], [np.nan, 30, 40])
    assert pooled.adaptive.tolist() == [True, False, False]
    assert (pooled.sources.tolist(), pooled.respondents) == (["s1", None, None], None)
