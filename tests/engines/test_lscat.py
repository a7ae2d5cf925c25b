from functools import reduce

import numpy as np
import pytest

from askless_engines import UNASKED, Target
from askless_engines.builtin.lscat import model as lscat
from askless_engines.builtin.lscat import selection
from askless_engines.builtin.lscat.model import StoredClasses
from askless_engines.builtin.lscat.sum_score import SumScoreDistribution, compute_max_classes
from askless_engines.data.scoring import Scoring
from askless_engines.latent.item_response import NODES
from askless_engines.latent.model import LatentClasses
from tests.engines.latent.synthetic import sample_graded_model, sample_graded_responses
from tests.reference import build_numbered_instrument


def build_lscat_model(values, weights, tables, cutoff):
    instrument = build_numbered_instrument({f"q{n}": values for n in range(len(tables))})
    population = LatentClasses.from_arrays(np.array(weights), np.array(tables))
    stored = StoredClasses(
        classes=len(weights), log_likelihood=0, selection="entropy", population=population
    )
    return lscat.LscatModel(stored, instrument, Target(cutoffs=[cutoff])), instrument, population


def compute_tail_by_convolution(population, instrument, state, cutoff):
    posterior, tails = population.arrays.compute_posterior(state[None])[0], []
    for tables in population.arrays.probabilities.transpose(1, 0, 2):
        distribution = np.ones(1)
        for table, scores, answer in zip(
            tables, Scoring.from_instrument(instrument).scores, state, strict=True
        ):
            probabilities = table if answer < 0 else np.eye(len(table))[answer]
            distribution = np.convolve(distribution, np.bincount(scores, probabilities))
        tails.append(distribution[cutoff:].sum())
    return posterior @ tails


@pytest.mark.parametrize("values", [(0, 1), (1, 2, 3, 4, 5), (0, 2, 4)], ids=str)
@pytest.mark.parametrize("answered", [0, 30, 400, 499])
def test_probability_matches_convolution_at_500_items(values, answered):
    rng = np.random.default_rng(answered)
    tables = rng.dirichlet(np.full(len(values), 20), (500, 3))
    state = np.full(500, UNASKED, np.int8)
    state[:answered] = rng.integers(len(values), size=answered)
    cutoff = int(np.take(values, state[:answered]).sum() + (500 - answered) * np.mean(values)) + 1
    model, instrument, population = build_lscat_model(values, [0.5, 0.3, 0.2], tables, cutoff)
    items, probabilities, _ = model.predict(state[None])
    exact = compute_tail_by_convolution(population, instrument, state, cutoff)
    assert 0.01 < exact < 0.99
    assert probabilities[0, 0] == pytest.approx(exact, abs=1e-12)
    assert items[0] >= answered


def test_impossible_answer_keeps_its_score():
    model, _, _ = build_lscat_model((0, 1, 2), [1], [[[0.5, 0.5, 0]]] * 3, cutoff=4)
    probabilities = model.predict(np.array([[2, UNASKED, UNASKED]], np.int8)).probabilities
    assert probabilities[0, 0] == pytest.approx(0.25)


def test_tie_selects_first_item():
    model, _, _ = build_lscat_model((0, 1), [0.5, 0.5], [[[0.9, 0.1], [0.2, 0.8]]] * 5, cutoff=3)
    assert model.predict(np.array([[1, *[UNASKED] * 4]], np.int8)).items[0] == 1


@pytest.mark.parametrize("max_operations", [0, 10**9], ids=["first order", "exact"])
def test_selects_item_with_highest_discrimination(monkeypatch, max_operations):
    monkeypatch.setattr(lscat, "_MAX_EXACT_OPERATIONS", max_operations)
    tables = [[[0.7, 0.3], [0.3, 0.7]]] * 40
    tables[17] = [[0.95, 0.05], [0.05, 0.95]]
    model, _, _ = build_lscat_model((0, 1), [0.5, 0.5], tables, cutoff=20)
    assert model.predict(np.full((1, 40), UNASKED, np.int8)).items[0] == 17


