"""A report's figures describe the rule that will run, and its sentences agree with its tables."""

import re

import numpy as np
import pytest

from askless_engines import calibrate, describe
from askless_engines.config.request import DEFAULT_SENSITIVITY
from askless_engines.data.responses import Responses
from askless_engines.evaluation.simulation import simulate
from askless_engines.report.formatting import format_rows
from askless_engines.studies.engines import study as engines_study
from askless_engines.studies.engines.options import EnginesOptions
from askless_engines.studies.simulation import study as simulation_study
from askless_engines.studies.simulation.options import SimulationOptions
from tests.engines.factories import (
    CUTOFF,
    INSTRUMENT,
    build_request,
    generate_responses,
    get_cached_calibration,
)

NUMBER = r"([<>]?\d[\d,]*(?:\.\d+)?%?)"
ESTIMATE = rf"{NUMBER} \(95% interval {NUMBER} to {NUMBER}\)"


def generate_weak_outcome(row_count, seed):
    """Generate responses whose `diagnosis` only a rare, high answer to `harm` predicts."""
    responses = generate_responses(row_count, seed)
    risk = np.where(responses.answers[:, -1] == 2, 0.7, 0.08) + 0.01 * responses.answers[:, 0]
    diagnosis = (np.random.default_rng(seed + 99).random(row_count) < risk).astype(float)
    return Responses(INSTRUMENT, responses.answers, {"diagnosis": diagnosis})


def draw_request(rng):
    criteria = [
        {},
        {"max_miss_rate": 0.1, "max_false_alarm_rate": 0.05},
        {"certainty": 0.9},
        {"mean_items": 3},
    ][rng.integers(4)]
    max_items = [None, 3, 4, 5][rng.integers(4)]
    if rng.random() < 0.3:
        sensitivity = [None, 0.9][rng.integers(2)]
        return build_request(outcome="diagnosis", max_items=max_items, min_sensitivity=sensitivity)
    cutoffs = [(CUTOFF,), (7, CUTOFF, 15)][rng.integers(2)]
    engine = ["lscat", "curtailment", "tree"][rng.integers(3)]
    return build_request(engine, cutoffs, max_items=max_items, **criteria)


def list_expected_numbers(report, request):
    """Return each phrase that has numbers, with the values that tables or the request allow."""
    tables = {
        name: {row[0]: tuple(row[1:]) for row in format_rows(table)}
        for name, table in report.tables.items()
    }
    rates, cutoffs = tables["error_rates"], tables.get("cutoffs", {})
    mean, *lengths = report.tables["length"].rows[0]
    counts = np.array([row[1:] for row in report.tables["decisions"].rows])
    stopping = request.stopping
    limits = [stopping.max_miss_rate, stopping.max_false_alarm_rate]
    limits.append(stopping.min_sensitivity and 1 - stopping.min_sensitivity)
    estimates = tables.get("estimate", {})
    return {
        rf"is {NUMBER} points from .*? 95% interval contains that value for {NUMBER}": [
            (row[2], row[5]) for row in [estimates.get("Shortened") or estimates.get("All")] if row
        ],
        rf"cutoff {NUMBER} it misses {ESTIMATE}": [(at, *row[:3]) for at, row in cutoffs.items()],
        rf"cutoff {NUMBER} it wrongly flags {ESTIMATE}": [
            (at, *row[3:6]) for at, row in cutoffs.items()
        ],
        rf"It misses {ESTIMATE}": [rates["Cases missed"]],
        rf"It wrongly flags {ESTIMATE}": [rates["False alarms"]],
        rf"right band for {ESTIMATE}": [rates.get("Right band")],
        rf"no result for {ESTIMATE}": [rates["No result"]],
        rf"no result for {NUMBER} of people": [rates["No result"][:1]],
        rf"{NUMBER} of people get no result": [rates["No result"][:1]],
        rf"this one misses {NUMBER}": [rates["Cases missed"][:1]],
        rf"{NUMBER} are missed": [rates["Cases missed"][:1]],
        rf"AUC (?:of|is) {NUMBER}(?:, where 0.5 is chance)?": [
            tables["agreement"].get("AUC", ())[:1]
        ],
        rf"asks {NUMBER} of {NUMBER} items on average, and between {NUMBER} and {NUMBER}": [
            (f"{mean:.1f}", str(lengths[2]), str(lengths[0]), str(lengths[1]))
        ],
        rf"always asks {NUMBER} of {NUMBER} items": [(str(lengths[0]), str(lengths[2]))],
        rf"length of 3; this one's is {NUMBER}": [(f"{mean:.1f}",)],
        rf"The {NUMBER} cases among them": [(f"{counts[0, 2]:,}",)],
        rf"cross-validated on {NUMBER} people": [(f"{counts.sum():,}",)],
        rf"limit of {NUMBER}": [(f"{100 * limit:g}%",) for limit in limits if limit],
    }


def remove_checked_numbers(text, expected_numbers):
    """Check and remove each phrase of `expected_numbers`, and return the rest of `text`."""
    for pattern, allowed in expected_numbers.items():
        for match in re.finditer(pattern, text):
            assert tuple(number.rstrip(",") for number in match.groups()) in allowed, match[0]
        text = re.sub(pattern, "", text)
    return text


