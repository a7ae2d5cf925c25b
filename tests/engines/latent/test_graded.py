from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import minimize
from scipy.special import expit

from askless_engines.core.arrays import UNASKED
from askless_engines.data.responses import Responses
from askless_engines.latent.graded import fit_graded
from askless_engines.latent.graded_model import GradedItem, GradedModel
from askless_engines.latent.item_response import MAX_SLOPE, NODES
from tests.engines.latent.synthetic import (
    compute_log_likelihoods,
    mask_random_answers,
    sample_graded_model,
    sample_graded_responses,
)
from tests.reference import build_numbered_instrument, reference_responses

TRUE_MODEL = sample_graded_model(8, 4, np.random.default_rng(0))
RESPONSES = sample_graded_responses(TRUE_MODEL, 5_000, np.random.default_rng(1))


def stack_parameters(model):
    return np.array([[item.slope, *item.intercepts] for item in model.items])


def replace_first_item(answers, values=range(4), **fields):
    options = {"q0": values} | {f"q{index}": range(4) for index in range(1, 8)}
    changed = np.column_stack([answers, RESPONSES.answers[:, 1:]]).astype(np.int8)
    return Responses(build_numbered_instrument(options, q0=fields), changed)


@pytest.mark.parametrize("slope_factor", [1, 0.2], ids=["near start", "distant start"])
def test_large_warm_start_reaches_cold_start_fit(slope_factor):
    rng = np.random.default_rng(0)
    true_model = sample_graded_model(300, 4, rng)
    responses = sample_graded_responses(true_model, 2_500, rng)
    items = [
        item.model_copy(update={"slope": slope_factor * item.slope})
        for item in fit_graded(responses).items
    ]
    training = responses.take(slice(2_300))
    expected, actual = (
        fit_graded(training),
        fit_graded(training, GradedModel(items=items, log_likelihood=0)),
    )
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.1)
    assert stack_parameters(actual) == pytest.approx(stack_parameters(expected), abs=0.01)


def test_phq9_fit_matches_mirt():
    model = fit_graded(reference_responses("nhanes/phq9_calibration.csv"))
    first, last = model.items[0], model.items[8]
    assert model.log_likelihood == pytest.approx(-54568.86, abs=0.05)
    assert (first.a, *first.b) == pytest.approx((2.250, 0.917, 1.815, 2.308), abs=0.01)
    assert (last.a, *last.b) == pytest.approx((2.270, 2.227, 2.893, 3.274), abs=0.01)


def test_tmas50_fit_matches_mirt():
    model = fit_graded(reference_responses("banks/tmas50.csv"))
    assert model.log_likelihood == pytest.approx(-141217.64, abs=0.05)


def test_fit_matches_general_optimizer():
    rng = np.random.default_rng(2)
    responses = sample_graded_responses(sample_graded_model(4, 3, rng), 300, rng)
    prior = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()

    def compute_negative_log_likelihood(parameters):
        joint = prior[:, None]
        for (slope, intercept, gap), item_answers in zip(
            parameters.reshape(4, 3), responses.answers.T, strict=True
        ):
            cumulative = expit(
                slope * NODES[:, None] + [np.inf, intercept, intercept - np.exp(gap), -np.inf]
            )
            joint = joint * -np.diff(cumulative)[:, item_answers]
        return -np.log(joint.sum(axis=0)).sum()

    optimum, model = minimize(compute_negative_log_likelihood, np.ones(12)), fit_graded(responses)
    assert model.log_likelihood == pytest.approx(-optimum.fun, abs=0.01)
    assert stack_parameters(model)[:, 0] == pytest.approx(optimum.x[::3], abs=0.02)


def test_parameter_recovery_with_missing_answers():
    answers = mask_random_answers(RESPONSES.answers, 0.2, np.random.default_rng(3))
    model = fit_graded(replace(RESPONSES, answers=answers))
    assert stack_parameters(model) == pytest.approx(stack_parameters(TRUE_MODEL), abs=0.2)
    assert not any(item.flag for item in model.items)


