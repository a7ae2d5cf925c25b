"""The `irt` engine: both models, published parameters and the report."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from askless_engines.builtin.irt import ENGINE
from askless_engines.builtin.irt.schema import IrtOptions, StoredIrt
from askless_engines.calibration.pipeline import calibrate
from askless_engines.calibration.published import calibrate_instrument
from askless_engines.calibration.report import describe
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.contract import InputError, Training
from askless_engines.core.progress import ignore_progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses
from askless_engines.evaluation.simulation import simulate
from askless_engines.latent.item_response import NODE_WEIGHTS, NODES
from askless_engines.latent.partial_credit import fit_partial_credit
from askless_engines.latent.theta import THETA_NODES, THETA_WEIGHTS
from askless_engines.report import merge_reports
from askless_engines.runtime.validation import validate_request
from tests.engines.latent.mirt_values import CASES, MIRT_VALUES, load_case_responses
from tests.engines.latent.synthetic import mask_random_answers
from tests.reference import build_numbered_instrument

TARGET = Target(cutoffs=[3])
INSTRUMENT = build_numbered_instrument({"q0": range(3), "q1": range(2), "q2": range(4)})
PARAMETERS = {
    "q0": {"a": 2.0, "b": [-0.5, 1.0]},
    "q1": {"a": 1.2, "b": [0.3]},
    "q2": {"a": 1.5, "b": [-1.0, 0.2, 1.4]},
}


def fit_stored(responses, **options):
    return ENGINE.fit(Training(responses, TARGET), IrtOptions(**options), ignore_progress)


def build_stored(instrument=INSTRUMENT, parameters=PARAMETERS, model="graded"):
    options = IrtOptions(model=model, parameters=parameters)
    return ENGINE.capabilities.build_model(options, ScoreProjection(instrument))


def build_item_model(*arguments, **options):
    return StoredIrt.model_validate(build_stored(*arguments, **options)).item_model


def describe_stored(stored, instrument):
    return merge_reports(
        ENGINE.load(stored, instrument, TARGET).describe(Rule(thresholds=[Thresholds()])),
        ENGINE.capabilities.describe_score(stored, ScoreProjection(instrument)),
    )


def build_request(cutoff=3, score=None, stopping=None, **options):
    target = Target(cutoffs=[cutoff], score=score)
    return CalibrationRequest(engine="irt", target=target, stopping=stopping or {}, options=options)


def replace_first_item(**fields):
    document = INSTRUMENT.model_dump()
    document["items"][0].update(fields)
    return Instrument.model_validate(document)


def build_options(values, scores=None):
    pairs = zip(values, scores or [None] * len(values), strict=True)
    return [{"value": value, "label": str(value), "score": score} for value, score in pairs]


def compute_reference_probabilities(model, a, b, theta):
    """Compute P(category | theta) by the textbook formula, shape (theta_count, len(b) + 1)."""
    logits = a * (theta[:, None] - np.array(b))
    if model == "graded":
        return -np.diff(expit(logits), prepend=1, append=0)
    numerators = np.exp(np.column_stack([np.zeros(len(theta)), logits.cumsum(axis=1)]))
    return numerators / numerators.sum(axis=1, keepdims=True)


def compute_reference_deviance(flat_parameters, model, answers):
    """Compute minus the log-likelihood of `INSTRUMENT`'s answers, from each item's a and b."""
    likelihoods = np.ones((len(answers), len(NODES)))
    for (a, *b), column in zip(np.split(flat_parameters, [3, 5]), answers.T, strict=True):
        table = compute_reference_probabilities(model, a, b, NODES).T
        likelihoods[column >= 0] *= table[column[column >= 0]]
    return -np.log(likelihoods @ NODE_WEIGHTS).sum()


def sample_incomplete_responses(model, row_count=400):
    rng = np.random.default_rng(0)
    answers = build_item_model(model=model).sample_answers(rng.normal(size=row_count), rng)
    return Responses(INSTRUMENT, mask_random_answers(answers, 0.1, rng))


def flatten_parameters(items):
    return np.concatenate([[item["a"], *item["b"]] for item in items.values()])


@pytest.mark.parametrize("model", ["graded", "partial_credit"])
def test_published_probabilities_and_information_match_formula(model):
    theta, item_model = np.linspace(-3, 3, 7), build_item_model(model=model)
    for index, item in enumerate(PARAMETERS.values()):
        below, expected, above = (
            compute_reference_probabilities(model, **item, theta=theta + step)
            for step in (-1e-5, 0, 1e-5)
        )
        actual = item_model.compute_probabilities(theta)[index]
        assert actual[:, : expected.shape[1]] == pytest.approx(expected)
        information = (((above - below) / 2e-5) ** 2 / expected).sum(axis=1)
        assert item_model.compute_information(theta)[index] == pytest.approx(information, rel=1e-5)


@pytest.mark.parametrize(
    ("fields", "categories"),
    [
        ({"options": build_options([5, 1, 3])}, [2, 0, 1]),
        ({"reverse": True}, [2, 1, 0]),
        ({"options": build_options([1, 2, 3], [0.5, 2, 0])}, [1, 2, 0]),
        ({"options": build_options([1, 2, 3], [1, 1, 0])}, [2, 1, 0]),
        ({"options": build_options([1, 2, 3, 4], [0, 1, 2, 2])}, [0, 1, 2, 2]),
    ],
)
def test_published_categories_follow_scores(fields, categories):
    item_model = build_item_model(replace_first_item(**fields))
    expected = compute_reference_probabilities("graded", **PARAMETERS["q0"], theta=NODES)
    expected = (expected / np.bincount(categories))[:, categories]
    assert item_model.compute_probabilities(NODES)[0, :, : len(categories)] == pytest.approx(
        expected
    )


def test_unscored_item_needs_no_parameters():
    parameters = {key: PARAMETERS[key] for key in ("q1", "q2")}
    item_model = build_item_model(replace_first_item(scored=False), parameters)
    estimates = item_model.eap(np.array([[0, 1, 2], [2, 1, 2], [-1, 1, 2]], dtype=np.int8))
    assert estimates == pytest.approx(estimates[2])


@pytest.mark.parametrize(
    ("changes", "item_fields", "message"),
    [
        ({"q0": None}, {}, "lacks q0"),
        ({"q9": {"a": 1, "b": [0]}}, {}, "'q9', which is no item"),
        ({"q0": {"a": 1, "b": [0]}}, {}, "2 categories for q0, which has 3 options"),
        ({"q0": {"a": 1, "b": [1, 0]}}, {}, "strictly increasing"),
        ({"q0": {"a": 0, "b": [0, 1]}}, {}, "slope of 0"),
        ({"q0": {"a": -1, "b": [1, 0]}}, {"reverse": True}, "reverse it twice"),
        ({"q0": {"a": -9, "b": [1, 0]}}, {}, "mostly negative slopes"),
        ({"q0": {"a": 1, "b": [45, 60]}}, {}, "parameters.q0.b.0"),
    ],
)
def test_mismatched_parameters_are_rejected(changes, item_fields, message):
    parameters = {key: item for key, item in (PARAMETERS | changes).items() if item}
    request = CalibrationRequest(engine="irt", target=TARGET, options={"parameters": parameters})
    with pytest.raises(InputError, match=message):
        validate_request(request, replace_first_item(**item_fields))


def test_published_parameters_are_not_refitted():
    responses = sample_incomplete_responses("partial_credit")
    calibration = calibrate(responses, build_request(parameters=PARAMETERS))
    reported = calibration.model["parameters"]
    assert flatten_parameters(reported) == pytest.approx(flatten_parameters(PARAMETERS))
    assert calibration.model["log_likelihood"] is None
    assert calibration.performance.respondents == responses.full_form.sum()


def test_cutoff_without_data_stops_only_when_certain():
    calibration = calibrate_instrument(INSTRUMENT, build_request(parameters=PARAMETERS))
    answers = np.array(list(product(range(3), range(2), range(4))), dtype=np.int8)
    results = simulate(calibration, Responses(INSTRUMENT, answers)).results
    assert (results.positive[:, 0] == (answers.sum(axis=1) >= 3)).all()
    assert calibration.performance is None
    assert "nothing was measured on real people" in calibration.notes[0]


def test_certainty_without_data_is_unbounded():
    request = build_request(stopping={"certainty": 0.9}, parameters=PARAMETERS)
    assert describe(calibrate_instrument(INSTRUMENT, request)).verdict.status == "unbounded"


def test_mean_length_needs_data():
    request = build_request(stopping={"mean_items": 2}, parameters=PARAMETERS)
    with pytest.raises(InputError, match="tuned on a dataset"):
        calibrate_instrument(INSTRUMENT, request)


@pytest.mark.parametrize("options", [{}, {"parameters": PARAMETERS}], ids=["fitted", "published"])
def test_theta_follows_own_score_whatever_its_direction(options):
    responses = sample_incomplete_responses("graded")
    expected = calibrate(responses, build_request(**options))
    document = build_numbered_instrument({"other": range(2)}).model_dump()
    own_score = {"id": "own", "items": list(PARAMETERS), "direction": "low", "multiplier": 4}
    document["scores"] = [{"id": "other", "items": ["other"]}, own_score]
    instrument = Instrument.model_validate(
        document | {"items": [*INSTRUMENT.items, *document["items"]]}
    )
    answers = np.column_stack([responses.answers, responses.answers[:, 0] > 0])
    actual = calibrate(Responses(instrument, answers), build_request(8, "own", **options))
    assert flatten_parameters(actual.model["parameters"]) == pytest.approx(
        flatten_parameters(expected.model["parameters"]), abs=0.02
    )
    rows, expected_rows = (
        describe(each).tables["sum_to_t_score"].rows for each in (actual, expected)
    )
    assert np.array(rows) == pytest.approx(np.array(expected_rows) * [4, 1, 1, 1], abs=0.11)


def test_partial_credit_fit_matches_direct_optimization():
    responses = sample_incomplete_responses("partial_credit")
    arguments = ("partial_credit", responses.answers)
    optimum = minimize(compute_reference_deviance, flatten_parameters(PARAMETERS), arguments)
    assert fit_partial_credit(responses).log_likelihood == pytest.approx(-optimum.fun, abs=0.01)


@pytest.mark.parametrize("model", ["graded", "partial_credit"])
def test_standard_errors_match_numerical_hessian(model):
    responses = sample_incomplete_responses(model, 1_000)
    stored = fit_stored(responses, model=model)
    optimum = flatten_parameters(describe_stored(stored, INSTRUMENT).result["parameters"])
    steps = 1e-3 * np.eye(len(optimum))

    def differentiate_twice(first, second):
        return sum(
            u
            * v
            * compute_reference_deviance(optimum + u * first + v * second, model, responses.answers)
            for u, v in product((-1, 1), repeat=2)
        )

    hessian = np.array([[differentiate_twice(row, column) for column in steps] for row in steps])
    expected = np.sqrt(np.diag(np.linalg.inv(hessian / 4e-6)))
    assert flatten_parameters(stored["standard_errors"]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("model", ["graded", "partial_credit"])
def test_degenerate_items_are_fitted_and_reported(model):
    responses = sample_incomplete_responses(model)
    instrument = build_numbered_instrument({f"q{index}": range(5) for index in range(6)})
    answers = np.column_stack([responses.answers[:, [0, 1, 2, 2]], np.tile([1, -1], (400, 1))])
    stored = fit_stored(replace(responses, instrument=instrument, answers=answers), model=model)
    rows = describe_stored(stored, instrument).tables["item_parameters"].rows
    assert [row[3] for row in rows] == [None, None, "runaway", "runaway", "constant", "constant"]
    assert stored["standard_errors"].keys() <= {"q0", "q1"}


def test_scoring_table_matches_enumeration():
    instrument = replace_first_item(options=build_options([0, 1, 9]))
    tables = build_item_model(instrument).compute_probabilities(THETA_NODES)
    posteriors = {}
    for pattern in product(range(3), range(2), range(4)):
        total = (0, 1, 9)[pattern[0]] + pattern[1] + pattern[2]
        joint = THETA_WEIGHTS * tables[range(3), :, pattern].prod(axis=0)
        posteriors[total] = posteriors.get(total, 0) + joint
    expected = {key: np.average(THETA_NODES, weights=joint) for key, joint in posteriors.items()}
    rows = describe_stored(build_stored(instrument), instrument).tables["sum_to_t_score"].rows
    assert {row[0]: row[3] for row in rows} == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize(("name", "model"), CASES)
def test_fit_and_report_match_mirt(name, model):
    responses, expected = load_case_responses(name), MIRT_VALUES[f"{name}_{model}"]
    stored = fit_stored(responses, model=model)
    report = describe_stored(stored, responses.instrument)
    parameter_count = responses.scoring.option_counts[0]  # mirt adds g and u to the 2PL.
    assert stored["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=0.01)
    for key, actual in (report.result | {"standard_errors": stored["standard_errors"]}).items():
        values = np.array([row[:parameter_count] for row in expected[key]]).ravel()
        assert flatten_parameters(actual) == pytest.approx(values, abs=0.005)
    information = report.figures["test_information"].series[0].y[20:61:10]
    assert information == pytest.approx(expected["information"], rel=0.005)
    _, _, standard_errors, theta = np.transpose(report.tables["sum_to_t_score"].rows)
    assert theta == pytest.approx(expected["sum_theta"], abs=0.005)
    assert standard_errors / 10 == pytest.approx(expected["sum_standard_error"], abs=0.007)
