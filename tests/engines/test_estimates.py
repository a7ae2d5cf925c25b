"""The estimates of sessions with cutoffs or an outcome, on synthetic responses."""

from dataclasses import replace

import numpy as np
import pytest

from askless_engines import DECLINED, UNASKED
from askless_engines.calibration.pipeline import calibrate
from askless_engines.calibration.report import describe
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.evaluation.simulation import simulate
from askless_engines.runtime.calibration import discard_stale_performance
from askless_engines.runtime.stepper import Stepper
from askless_engines.studies.simulation import study as simulation_study
from askless_engines.studies.simulation.options import SimulationOptions
from tests.engines.factories import (
    CUTOFF,
    INSTRUMENT,
    build_request,
    generate_responses,
    get_cached_calibration,
    run_session,
)
from tests.reference import build_numbered_instrument

PATIENTS = generate_responses(400, seed=1)
TOTALS = PATIENTS.scoring.compute_totals(PATIENTS.answers)
LSCAT = {"engine": "lscat", "options": {"classes": 3, "starts": 2}}


def list_decisions(calibration, responses=PATIENTS):
    stepper = Stepper(calibration)
    return [run_session(stepper, row)[1] for row in responses.answers]


def replace_rule(calibration, **fields):
    return calibration.model_copy(update={"rule": calibration.rule.model_copy(update=fields)})


@pytest.mark.parametrize(
    "settings", [{"engine": "lscat"}, {"engine": "irt"}, {"outcome": "diagnosis"}], ids=str
)
def test_simulation_measures_live_estimates(settings):
    calibration = get_cached_calibration(**settings)
    decisions = list_decisions(calibration)
    values = np.array([each.estimate.value for each in decisions])
    lows, highs = np.array([each.estimate.interval for each in decisions]).T
    min_scores, max_scores = np.array([each.score_range for each in decisions]).T
    assert (np.diff([min_scores, lows, values, highs, max_scores], axis=0) >= 0).all()

    report = simulation_study.run(PATIENTS, SimulationOptions(by="sex"), calibration=calibration)
    errors, is_covered = values - TOTALS, (lows <= TOTALS) & (highs >= TOTALS)
    expected = {
        "bias": errors.mean(),
        "mae": np.abs(errors).mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "correlation": np.corrcoef(values, TOTALS)[0, 1],
        "coverage": is_covered.mean(),
        "mean_width": np.mean(highs - lows),
    }
    measured = report.result["estimate"]
    assert {name: measured[name] for name in expected} == pytest.approx(expected)
    assert measured["shortened"]["coverage"] == is_covered[min_scores < max_scores].mean() > 0.93
    women = report.result["groups"]["f"]["estimate"]
    assert women["bias"] == pytest.approx(errors[PATIENTS.columns["sex"] == "f"].mean())
    assert calibration.performance.estimate.rmse == pytest.approx(measured["rmse"], rel=0.2)


def test_estimate_needs_an_answer_and_no_decline():
    stepper, state = Stepper(get_cached_calibration("lscat")), [UNASKED] * 8
    assert stepper.step_one(tuple(state)).estimate is None
    state[0] = 1
    assert stepper.step_one(tuple(state)).estimate.standard_error > 0
    state[1] = DECLINED
    assert stepper.step_one(tuple(state)).estimate is None


def test_full_form_has_exact_estimate():
    decision = run_session(Stepper(get_cached_calibration("irt")), PATIENTS.answers[0], True)[1]
    expected = {"value": TOTALS[0], "standard_error": 0, "interval": (TOTALS[0], TOTALS[0])}
    assert decision.estimate.model_dump() == {"metric": "sum", **expected}


@pytest.mark.parametrize("engine", ["fixed", "curtailment", "tree"])
def test_engine_without_estimator_gives_none(engine):
    calibration = get_cached_calibration(engine)
    assert run_session(Stepper(calibration), PATIENTS.answers[0])[1].estimate is None
    assert calibration.performance.estimate is calibration.rule.estimate_scales is None