@pytest.mark.parametrize("seed", range(16))
def test_numbers_in_sentences_equal_tables(seed):
    rng = np.random.default_rng(seed)
    calibration = calibrate(generate_responses(900, seed), draw_request(rng))
    validation = generate_responses(1200, seed + 100, shift=rng.normal(0, 0.4))
    simulation = simulation_study.run(validation, SimulationOptions(), calibration=calibration)
    report, rule = describe(calibration), calibration.rule
    model_sentences = describe(calibration.model_copy(update={"performance": None, "notes": ()}))
    # These state the rule, the model and the sample size, which no table repeats.
    untabulated = re.compile(r"Only \d|No threshold|Errors were measured|The final rule")
    for each in (report, simulation):
        sentences = [line for line in each.summary if line not in model_sentences.summary]
        sentences += [each.verdict.headline, each.verdict.summary, each.verdict.next_step]
        text = " ".join(line for line in sentences if not untabulated.match(line))
        expected_numbers = list_expected_numbers(each, calibration.request)
        assert not re.search(r"\d", remove_checked_numbers(text, expected_numbers))
        assert each.tables["length"].rows[0][2] <= (rule.max_items or len(INSTRUMENT.items))


def test_undetermined_sessions_are_not_right_results():
    calibration, responses = get_cached_calibration(max_items=3), generate_responses(2000, 1)
    options = SimulationOptions(prevalence=0.1)
    result = simulation_study.run(responses, options, calibration=calibration).result
    sessions = simulate(calibration, responses).results
    is_case = responses.scoring.compute_totals(responses.answers) >= CUTOFF
    is_positive, is_negative = sessions.positive[:, 0], sessions.negative[:, 0]
    is_right = np.where(is_case, is_positive, is_negative)
    chance = is_case.mean() * is_positive.mean() + (~is_case).mean() * is_negative.mean()
    expected = {
        "undetermined_rate": (~is_positive & ~is_negative).mean(),
        "accuracy": is_right.mean(),
        "specificity": is_right[~is_case].mean(),
        "negative_predictive_value": is_right[is_negative].mean(),
        "kappa": (is_right.mean() - chance) / (1 - chance),
    }
    assert expected["undetermined_rate"] > 0.2
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert sum(group["errors"] for group in result["by_score"]) == (~is_right).sum()
    weights = np.where(is_case, 0.1 / is_case.sum(), 0.9 / (~is_case).sum())
    for name, rows in (("positive", is_positive), ("negative", is_negative)):
        value = np.average(is_right[rows], weights=weights[rows])
        assert result["at_prevalence"][f"{name}_predictive_value"] == pytest.approx(value)


@pytest.mark.parametrize("outcome", [None, "diagnosis"])
@pytest.mark.parametrize("seed", range(3))
def test_lengths_are_those_of_final_rule(outcome, seed):
    responses = generate_responses(500, seed)
    calibration = calibrate(responses, build_request(outcome=outcome))
    result = simulation_study.run(responses, SimulationOptions(), calibration=calibration).result
    for key in ("items", "exposure"):
        assert calibration.performance[key] == pytest.approx(result[key])


@pytest.mark.parametrize("seed", range(4))
def test_undetermined_rate_of_final_rule_is_reported(seed):
    responses = generate_responses(900, seed)
    calibration = calibrate(responses, build_request(max_items=4))
    result = simulation_study.run(responses, SimulationOptions(), calibration=calibration).result
    stated = re.search(r"final rule leaves ([\d.]+)%", " ".join(calibration.notes))
    reported = float(stated[1]) / 100 if stated else calibration.performance["undetermined_rate"]
    assert reported == pytest.approx(result["undetermined_rate"], abs=0.01)


def test_default_outcome_cut_keeps_sensitivity_and_warns_of_weak_predictor():
    calibration = calibrate(generate_weak_outcome(5000, 0), build_request(outcome="diagnosis"))
    validation = generate_weak_outcome(20_000, 1)
    report = simulation_study.run(validation, SimulationOptions(), calibration=calibration)
    assert report.result["sensitivity"] > DEFAULT_SENSITIVITY - 0.03
    verdict = describe(calibration).verdict
    assert verdict.status == "unbounded"
    assert "weak predictor" in verdict.summary


def test_mean_items_has_note_on_unbounded_misses():
    notes = get_cached_calibration(mean_items=3).notes
    assert any(note.startswith("A mean length does not bound missed cases") for note in notes)


def test_simulation_in_sample_or_on_few_cases_is_unverified():
    def get_status(responses):
        calibration = get_cached_calibration(max_miss_rate=0.1, max_false_alarm_rate=0.1)
        report = simulation_study.run(responses, SimulationOptions(), calibration=calibration)
        return report.verdict.status

    assert get_status(generate_responses(3000, 1)) == "met"
    assert get_status(generate_responses(2500)) == "unverified"
    assert get_status(generate_responses(25, 1)) == "unverified"


def test_engines_study_describes_rule_that_publishing_calibrates():
    responses = generate_responses(900)
    options = EnginesOptions(target={"cutoffs": [CUTOFF]}, engines=["curtailment", "fixed"])
    report = engines_study.run(responses, options)
    recommendation = report.result["recommendation"]
    published = describe(
        calibrate(responses, build_request().model_validate(recommendation["request"]))
    )
    assert recommendation["performance"] == published.result
    assert report.verdict == published.verdict
    assert report.tables["recommended_length"].rows == published.tables["length"].rows
    assert published.summary[0] in report.summary
    assert any(line.startswith("Why ") for line in report.summary)


def test_items_are_named_by_wording():
    items = [item.model_copy(update={"text": f"Wording of {item.id}"}) for item in INSTRUMENT.items]
    instrument = INSTRUMENT.model_copy(update={"items": tuple(items)})
    report = describe(get_cached_calibration().model_copy(update={"instrument": instrument}))
    assert "Everyone is asked “Wording of harm” (harm)." in report.summary
    assert "harm: Wording of harm" in report.figures["item_exposure"].series[0].x