@pytest.mark.parametrize(
    ("values", "fields"),
    [
        ((0, 1, 2, 3), {"reverse": True}),
        ((7, 1, 20, 2), {}),
        ((7, 1, 20, 2), {"reverse": True}),
        ((0, 1, 2, 3), {"scored": False}),
    ],
)
def test_fit_is_invariant_to_option_coding(values, fields):
    option_indices = np.argsort(values)[:: -1 if fields.get("reverse") else 1]
    recoded = replace_first_item(option_indices[RESPONSES.answers[:, 0]], values, **fields)
    model, expected_model = fit_graded(recoded), fit_graded(RESPONSES)
    assert stack_parameters(model) == pytest.approx(stack_parameters(expected_model), abs=1e-6)
    assert model.eap(recoded.answers) == pytest.approx(
        expected_model.eap(RESPONSES.answers), abs=1e-6
    )


def test_inverted_item_has_negative_slope():
    model = fit_graded(replace_first_item(3 - RESPONSES.answers[:, 0]))
    assert model.items[0].a == pytest.approx(-TRUE_MODEL.items[0].a, abs=0.2)


def test_unobserved_options_do_not_affect_slope():
    model = fit_graded(replace_first_item(2 * RESPONSES.answers[:, 0] + 1, range(9)))
    unobserved = model.compute_probabilities(0)[0, 0, ::2]
    assert 0 < unobserved.min() <= unobserved.max() < 1e-4
    assert model.items[0].a == pytest.approx(fit_graded(RESPONSES).items[0].a, abs=0.01)


@pytest.mark.parametrize("answer", [0, 2, UNASKED])
def test_constant_item_is_flagged_and_uninformative(answer):
    model = fit_graded(replace_first_item(np.full(len(RESPONSES), answer)))
    assert (model.items[0].flag, model.items[0].a, model.items[0].b) == ("constant", 0, ())
    assert not any(item.flag for item in model.items[1:])
    assert model.eap(np.array([[3] + [UNASKED] * 7], dtype=np.int8)) == pytest.approx([0])


def test_duplicated_item_is_flagged_as_diverged():
    instrument = build_numbered_instrument(dict.fromkeys("abcd", range(4)))
    model = fit_graded(Responses(instrument, RESPONSES.answers[:, [0, 0, 1, 2]]))
    assert [item.flag for item in model.items] == ["runaway", "runaway", None, None]
    assert model.items[0].a == pytest.approx(MAX_SLOPE, rel=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 5, 20])
def test_tiny_sample_gives_finite_eap(rows):
    model = fit_graded(RESPONSES.take(slice(rows)))
    assert np.isfinite(model.eap(RESPONSES.answers)).all()


def test_latent_class_form_has_same_likelihood():
    model = fit_graded(RESPONSES)
    stored = GradedModel.model_validate_json(model.model_dump_json())
    likelihoods = compute_log_likelihoods(stored.as_latent_classes(), RESPONSES.answers)
    assert likelihoods.sum() == pytest.approx(model.log_likelihood)


def test_warm_start_matches_cold_start():
    warm = fit_graded(RESPONSES, start_from=fit_graded(RESPONSES.take(slice(15))))
    assert warm.log_likelihood == pytest.approx(fit_graded(RESPONSES).log_likelihood, abs=0.01)


@pytest.mark.parametrize(
    ("intercepts", "ranks", "message"),
    [((0, 1), (0, 1, 2), "strictly decreasing"), ((1, 0), (0, 1, 1), "each of 0 to 2")],
)
def test_invalid_item_is_rejected(intercepts, ranks, message):
    with pytest.raises(ValidationError, match=message):
        GradedItem(slope=1, intercepts=intercepts, ranks=ranks)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_fit_is_independent_of_answer_dtype(dtype):
    converted = replace(RESPONSES, answers=RESPONSES.answers.astype(dtype))
    assert fit_graded(converted) == fit_graded(RESPONSES)
