"""The specification of an engine. Each test runs on every registered engine, plug-ins included."""

import numpy as np
import pytest

from askless_engines import Calibration, InputError, Stepper, calibrate, describe, simulate
from askless_engines.contract import NO_ITEM
from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.drawing import to_svg
from askless_engines.registry import engine_names, get_engine
from askless_engines.runtime.calibration import find_skippable_alerts, load_model
from askless_engines.stats.metrics import compute_auc
from tests.engines.factories import (
    ALERT_ITEM_INDEX,
    CUTOFF,
    INSTRUMENT,
    add_missing_answers,
    build_request,
    generate_responses,
    get_cached_calibration,
    run_session,
)
from tests.reference import build_numbered_instrument

PATIENTS = generate_responses(10_000, seed=1)
SCORES = PATIENTS.scoring.compute_totals(PATIENTS.answers)
IS_CASE = SCORES >= CUTOFF
BANDS = (5, CUTOFF, 15)
ITEM_COUNT = len(INSTRUMENT.items)


@pytest.fixture(params=engine_names())
def engine(request):
    return request.param


@pytest.fixture(params=[name for name in engine_names() if get_engine(name).predicts_outcomes])
def outcome_engine(request):
    return request.param


def test_default_rule_meets_error_bounds(engine):
    positive = simulate(get_cached_calibration(engine), PATIENTS).results.positive[:, 0]
    assert (~positive[IS_CASE]).mean() <= 0.02
    assert positive[~IS_CASE].mean() <= 0.005


def test_error_bounds_hold_at_every_cutoff(engine):
    positive = simulate(get_cached_calibration(engine, BANDS), PATIENTS).results.positive
    for is_positive, cutoff in zip(positive.T, BANDS, strict=True):
        assert (~is_positive[cutoff <= SCORES]).mean() <= 0.02
        assert is_positive[cutoff > SCORES].mean() <= 0.005
    assert (positive[:, :-1] >= positive[:, 1:]).all()


def test_sessions_are_shortened_and_decided(engine):
    results = simulate(get_cached_calibration(engine), PATIENTS).results
    assert results.lengths.mean() < ITEM_COUNT - 1.5
    assert (results.positive != results.negative).all()


def test_certainty_one_makes_no_errors(engine):
    simulation = simulate(get_cached_calibration(engine, certainty=1), PATIENTS)
    assert (simulation.results.positive[:, 0] == IS_CASE).all()
    assert {simulation.build_decision(row).reason for row in range(100)} == {"certain"}


def test_small_sample_stops_only_when_certain(engine):
    calibration = calibrate(generate_responses(200), build_request(engine))
    assert (simulate(calibration, PATIENTS).results.positive[:, 0] == IS_CASE).all()
    assert any("certain" in note for note in calibration.notes)


def test_alerting_item_is_always_asked(engine):
    assert simulate(get_cached_calibration(engine), PATIENTS).item_order[:, ALERT_ITEM_INDEX].all()
    assert find_skippable_alerts(get_cached_calibration(engine)) == ()


def test_empty_always_ask_makes_alert_skippable(engine):
    calibration = get_cached_calibration(engine, always_ask=(), certainty=0.9)
    assert find_skippable_alerts(calibration) == ("harm",)
    assert simulate(calibration, PATIENTS).results.lengths.min() >= 1


def test_max_items_reserves_alerting_item_and_allows_undetermined(engine):
    calibration = get_cached_calibration(engine, max_items=3)
    simulation = simulate(calibration, PATIENTS)
    results, performance = simulation.results, calibration.performance
    assert results.lengths.max() == 3
    assert simulation.item_order[:, ALERT_ITEM_INDEX].all()
    decision = simulation.build_decision(np.flatnonzero(~results.positive & ~results.negative)[0])
    assert (decision.result, decision.band, decision.reason) == ("undetermined", None, "max_items")
    assert performance["false_negatives"] >= performance["undetermined"]["positives"] > 0
    assert any("undetermined" in note for note in calibration.notes)


def test_finish_positives_completes_positives_and_alerts(engine):
    results = simulate(get_cached_calibration(engine, finish_positives=True), PATIENTS).results
    finished = results.positive[:, 0] | (PATIENTS.answers[:, ALERT_ITEM_INDEX] > 0)
    assert (results.lengths[finished] == ITEM_COUNT).all()
    assert results.lengths[~finished].mean() < ITEM_COUNT - 1.5
    assert not results.positive[~IS_CASE].any()