def test_estimate_is_in_units_of_score():
    """The score is 100 minus 2.5 times the sum, so low is worse."""
    score = {"id": "health", "multiplier": -2.5, "offset": 100, "direction": "low"}
    instrument = Instrument.model_validate(INSTRUMENT.model_dump() | {"scores": [score]})
    request = CalibrationRequest(target={"cutoffs": [100 - 2.5 * CUTOFF]}, **LSCAT)
    converted = calibrate(replace(generate_responses(2500), instrument=instrument), request)
    plain, patients = get_cached_calibration("lscat"), PATIENTS.take(slice(30))
    pairs = zip(list_decisions(converted, patients), list_decisions(plain, patients), strict=True)
    for actual, expected in ((first.estimate, second.estimate) for first, second in pairs):
        assert actual.value == pytest.approx(100 - 2.5 * expected.value)
        assert actual.standard_error == pytest.approx(2.5 * expected.standard_error)
        assert actual.interval == tuple(100 - 2.5 * each for each in expected.interval[::-1])
    errors, plain_errors = converted.performance.estimate, plain.performance.estimate
    assert errors.bias == pytest.approx(-2.5 * plain_errors.bias)
    assert errors.mean_width == pytest.approx(2.5 * plain_errors.mean_width)


def test_overconfident_model_is_widened():
    """Two classes leave much of the correlation among 40 items unexplained."""
    instrument = build_numbered_instrument({f"q{n}": range(3) for n in range(40)})
    request = CalibrationRequest(
        engine="lscat",
        target={"cutoffs": [30]},
        stopping={"certainty": 0.95},
        options={"classes": 2, "starts": 2},
    )
    calibration = calibrate(generate_responses(1500, instrument=instrument), request)
    patients = generate_responses(1500, seed=1, instrument=instrument)

    def measure_coverage(scales):
        simulation = simulate(replace_rule(calibration, estimate_scales=scales), patients)
        return simulation.collect_estimates()[0].count_covered() / len(patients)

    (scale,) = calibration.rule.estimate_scales
    assert measure_coverage((1,)) < 0.7
    assert measure_coverage((scale,)) == pytest.approx(0.95, abs=0.02)
    assert calibration.performance.estimate.coverage == pytest.approx(0.95, abs=0.01)
    assert f"has {scale:.2f} times the model's own" in " ".join(describe(calibration).summary)
    # A calibration of format 1 has no factor, and gets (40 / 9) ** (1 / 3).
    assert measure_coverage(None) == measure_coverage((1.644,))


def test_edited_scale_discards_performance():
    edited = replace_rule(get_cached_calibration("lscat"), estimate_scales=(3.0,))
    assert discard_stale_performance(edited).performance is None


def test_scale_count_must_match_targets():
    with pytest.raises(InputError, match="2 `estimate_scales`, expected 1"):
        Stepper(replace_rule(get_cached_calibration("lscat"), estimate_scales=(1, 1)))


def test_min_items_applies_to_cutoffs():
    lengths = simulate(get_cached_calibration("lscat", min_items=5), PATIENTS).results.lengths
    assert simulate(get_cached_calibration("lscat"), PATIENTS).results.lengths.min() < 5
    assert lengths.min() == 5


def test_intervals_cover_without_full_forms():
    """The rows are sessions that stopped early, from which a model learns too little spread."""
    sample = generate_responses(1500, seed=2)
    order = simulate(get_cached_calibration("lscat", certainty=0.9), sample).item_order
    answers = np.where(order > 0, sample.answers, UNASKED)
    sessions = replace(sample, answers=answers, adaptive=np.ones(len(sample), bool))
    calibration = calibrate(sessions, build_request(certainty=0.9))
    result = simulation_study.run(PATIENTS, SimulationOptions(), calibration=calibration).result
    assert result["estimate"]["coverage"] >= 0.95


@pytest.mark.parametrize(("engine", "has_note"), [("lscat", True), ("fixed", False)])
def test_unmeasured_intervals_have_note(engine, has_note):
    responses = replace(generate_responses(100), adaptive=np.arange(100) >= 40)
    notes = calibrate(responses, build_request(engine)).notes
    assert any("intervals of its estimates" in note for note in notes) == has_note
