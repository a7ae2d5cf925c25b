import numpy as np
import pytest
from pydantic import ValidationError

from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.latent.model import LatentClasses
from tests.engines.latent.synthetic import compute_log_likelihoods

MODEL = LatentClasses(
    weights=(0.75, 0.25),
    probabilities=(((0.9, 0.1), (0.2, 0.8)), ((0.5, 0.5, 0), (0.1, 0.9, 0))),
)


def build_answers(*states):
    return np.array(states, dtype=np.int8)


def test_posterior_matches_bayes_rule():
    joint = np.array([0.75 * 0.1 * 0.5, 0.25 * 0.8 * 0.1])
    assert MODEL.arrays.compute_posterior(build_answers([1, 0]))[0] == pytest.approx(
        joint / joint.sum()
    )


def test_posterior_ignores_missing_answers():
    assert MODEL.arrays.compute_posterior(build_answers([UNASKED, DECLINED]))[0] == pytest.approx(
        [0.75, 0.25]
    )


@pytest.mark.parametrize("item_count", [5, 200], ids=["all items", "answered items"])
@pytest.mark.parametrize("answered_fraction", [0, 0.2, 1])
def test_batch_posterior_matches_reference_loop(item_count, answered_fraction):
    rng = np.random.default_rng(0)
    weights, tables = rng.dirichlet(np.ones(20)), rng.dirichlet(np.full(3, 9), (item_count, 20))
    answers = rng.integers(3, size=(90, item_count), dtype=np.int8)
    is_blank = rng.random(answers.shape) >= answered_fraction
    answers[is_blank] = rng.choice([UNASKED, DECLINED], is_blank.sum())
    posteriors = LatentClasses.from_arrays(weights, tables).arrays.compute_posterior(answers)
    for row, posterior in zip(answers, posteriors, strict=True):
        joint = weights * tables[row >= 0, :, row[row >= 0]].prod(axis=0)
        assert posterior == pytest.approx(joint / joint.sum(), abs=1e-12)


def test_impossible_answer_leaves_posterior_unchanged():
    before, after = MODEL.arrays.compute_posterior(build_answers([1, UNASKED], [1, 2]))
    assert after == pytest.approx(before)


def test_sampled_frequencies_match_model():
    sampled = MODEL.arrays.sample_answers(40_000, np.random.default_rng(0))
    patterns, counts = np.unique(sampled, axis=0, return_counts=True)
    assert len(patterns) == 4
    expected = np.exp(compute_log_likelihoods(MODEL, patterns))
    assert counts / len(sampled) == pytest.approx(expected, abs=0.01)


def test_json_round_trip():
    stored = LatentClasses.model_validate_json(MODEL.model_dump_json())
    assert np.array_equal(stored.arrays.probabilities, MODEL.arrays.probabilities)
    assert stored == MODEL


@pytest.mark.parametrize(
    ("weights", "item", "message"),
    [
        ((0.5, 0.4), ((0.5, 0.5), (0.5, 0.5)), "weights must sum to 1, got 0.9"),
        ((0.5, 0.5), ((0.5, 0.5),), "2 rows of equal length"),
        ((0.5, 0.5), ((0.5, 0.5), (1,)), "2 rows of equal length"),
        ((0.5, 0.5), ((0.5, 0.5), (0.5, 0.6)), r"probabilities\[0\]\[1\] must sum to 1, got 1.1"),
        ((1,), ((1.5, -0.5),), "less than or equal to 1"),
    ],
)
def test_invalid_model_is_rejected(weights, item, message):
    with pytest.raises(ValidationError, match=message):
        LatentClasses(weights=weights, probabilities=(item,))
