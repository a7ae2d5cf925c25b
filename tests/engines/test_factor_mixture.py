"""The `factor_mixture` engine, against dense formulas and known populations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from askless_engines import DECLINED, UNASKED, Responses
from askless_engines.builtin.factor_mixture import ENGINE, risk
from askless_engines.builtin.factor_mixture.posterior import DEGREES_OF_FREEDOM, LIKELIHOOD_EXPONENT
from askless_engines.builtin.factor_mixture.schema import StoredMixture
from askless_engines.contract import NO_ITEM, Rule, Target, Training
from askless_engines.core.progress import ignore_progress
from tests.engines.factories import CUTOFF, INSTRUMENT, add_missing_answers, generate_responses
from tests.reference import build_numbered_instrument

TARGET = Target(cutoffs=(CUTOFF,))
RESPONSES = generate_responses(2500)
RULE = Rule(thresholds=[{}])


def fit_model(responses, target=TARGET, cases=None, **options):
    training = Training(responses, target, cases=cases)
    return ENGINE.fit(training, ENGINE.options(**options), ignore_progress)


def estimate_prior(responses, **options):
    model = ENGINE.load(fit_model(responses, **options), responses.instrument, TARGET)
    estimates = model.estimate(np.full_like(responses.answers[:1], UNASKED))
    return estimates.means[0], estimates.standard_deviations[0]


def condition_densely(stored, state):
    """Return each component's weight, mean vector and covariance matrix, given `state`."""
    weights, means, deviations, loadings, unique_variances = stored.to_parameters()
    known = np.flatnonzero((state >= 0) & [len(set(item.values)) > 1 for item in stored.items])
    values = np.array([stored.items[index].values[state[index]] for index in known])
    components, degrees = [], DEGREES_OF_FREEDOM
    for weight, mean, deviation in zip(weights, means, deviations, strict=True):
        correlations = loadings @ loadings.T + np.diag(unique_variances)
        covariance = correlations * np.outer(deviation, deviation)
        block, residuals = covariance[np.ix_(known, known)], values - mean[known]
        density = stats.multivariate_t(mean[known], block * (degrees - 2) / degrees, degrees)
        gain = covariance[:, known] @ np.linalg.inv(block)
        distance = residuals @ np.linalg.solve(block, residuals)
        scale = (degrees - 2 + distance) / (degrees - 2 + len(known))
        conditional = scale * (covariance - gain @ covariance[known])
        likelihood = density.pdf(values) ** LIKELIHOOD_EXPONENT
        components.append((weight * likelihood, mean + gain @ residuals, conditional))
    weights, means, covariances = map(np.array, zip(*components, strict=True))
    return weights / weights.sum(), means, covariances


@pytest.fixture(scope="module")
def stored():
    return fit_model(RESPONSES, factors=3)


@pytest.mark.parametrize("seed", range(6))
def test_predictions_match_dense_conditioning(stored, seed):
    rng = np.random.default_rng(seed)
    state = np.where(rng.random(8) < 0.4, RESPONSES.answers[seed], np.int8(UNASKED))
    state[:3] = RESPONSES.answers[seed, 0], DECLINED, UNASKED
    weights, means, covariances = condition_densely(StoredMixture.model_validate(stored), state)
    is_scored = np.array([item.scored for item in INSTRUMENT.items], float)
    sums, variances = means @ is_scored, covariances @ is_scored @ is_scored
    centred = means - weights @ means
    covariance = np.tensordot(weights, covariances, 1) + centred.T * weights @ centred
    model = ENGINE.load(stored, INSTRUMENT, TARGET)

    probability = weights @ stats.norm.sf(CUTOFF - 0.5, sums, np.sqrt(variances + 0.25))
    assert model.predict(state[None]).probabilities[0, 0] == pytest.approx(probability, rel=1e-7)
    assert model.estimate(state[None]).means[0] == pytest.approx(weights @ sums)
    ranking, is_open = model.rank_items(state[None]), (state < 0) & (is_scored > 0)
    assert ranking.variances[0] == pytest.approx(is_scored @ covariance @ is_scored)
    reductions = (covariance @ is_scored)[is_open] ** 2 / covariance.diagonal()[is_open]
    assert ranking.variance_reductions[0, is_open] == pytest.approx(reductions)


def test_complete_answers_give_exact_score(stored):
    model, answers = ENGINE.load(stored, INSTRUMENT, TARGET), RESPONSES.answers
    totals, prediction = RESPONSES.scoring.compute_totals(answers), model.predict(answers)
    assert ((prediction.probabilities[:, 0] > 0.5) == (totals >= CUTOFF)).all()
    assert (prediction.items == NO_ITEM).all()
    assert model.estimate(answers).means == pytest.approx(totals)