@pytest.mark.parametrize("answered", [0, 150, 290])
def test_tails_match_convolution_for_skewed_classes(answered):
    rng = np.random.default_rng(answered)
    concentrations = [[9, 9, 9, 9], [200, 1, 1, 1], [1, 1, 1, 200], [9, 0.2, 0.2, 9]]
    tables = np.stack(
        [rng.dirichlet(concentration, 300) for concentration in concentrations], axis=1
    )
    scoring = Scoring.from_instrument(
        build_numbered_instrument({f"q{n}": range(4) for n in range(300)})
    )
    state = np.full(300, UNASKED, np.int8)
    state[:answered] = rng.integers(4, size=answered)
    cutoffs = tuple(range(1, 900, 7))
    sum_scores = SumScoreDistribution(tables, scoring, cutoffs)
    tails = sum_scores.compute_tails(sum_scores.encode_states(state[None]))[0]
    for probabilities, unanswered_tables in zip(
        tails.T, tables[answered:].transpose(1, 0, 2), strict=True
    ):
        distribution = reduce(np.convolve, unanswered_tables, np.eye(900)[state[:answered].sum()])
        assert probabilities == pytest.approx(
            [distribution[cutoff:].sum() for cutoff in cutoffs], abs=1e-12
        )


@pytest.mark.parametrize("scores", [(0, 1), (0, 1, 2, 3, 4), (0, 2, 40)], ids=str)
def test_weighted_tails_match_convolution_in_mixed_batch(scores):
    """Rows of different lengths and classes of different weights take different periods."""
    rng, item_count = np.random.default_rng(0), 60
    tables = rng.dirichlet(np.full(len(scores), 0.7), (item_count, 4))
    instrument = build_numbered_instrument({f"q{n}": scores for n in range(item_count)})
    answers = rng.integers(len(scores), size=(31, item_count), dtype=np.int8)
    answers[np.arange(item_count) >= 2 * np.arange(31)[:, None]] = UNASKED
    posterior = 10 ** rng.uniform(-16, 0, (31, 4))
    cutoffs = tuple(int(item_count * np.mean(scores) * share) for share in (0.7, 1, 1.1))
    distribution = SumScoreDistribution(tables, Scoring.from_instrument(instrument), cutoffs)
    tails = distribution.compute_tails(distribution.encode_states(answers), posterior)
    score_tables = tables @ np.eye(max(scores) + 1)[list(scores)]
    for row, class_index in np.ndindex(posterior.shape):
        is_answered = answers[row] >= 0
        observed_score = np.array(scores)[answers[row, is_answered]].sum()
        masses = reduce(np.convolve, score_tables[~is_answered, class_index], np.ones(1))
        expected = [masses[max(cutoff - observed_score, 0) :].sum() for cutoff in cutoffs]
        errors = np.abs(tails[row, :, class_index] - expected) * posterior[row, class_index]
        assert errors.max() < 1e-12


@pytest.mark.parametrize("item_count", [12, 150], ids=["exact ranking", "first-order ranking"])
def test_sorted_blocks_match_single_rows_on_all_classes(monkeypatch, item_count):
    rng = np.random.default_rng(item_count)
    graded_model = sample_graded_model(item_count, 4, rng)
    answers = sample_graded_responses(graded_model, 150, rng).answers
    answers[rng.random(answers.shape) < rng.random((150, 1))] = UNASKED
    classes = graded_model.quadrature_classes
    model, _, _ = build_lscat_model(range(4), classes.weights, classes.probabilities, item_count)
    items, probabilities, _ = model.predict(answers)
    monkeypatch.setattr(selection, "_NEGLIGIBLE_POSTERIOR", -1)
    expected = [model.predict(row[None]) for row in answers]
    assert items.tolist() == [each.items[0] for each in expected]
    expected_probabilities = np.concatenate([each.probabilities for each in expected])
    assert probabilities == pytest.approx(expected_probabilities, abs=1e-12)


def test_memory_limit_allows_irt_with_500_items():
    instrument = build_numbered_instrument({f"q{n}": range(5) for n in range(500)})
    assert compute_max_classes(Scoring.from_instrument(instrument)) >= len(NODES)
