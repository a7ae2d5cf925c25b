"""Calibrations of named scores: gates, direction, decimals and several targets, on every engine."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from askless_engines.calibration.pipeline import calibrate
from askless_engines.calibration.report import describe
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.evaluation.simulation import simulate
from askless_engines.registry import BUILTIN_ENGINES, get_capabilities
from askless_engines.runtime.calibration import (
    Calibration,
    calibrate_fixed,
    discard_stale_performance,
)
from askless_engines.runtime.stepper import Stepper
from askless_engines.runtime.verdict import assess_calibration
from askless_engines.studies.catalog import run_study
from tests.engines.factories import add_missing_answers, generate_responses, run_session
from tests.engines.scored_instruments import (
    compute_reference_score,
    draw_instrument,
    list_completions,
    list_enabled_items,
)

OPTIONS = [{"value": value, "label": "Option"} for value in range(4)]
# A high answer is a bad one, and gives a low score.
WEIGHTED_OPTIONS = [
    option | {"score": score} for option, score in zip(OPTIONS, [2.5, 1.25, 0.5, 0], strict=True)
]
YES_NO = OPTIONS[:2]
INSTRUMENT = Instrument(
    id="scales",
    title="Two scales",
    items=[
        *({"id": f"w{n}", "text": "Question", "options": WEIGHTED_OPTIONS} for n in range(4)),
        {"id": "event", "text": "Question", "options": YES_NO, "scored": False},
        *(
            {"id": f"s{n}", "text": "Question", "options": OPTIONS}
            | {"enable_when": {"item": "event", "values": [1]}}
            for n in range(4)
        ),
        {"id": "harm", "text": "Question", "options": YES_NO, "scored": False, "alert_values": [1]}
        | {"enable_when": {"item": "s0", "values": [2, 3]}},
    ],
    scores=[
        {
            "id": "wellbeing",
            "items": ["w0", "w1", "w2", "w3"],
            "multiplier": 10,
            "direction": "low",
        },
        {"id": "stress", "items": ["s0", "s1", "s2", "s3"], "method": "mean"},
    ],
)
WELLBEING = {"score": "wellbeing", "cutoffs": [20, 50]}
STRESS = {"score": "stress", "cutoffs": [1.5]}
SHARED_MODEL_ENGINES = [name for name in BUILTIN_ENGINES if get_capabilities(name).shares_model]


def generate_gated_responses(row_count, seed=0):
    """Generate synthetic rows as a form with skip logic saves them: blank where disabled."""
    responses = generate_responses(row_count, seed, instrument=INSTRUMENT)
    is_enabled = responses.scoring.gates.mark_items(responses.answers) >= 0
    answers = np.where(is_enabled, responses.answers, UNASKED)
    return Responses(INSTRUMENT, answers, responses.columns)


@cache
def _calibrate(engine, fields):
    options = {"classes": 4, "starts": 2} if engine == "lscat" else {}
    request = CalibrationRequest(engine=engine, options=options, **json.loads(fields))
    return calibrate(generate_gated_responses(3000), request)


def get_calibration(engine, **fields):
    return _calibrate(engine, json.dumps(fields))


def to_values(instrument, row):
    pairs = zip(instrument.items, row.tolist(), strict=True)
    return {item.id: item.values[option] for item, option in pairs if option >= 0}


def compute_reference_labels(responses, target):
    score = INSTRUMENT.get_score(target["score"])
    values = (to_values(INSTRUMENT, row) for row in responses.answers)
    scores = np.array([float(compute_reference_score(INSTRUMENT, score, row)) for row in values])
    cutoffs = target["cutoffs"]
    return scores <= max(cutoffs) if score.direction == "low" else scores >= min(cutoffs)


def assert_gates_honoured(instrument, row, asked_items):
    values = {}
    for index in asked_items:
        item = instrument.items[index]
        assert item.id in list_enabled_items(instrument, values)
        values[item.id] = item.values[row[index]] if row[index] >= 0 else None
    return values


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(draw_instrument(), st.data())
def test_fixed_engine_equals_reference_for_every_target(instrument, data):
    targets = []
    for score in instrument.scores:
        forms = list_completions(instrument, {})
        possible = sorted({compute_reference_score(instrument, score, form) for form in forms})
        assume(len(possible) > 1)
        cutoff = data.draw(
            st.sampled_from(possible[1:] if score.direction == "high" else possible[:-1])
        )
        targets.append((score, cutoff))
    request = CalibrationRequest(
        engine="fixed",
        targets=[{"score": score.id, "cutoffs": [float(cutoff)]} for score, cutoff in targets],
    )
    stepper = Stepper(calibrate_fixed(instrument, request))
    row = [data.draw(st.integers(-1, len(item.options) - 1)) for item in instrument.items]
    asked_items, decision = run_session(stepper, row)
    forms = list_completions(instrument, assert_gates_honoured(instrument, row, asked_items))
    for (score, cutoff), actual in zip(targets, decision.results, strict=True):
        possible = [compute_reference_score(instrument, score, form) for form in forms]
        reached = {
            each >= cutoff if score.direction == "high" else each <= cutoff for each in possible
        }
        expected = (
            "undetermined" if len(reached) > 1 else ["not_eligible", "eligible"][reached.pop()]
        )
        assert (actual.score_id, actual.result) == (score.id, expected)
        assert actual.score_range == (float(min(possible)), float(max(possible)))
    results = [each.result for each in decision.results]
    assert decision.result == min(results, key=["eligible", "undetermined", "not_eligible"].index)


@pytest.mark.parametrize("target", [WELLBEING, STRESS], ids=["wellbeing", "stress"])
@pytest.mark.parametrize("engine", BUILTIN_ENGINES)
def test_engine_honours_gates_and_bounds(engine, target):
    calibration, responses = (
        get_calibration(engine, target=target),
        generate_gated_responses(2000, 1),
    )
    simulation = simulate(calibration, responses)
    is_case, is_positive = (
        compute_reference_labels(responses, target),
        simulation.results.positive[:, 0],
    )
    assert (~is_positive[is_case]).mean() <= 0.03
    assert is_positive[~is_case].mean() <= 0.01
    for index, row in enumerate(responses.answers[:200]):
        values = assert_gates_honoured(INSTRUMENT, row, simulation.get_asked_items(index))
        assert ("harm" in values) == (row[-1] >= 0)
    assert calibration.performance.respondents > 1000
    assert assess_calibration(calibration).status != "unmet"
    assert describe(calibration).tables


@pytest.mark.parametrize("engine", SHARED_MODEL_ENGINES)
def test_each_target_has_own_result_and_performance(engine):
    calibration = get_calibration(engine, targets=[WELLBEING, STRESS])
    responses = generate_gated_responses(2000, 1)
    result = run_study(
        responses, {"kind": "simulation", "by": "sex"}, calibration=calibration
    ).result
    assert [part.score_id for part in calibration.performance.targets] == ["wellbeing", "stress"]
    assert [each["cutoff"] for each in result["targets"][0]["cutoffs"]] == [50, 20]
    labels = [compute_reference_labels(responses, target) for target in (WELLBEING, STRESS)]
    for part, is_case in zip(
        [*result["targets"], result], [*labels, np.any(labels, 0)], strict=True
    ):
        assert part["true_positives"] + part["false_negatives"] == is_case.sum()
        assert part["miss_rate"] <= 0.03
    assert len(result["groups"]["f"]["targets"]) == 2
    report = describe(Calibration.model_validate_json(calibration.model_dump_json()))
    labels = [row[0] for row in report.tables["targets"].rows]
    assert labels == ["wellbeing at 50", "wellbeing at 20", "stress"]
    assert report.tables["stopping_rule"].rows[0][0] == "Score of 50 or less on wellbeing"


@pytest.mark.parametrize("stopping", [{}, {"max_items": 5}, {"finish_positives": True}])
def test_simulation_of_several_targets_equals_live_sessions(stopping):
    calibration = get_calibration("lscat", targets=[WELLBEING, STRESS], stopping=stopping)
    responses = add_missing_answers(generate_gated_responses(150, 2), 0.05)
    simulation, stepper = simulate(calibration, responses), Stepper(calibration)
    for index, row in enumerate(responses.answers):
        asked_items, decision = run_session(stepper, row)
        simulated = simulation.build_decision(index)
        assert asked_items == simulation.get_asked_items(index).tolist()
        assert len(asked_items) <= stopping.get("max_items", len(row))
        assert [(each.result, each.score_range) for each in decision.results] == [
            (each.result, each.score_range) for each in simulated.results
        ]


def test_declined_gate_gives_no_result():
    stepper = Stepper(get_calibration("lscat", target=STRESS))
    asked_items, decision = run_session(stepper, [0, 0, 0, 0, DECLINED, 3, 3, 3, 3, 1])
    assert asked_items == [4]
    assert (decision.result, decision.reason, decision.score_range) == (
        "undetermined",
        "declined",
        (0, 3),
    )


def test_fixed_engine_keeps_instrument_order_across_targets():
    request = CalibrationRequest(engine="fixed", targets=[STRESS, WELLBEING])
    stepper = Stepper(calibrate_fixed(INSTRUMENT, request))
    assert run_session(stepper, [1, 1, 1, 1, 1, 1, 2, 1, 2, 0])[0] == list(range(9))


def test_full_form_skips_only_disabled_items():
    stepper = Stepper(get_calibration("lscat", target=WELLBEING))
    assert sorted(run_session(stepper, [0] * 10, full_form=True)[0]) == [0, 1, 2, 3, 4]


def test_blanks_in_another_score_do_not_exclude_rows():
    responses = generate_gated_responses(300)
    responses.answers[:, 4:] = UNASKED
    calibration = calibrate(responses, CalibrationRequest(engine="curtailment", target=WELLBEING))
    assert calibration.performance.respondents == len(set(responses.respondent_indices))


def test_unmet_bound_of_one_target_decides_verdict():
    calibration = get_calibration("lscat", targets=[WELLBEING, STRESS], stopping={"max_items": 5})
    verdict = assess_calibration(calibration)
    assert verdict.status == "unmet"
    assert verdict.summary.startswith("On ")


def test_changed_scoring_discards_performance():
    calibration = get_calibration("lscat", target=STRESS)
    stored = calibration.model_dump(mode="json")
    stored["instrument"]["scores"][1]["bands"] = [{"min": 0, "label": "Any"}]
    assert discard_stale_performance(Calibration(**stored)).performance is not None
    stored["instrument"]["scores"][1]["offset"] = 0.5
    assert discard_stale_performance(Calibration(**stored)).performance is None


def test_engines_study_compares_named_score():
    options = {"kind": "engines", "target": WELLBEING, "engines": ["curtailment"]}
    result = run_study(generate_gated_responses(900), options).result
    assert result["engines"]["curtailment"]["accuracy"] > 0.9
    assert result["benchmarks"]["short_form"]["accuracy"] > 0.8


def test_short_form_keeps_gates_and_weights():
    responses = generate_gated_responses(600)
    report = run_study(responses, {"kind": "short_form", "outcome": "diagnosis"})
    recommendation = report.result["recommendation"]
    instrument = Instrument(**recommendation["instrument"])
    calibration = calibrate_fixed(instrument, CalibrationRequest(**recommendation["request"]))
    is_positive = simulate(calibration, responses.to_instrument(instrument)).results.positive[:, 0]
    sensitivity = is_positive[responses.columns["diagnosis"] == 1].mean()
    assert sensitivity == pytest.approx(report.result["sensitivity"], abs=0.1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"engine": "tree", "targets": [WELLBEING, STRESS]}, "takes one target"),
        ({"targets": [WELLBEING, {"cutoffs": [30]}]}, "its own `score`"),
        ({"target": {"score": "mood", "cutoffs": [1]}}, "no score 'mood'"),
        ({"target": {"cutoffs": [100]}}, "Everybody reaches the cutoff 100"),
        ({"target": {"score": "stress", "cutoffs": [3.1]}}, "run from 0 to 3"),
        ({"target": {"score": "stress", "cutoffs": [1.1, 1.2]}}, "steps of 0.25"),
        ({"target": {"score": "stress", "cutoffs": [2, 1]}}, "strictly increasing"),
        ({"target": STRESS, "stopping": {"max_items": 2}}, "3 items are always asked"),
    ],
)
def test_unusable_target_is_rejected(fields, message):
    with pytest.raises(InputError, match=message):
        calibrate(generate_gated_responses(100), CalibrationRequest(**fields))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"targets": []},
        {"target": STRESS, "targets": [WELLBEING]},
        {"targets": [STRESS, {"outcome": "diagnosis"}]},
    ],
)
def test_request_needs_one_consistent_set_of_targets(fields):
    with pytest.raises(ValidationError, match="target"):
        CalibrationRequest(**fields)


def test_step_probability_is_unknown_while_a_target_is():
    stepper = Stepper(
        calibrate_fixed(INSTRUMENT, CalibrationRequest(engine="fixed", targets=[WELLBEING, STRESS]))
    )
    unsettled, positive = (DECLINED, 0, 2, 2), (3, 3, 3, 3)
    for wellbeing, expected in [(unsettled, None), (positive, 1)]:
        assert stepper.step_one((*wellbeing, 0, *[UNASKED] * 5)).probability == expected


def test_simulation_rejects_gate_with_reordered_options():
    calibration = calibrate_fixed(INSTRUMENT, CalibrationRequest(engine="fixed", target=STRESS))
    document = INSTRUMENT.model_dump()
    document["items"][4]["options"] = YES_NO[::-1]
    responses = Responses(Instrument(**document), generate_gated_responses(20).answers)
    with pytest.raises(InputError, match="Choose a dataset"):
        simulate(calibration, responses)
