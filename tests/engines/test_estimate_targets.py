"""Targets that only estimate a score, on synthetic responses."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydantic import ValidationError

from askless_engines import UNASKED
from askless_engines.calibration.pipeline import calibrate
from askless_engines.calibration.report import describe
from askless_engines.config.request import CalibrationRequest, Stopping
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.evaluation.simulation import simulate
from askless_engines.registry import engine_names, get_capabilities
from askless_engines.runtime.calibration import Calibration
from askless_engines.runtime.stepper import Stepper
from askless_engines.runtime.validation import validate_request
from askless_engines.runtime.verdict import assess_calibration, mark_verdict_in_sample
from askless_engines.studies.catalog import run_study
from askless_engines.studies.engines.options import EnginesOptions
from askless_engines.studies.simulation import study as simulation_study
from askless_engines.studies.simulation.options import SimulationOptions
from tests.engines.factories import ALERT_ITEM_INDEX, INSTRUMENT, generate_responses, run_session
from tests.reference import build_numbered_instrument

SAMPLE = generate_responses(800)
PATIENTS = generate_responses(150, seed=1)
ESTIMATORS = [
    (name, metric) for name in engine_names() for metric in get_capabilities(name).estimates
]
# The binary items are the least informative, so only a quota gets them asked early.
TWO_SCALES = build_numbered_instrument(
    {f"q{n}": range(5 if n < 6 else 2) for n in range(10)},
    **{f"q{n}": {"scale": "mood" if n < 6 else "sleep"} for n in range(10)},
)
TWO_SCORES = [
    {"id": "first", "items": ["q0", "q1", "q2", "q6", "q7"]},
    {"id": "second", "items": ["q3", "q4", "q5", "q8", "q9"], "method": "mean"},
]


def build_request(engine="lscat", metric="sum", **stopping):
    options = {"classes": 3, "starts": 2} if engine == "lscat" else {}
    return CalibrationRequest(
        engine=engine, target={"estimate": metric}, stopping=stopping, options=options
    )


@cache
def get_calibration(*args, **kwargs):
    return calibrate(SAMPLE, build_request(*args, **kwargs))


def update_instrument(instrument, **fields):
    return Instrument.model_validate(instrument.model_dump() | fields)


def list_sessions(calibration, patients=PATIENTS):
    stepper = Stepper(calibration)
    return [run_session(stepper, row) for row in patients.answers]


@pytest.mark.parametrize(("engine", "metric"), ESTIMATORS)
def test_default_rule_estimates_without_result(engine, metric):
    calibration = get_calibration(engine, metric)
    simulation = simulate(calibration, PATIENTS)
    for row, (items, decision) in enumerate(list_sessions(calibration)):
        assert items == simulation.get_asked_items(row).tolist()
        assert ALERT_ITEM_INDEX in items
        assert decision.result is decision.band is decision.probability is None
        assert decision.estimate == decision.results[0].estimate
        assert decision.estimate.metric == {"sum": "sum", "theta": "t_score"}[metric]
    performance = calibration.performance
    assert performance.correlation > 0.95
    assert performance.coverage > 0.94
    assert performance.exposure["work"] == 0
    assert Calibration.model_validate_json(calibration.model_dump_json()) == calibration
    report = describe(calibration)
    assert report.verdict.status == "met"
    assert report.tables.keys() >= {"estimate", "length", "stopping_rule"}


def test_session_stops_at_first_precise_state():
    request = build_request(max_standard_error=1.5).model_copy(update={"always_ask": ()})
    stepper = Stepper(calibrate(SAMPLE, request))
    for answers in PATIENTS.answers:
        items, decision = run_session(stepper, answers)
        previous = np.where(np.isin(range(8), items[:-1]), answers, UNASKED)
        previous_estimate = stepper.step_one(tuple(previous)).estimate
        assert decision.estimate.standard_error <= 1.5
        assert previous_estimate is None or previous_estimate.standard_error > 1.5
        assert decision.reason == "confident"


def test_standard_error_limit_applies_after_widening():
    instrument = build_numbered_instrument({f"q{n}": range(3) for n in range(30)})
    request = build_request(max_standard_error=3)
    calibration = calibrate(generate_responses(600, instrument=instrument), request)
    sessions = list_sessions(calibration, generate_responses(20, 1, instrument=instrument))
    assert calibration.rule.estimate_scales[0] > 1.1
    assert max(decision.estimate.standard_error for _, decision in sessions) <= 3


def test_auto_prefers_precision_at_equal_length():
    instrument = build_numbered_instrument({f"q{n}": range(4) for n in range(14)})
    responses = generate_responses(300, instrument=instrument)
    errors = {
        engine: calibrate(
            responses, build_request(engine, min_items=4, max_items=4)
        ).performance.rmse
        for engine in ("auto", "lscat", "irt")
    }
    assert errors["auto"] == pytest.approx(errors["irt"], rel=0.05)
    assert errors["auto"] < 0.95 * errors["lscat"]


def test_larger_variance_reduction_shortens_sessions():
    calibrations = [get_calibration(min_variance_reduction=each) for each in (0, 0.5, 1000)]
    lengths = [each.performance.items.mean for each in calibrations]
    assert (lengths[0], lengths[2]) == (7, 2)
    assert 2 < lengths[1] < 7
    assert calibrations[0].performance.rmse == 0
    assert list_sessions(calibrations[0], PATIENTS.take(slice(1)))[0][1].reason == "certain"


def test_length_limits_include_always_ask_item():
    shortest = get_calibration(min_variance_reduction=1000, min_items=4).performance.items
    longest = get_calibration(max_standard_error=0.1, max_items=3)
    assert (shortest.min, shortest.max) == (4, 4)
    for items, decision in list_sessions(longest):
        assert (len(items), decision.reason) == (3, "max_items")
        assert ALERT_ITEM_INDEX in items
    verdict = assess_calibration(longest)
    assert verdict.status == "unmet"
    assert "over the limit of 0.1" in verdict.summary


def test_alert_finishes_form():
    calibration = get_calibration(min_variance_reduction=1000, finish_positives=True)
    lengths = simulate(calibration, PATIENTS).results.lengths
    assert lengths.tolist() == np.where(PATIENTS.answers[:, ALERT_ITEM_INDEX], 8, 2).tolist()


@pytest.mark.parametrize(("engine", "metric"), [("lscat", "sum"), ("irt", "theta")])
def test_decline_withholds_estimate(engine, metric):
    stepper, answers = Stepper(get_calibration(engine, metric)), PATIENTS.answers[0].copy()
    answers[run_session(stepper, answers)[0][0]] = UNASKED
    items, decision = run_session(stepper, answers)
    assert (decision.estimate, decision.reason) == (None, "declined")
    if metric == "sum":
        assert len(items) == 7


@pytest.mark.parametrize(("quota", "expected_counts"), [(None, {0}), (2, {2}), (5, {4})])
def test_minimum_per_scale(quota, expected_counts):
    request = build_request(min_variance_reduction=1000, min_items_per_scale=quota)
    responses = generate_responses(400, instrument=TWO_SCALES)
    is_asked = simulate(calibrate(responses, request), responses).item_order > 0
    assert set(is_asked[:, 6:].sum(axis=1)) == expected_counts
    assert set(is_asked[:, :6].sum(axis=1)) == {quota or 1}


def test_several_targets_share_length_limit():
    responses = generate_responses(400, instrument=update_instrument(TWO_SCALES, scores=TWO_SCORES))
    targets = [{"score": score["id"], "estimate": "sum"} for score in TWO_SCORES]
    stopping = {"max_standard_error": 0.01, "max_items": 9}
    calibration = calibrate(
        responses, CalibrationRequest(engine="lscat", targets=targets, stopping=stopping)
    )
    ((items, decision),) = list_sessions(calibration, responses.take(slice(1)))
    assert len(items) == 9
    assert [each.estimate.value for each in decision.results] == pytest.approx(
        [responses.answers[0, [0, 1, 2, 6, 7]].sum(), responses.answers[0, [3, 4, 5, 8, 9]].mean()],
        abs=0.2,
    )
    assert [each.score_id for each in calibration.performance.targets] == ["first", "second"]
    assert "errors_by_score_second" in describe(calibration).figures


def test_gate_precedes_its_items():
    items = [item.model_dump() for item in TWO_SCALES.items]
    for item in items[1:6]:
        item["enable_when"] = {"item": "q0", "values": [1, 2, 3, 4]}
    responses = generate_responses(600, instrument=update_instrument(TWO_SCALES, items=items))
    calibration = calibrate(responses, build_request(min_items_per_scale=2))
    order, is_open = simulate(calibration, responses).item_order, responses.answers[:, 0] > 0
    assert not order[~is_open, 1:6].any()
    assert (order[is_open, 1:6].max(axis=1) > order[is_open, 0]).all()
    assert calibration.performance.coverage > 0.94


def test_theta_ignores_direction_and_other_scores():
    scores = [TWO_SCORES[0] | {"direction": "low"}, TWO_SCORES[1]]
    responses = generate_responses(400, instrument=update_instrument(TWO_SCALES, scores=scores))
    stepper = Stepper(calibrate(responses, build_request("irt", "theta")))

    def estimate_theta(own_answer, other_answer):
        return stepper.step_one((own_answer, -1, -1, other_answer, *[-1] * 6)).estimate.theta

    assert estimate_theta(0, 0) < 0 < estimate_theta(4, 0)
    assert estimate_theta(2, 0) == pytest.approx(estimate_theta(2, 4))


def test_theta_ignores_unscored_item():
    stepper = Stepper(calibrate(PATIENTS, build_request("irt", "theta")))
    low, high = (stepper.step_one((1, -1, -1, -1, work, -1, -1, -1)).estimate for work in (0, 2))
    assert low.theta == pytest.approx(high.theta)


def test_too_few_full_forms_leave_precision_unverified():
    responses = replace(SAMPLE, adaptive=np.ones(len(SAMPLE), bool))
    calibration = calibrate(responses, build_request())
    assert calibration.performance is None
    assert describe(calibration).verdict.status == "unverified"
    assert "only when certain" not in " ".join(calibration.notes)


def test_simulation_reports_groups():
    calibration = get_calibration("irt", "theta")
    report = simulation_study.run(PATIENTS, SimulationOptions(by="sex"), calibration=calibration)
    groups = report.result["groups"].values()
    pooled_bias = sum(each["bias"] * each["respondents"] for each in groups) / len(PATIENTS)
    assert report.result["bias"] == pytest.approx(pooled_bias)
    assert [row[0] for row in report.tables["groups"].rows] == ["f", "m"]
    with pytest.raises(InputError, match="only estimates"):
        simulation_study.run(PATIENTS, SimulationOptions(prevalence=0.1), calibration=calibration)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"engine": "tree"}, "tree cannot estimate `sum`. Use lscat or"),
        ({"engine": "fixed"}, "fixed cannot estimate `sum`"),
        ({"metric": "theta"}, "lscat cannot estimate `theta`. Use irt."),
        ({"certainty": 0.9}, "`certainty` does not apply to an `estimate`"),
        ({"max_miss_rate": 0.1}, "`max_miss_rate` does not apply to an `estimate`"),
        ({"min_items_per_scale": 1}, "no item of the score has a `scale`"),
    ],
)
def test_unsupported_request_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        validate_request(build_request(**arguments), INSTRUMENT)


def test_conflicting_limits_are_rejected():
    with pytest.raises(InputError, match=r"`max_items` is 5, but .* take 6"):
        validate_request(build_request(min_items_per_scale=3, max_items=5), TWO_SCALES)
    with pytest.raises(ValidationError, match=r"`min_items` \(5\) must not exceed"):
        Stopping(min_items=5, max_items=4)
    request = CalibrationRequest(target={"cutoffs": [9]}, stopping={"max_standard_error": 1})
    with pytest.raises(InputError, match="`max_standard_error` is for a target with `estimate`"):
        validate_request(request, INSTRUMENT)


def test_studies_of_results_reject_estimate():
    with pytest.raises(InputError, match="only estimates"):
        run_study(SAMPLE, {"kind": "consistency"}, calibration=get_calibration("lscat", "sum"))
    with pytest.raises(ValidationError, match="compares error rates"):
        EnginesOptions(target={"estimate": "sum"})


def test_full_length_theta_reports_no_rounding_error():
    report = describe(calibrate(PATIENTS, build_request("irt", "theta", min_items=99)))
    assert (report.result["bias"], report.result["mae"], report.result["rmse"]) == (0, 0, 0)
    assert "root mean square error is 0 T-score points" in report.verdict.summary
    assert mark_verdict_in_sample(report.verdict).headline.startswith("Its estimates are not shown")


def test_unanswered_item_rejects_only_its_own_score():
    instrument = Instrument.model_validate(TWO_SCALES.model_dump() | {"scores": TWO_SCORES})
    answers = np.random.default_rng(0).integers(2, size=(60, 10))
    answers[:, 3] = UNASKED
    responses = Responses(instrument, answers)

    def calibrate_score(score_id):
        target = {"score": score_id, "estimate": "sum"}
        return calibrate(responses, CalibrationRequest(engine="factor_mixture", target=target))

    assert calibrate_score("first").performance.respondents == 60
    with pytest.raises(InputError, match=r"q3, so .* cannot be estimated"):
        calibrate_score("second")