def test_one_model_serves_rescaled_subscale(stored):
    """The subscale is 2 * `low` + `tired`, and the other items are only evidence."""
    low, tired, *others = INSTRUMENT.items
    options = [option.model_copy(update={"score": 2 * option.value}) for option in low.options]
    unscored = [item.model_copy(update={"scored": False}) for item in others]
    items = (low.model_copy(update={"options": options}), tired, *unscored)
    model = ENGINE.load(stored, INSTRUMENT.model_copy(update={"items": items}), TARGET)
    states = RESPONSES.answers.copy()
    states[:, :2] = UNASKED
    scores = 2 * RESPONSES.answers[:, 0] + RESPONSES.answers[:, 1] + 1
    errors = model.estimate(states).means - scores
    assert abs(errors.mean()) < 0.1
    assert errors.std() < 0.7 * scores.std()
    assert set(model.predict(states).items) <= {0, 1}


def test_duplicated_item_is_not_selected_and_is_reported():
    instrument = build_numbered_instrument({f"q{index}": range(5) for index in range(12)})
    responses = generate_responses(1500, instrument=instrument)
    responses.answers[:, 1] = responses.answers[:, 0]
    model = ENGINE.load(fit_model(responses), instrument, TARGET)
    states = np.where(np.arange(12) == 0, responses.answers[:100], np.int8(UNASKED))
    assert 1 not in model.predict(states).items
    first_item, second_item, correlation = model.describe(RULE).tables["related_items"].rows[0]
    assert (first_item, second_item) == ("q0", "q1")
    assert correlation > 0.7


@pytest.mark.parametrize("missing_rate", [0, 0.3])
def test_fit_recovers_moments_of_sum(missing_rate):
    totals = RESPONSES.scoring.compute_totals(RESPONSES.answers)
    moments = estimate_prior(add_missing_answers(RESPONSES, missing_rate))
    assert moments == pytest.approx((totals.mean(), totals.std()), rel=0.04)


def test_adaptive_rows_do_not_bias_fit():
    """Only those who endorse the first item finish, so complete rows overstate the mean."""
    is_adaptive = np.arange(len(RESPONSES)) >= 100
    answers = RESPONSES.answers.copy()
    answers[is_adaptive & (answers[:, 0] == 0), 2:] = UNASKED
    mean, _ = estimate_prior(replace(RESPONSES, answers=answers, adaptive=is_adaptive))
    totals = RESPONSES.scoring.compute_totals(RESPONSES.answers)
    assert totals[(answers >= 0).all(axis=1)].mean() > totals.mean() + 2
    assert mean == pytest.approx(totals.mean(), abs=0.25)


def test_constant_and_unanswered_items_give_finite_predictions():
    answers = RESPONSES.answers[:60].copy()
    answers[:, 0], answers[:, 1] = 0, UNASKED
    stored = fit_model(Responses(INSTRUMENT, answers), components=12, factors=32)
    states = add_missing_answers(RESPONSES.take(slice(200)), 0.5).answers
    assert np.isfinite(ENGINE.load(stored, INSTRUMENT, TARGET).predict(states).probabilities).all()


def test_500_items_are_predicted_from_20():
    instrument = build_numbered_instrument({f"q{index}": range(5) for index in range(500)})
    model = ENGINE.load(fit_model(generate_responses(300, 0, 0, instrument)), instrument, TARGET)
    patients = generate_responses(200, 1, instrument=instrument)
    states = np.where(np.arange(500) < 20, patients.answers, np.int8(UNASKED))
    totals = patients.scoring.compute_totals(patients.answers)
    assert np.corrcoef(model.estimate(states).means, totals)[0, 1] > 0.95


@pytest.mark.parametrize("max_group_cells", [10**6, 4000])
def test_outcome_probability_matches_prevalence(monkeypatch, max_group_cells):
    monkeypatch.setattr(risk, "_MAX_GROUP_CELLS", max_group_cells)
    target, cases = Target(outcome="diagnosis"), RESPONSES.columns["diagnosis"] == 1
    stored = fit_model(RESPONSES, target, cases)
    model = ENGINE.load(stored, INSTRUMENT, target)
    probabilities = model.predict(RESPONSES.answers).probabilities
    pairs = list(zip(stored["items"], RESPONSES.answers.T, strict=True))
    values = np.column_stack([np.take(item["values"], answers) for item, answers in pairs])
    log_odds = stored["risk"]["intercept"] + values @ stored["risk"]["slopes"]
    assert probabilities[:, 0] == pytest.approx(special.expit(log_odds))
    assert probabilities.mean() == pytest.approx(cases.mean(), abs=0.02)
    estimates = model.create_estimator("sum").estimate(RESPONSES.answers)
    assert estimates.means == pytest.approx(RESPONSES.scoring.compute_totals(RESPONSES.answers))


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"means": [0]}, "must have the lengths"),
        ({"values": [0, 1]}, "option counts"),
        ({"values": [0, 1, 2, 9]}, "linear function"),
        ({"unique_variance": 0}, "greater than or equal"),
    ],
)
def test_load_rejects_inconsistent_item(stored, update, message):
    first, *others = stored["items"]
    with pytest.raises(ValueError, match=message):
        ENGINE.load(stored | {"items": [first | update, *others]}, INSTRUMENT, TARGET)


def test_load_rejects_outcome_without_risk_score(stored):
    with pytest.raises(ValueError, match="`risk`"):
        ENGINE.load(stored, INSTRUMENT, Target(outcome="diagnosis"))