def test_informative_declines_never_give_wrong_result(engine):
    stepper = Stepper(get_cached_calibration(engine))
    for answers, is_case in zip(PATIENTS.answers[:300], IS_CASE, strict=False):
        declined_answers = np.where(
            PATIENTS.scoring.get_item_scores(answers[None])[0] >= 3, DECLINED, answers
        )
        asked_items, decision = run_session(stepper, declined_answers)
        if (declined_answers[asked_items] == DECLINED).any():
            expected_result = "eligible" if is_case else "not_eligible"
            assert (decision.result, decision.reason) in {
                (expected_result, "certain"),
                ("undetermined", "declined"),
            }


def test_full_form_session_has_exact_score(engine):
    asked_items, decision = run_session(
        Stepper(get_cached_calibration(engine)), PATIENTS.answers[0], full_form=True
    )
    assert sorted(asked_items) == list(range(ITEM_COUNT))
    assert decision.score_range == (SCORES[0], SCORES[0])


@pytest.mark.parametrize(
    "settings", [{}, {"cutoffs": BANDS}, {"max_items": 3}, {"finish_positives": True}], ids=str
)
def test_simulation_matches_live_session(engine, settings):
    calibration = get_cached_calibration(engine, **settings)
    patients = add_missing_answers(PATIENTS.take(slice(100)), 0.05)
    simulation, stepper = simulate(calibration, patients), Stepper(calibration)
    for row, answers in enumerate(patients.answers):
        asked_items, live_decision = run_session(stepper, answers)
        simulated_decision = simulation.build_decision(row)
        assert asked_items == simulation.get_asked_items(row).tolist()
        assert live_decision.model_dump() == simulated_decision.model_dump() | {
            "probability": pytest.approx(simulated_decision.probability, abs=1e-12)
        }


def test_predict_never_selects_asked_item(engine):
    rng = np.random.default_rng(0)
    states = rng.integers(DECLINED, PATIENTS.scoring.option_counts, (500, ITEM_COUNT), np.int8)
    items, probabilities, _ = load_model(get_cached_calibration(engine, BANDS)).predict(states)
    has_item = items != NO_ITEM
    assert (states[has_item, items[has_item]] == UNASKED).all()
    assert not ((probabilities < 0) | (probabilities > 1)).any()
    assert not (np.diff(probabilities) > 1e-12).any()


def test_calibration_is_deterministic_and_round_trips(engine):
    calibration = calibrate(generate_responses(2500), build_request(engine))
    assert (
        calibration
        == get_cached_calibration(engine)
        == Calibration.model_validate_json(calibration.model_dump_json())
    )


def test_calibration_accepts_missing_answers(engine):
    responses = add_missing_answers(generate_responses(600), 0.05)
    performance = calibrate(responses, build_request(engine, certainty=0.9)).performance
    assert performance["respondents"] == responses.full_form.sum() < 600
    assert performance["accuracy"] > 0.9


def test_stepper_rejects_mismatched_model(engine):
    other_instrument = build_numbered_instrument({"harm": range(30)})
    invalid_updates = [{"model": {"unknown": 1}}, {"instrument": other_instrument}]
    for update in invalid_updates:
        with pytest.raises(InputError):
            Stepper(get_cached_calibration(engine).model_copy(update=update))


def test_report_has_intervals_and_figures(engine):
    report = describe(get_cached_calibration(engine, BANDS))
    _, rate, low, high = report.tables["error_rates"].rows[0]
    assert low <= rate < high
    assert {"length_against_missed", "length_by_score", "item_exposure"} <= set(report.figures)
    assert "<svg" in to_svg(list(report.figures.values())[-1])


def test_outcome_is_decided_above_chance(outcome_engine):
    calibration = get_cached_calibration(outcome_engine, outcome="diagnosis", max_items=3)
    results = simulate(calibration, PATIENTS).results
    assert results.lengths.max() <= 3
    assert (results.positive != results.negative).all()
    assert compute_auc(PATIENTS.columns["diagnosis"] == 1, results.probabilities) > 0.75


def test_outcome_declines_do_not_count_toward_length(outcome_engine):
    calibration = get_cached_calibration(outcome_engine, outcome="diagnosis", max_items=3)
    patients = add_missing_answers(PATIENTS.take(slice(300)), 0.3)
    simulation = simulate(calibration, patients)
    answered = ((simulation.item_order > 0) & (patients.answers >= 0)).sum(axis=1)
    assert (simulation.results.lengths == answered).all()
    assert (simulation.results.positive != simulation.results.negative)[answered > 0].all()
    _, decision = run_session(Stepper(calibration), [DECLINED] * ITEM_COUNT)
    assert (decision.result, decision.reason) == ("undetermined", "declined")
