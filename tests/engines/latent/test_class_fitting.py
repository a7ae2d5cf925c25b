from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.core.errors import InputError
from askless_engines.latent import fitting, indicators, patterns
from askless_engines.latent.class_em import LatentClassEM
from askless_engines.latent.fitting import fit_latent_classes, search_classes
from askless_engines.latent.model import LatentClasses
from askless_engines.latent.patterns import AnswerPatterns
from tests.engines.latent.synthetic import compute_log_likelihoods, mask_random_answers
from tests.reference import reference_responses

PUBLISHED_LOG_LIKELIHOODS = {
    "carcinoma": (-317.2568, -293.705),
    "values": (-504.4677, -503.3011),
    "gss82": (-2783.268, -2754.545),
    "election": (-17344.92, -16714.66),
}


def load_complete_rows(name):
    responses = reference_responses(name)
    return responses.answers[responses.full_form], responses.scoring.option_counts


@pytest.fixture(scope="module")
def synthetic_data():
    """Return a three-class model, answers sampled from it, and their option counts."""
    rng = np.random.default_rng(0)
    option_counts = np.array([2, 3, 4, 5] * 4)
    tables = [rng.dirichlet(np.ones(count), 3) for count in option_counts]
    model = LatentClasses.from_arrays(np.array([0.5, 0.3, 0.2]), tables)
    return (
        model,
        mask_random_answers(model.arrays.sample_answers(6_000, rng), 0.2, rng),
        option_counts,
    )


@st.composite
def generate_small_dataset(draw):
    option_counts = draw(st.lists(st.integers(2, 4), min_size=1, max_size=4))
    row = st.tuples(*(st.integers(DECLINED, count - 1) for count in option_counts))
    answers = np.array(draw(st.lists(row, min_size=1, max_size=12)), dtype=np.int8)
    assume((answers >= 0).any())
    return answers, np.array(option_counts)


@pytest.mark.parametrize("name", PUBLISHED_LOG_LIKELIHOODS)
@pytest.mark.parametrize("classes", [2, 3])
def test_log_likelihood_matches_published_maximum(name, classes):
    data = load_complete_rows(f"latent-class/{name}.csv")
    for seed in range(5):
        fit = fit_latent_classes(*data, classes, smoothing=0, seed=seed)
        assert fit.log_likelihood == pytest.approx(
            PUBLISHED_LOG_LIKELIHOODS[name][classes - 2], abs=0.01
        )


def test_bic_matches_published_value():
    fit = fit_latent_classes(*load_complete_rows("latent-class/carcinoma.csv"), 3, smoothing=0)
    assert fit.bic == pytest.approx(697.1357, abs=0.01)


def test_search_selects_six_classes_for_phq9():
    search = search_classes(*load_complete_rows("nhanes/phq9_calibration.csv"), smoothing=0)
    assert search.best.model.classes == 6
    assert search.best.log_likelihood == pytest.approx(-53696.85, abs=0.01)
    assert search.best.bic == min(search.bics.values())


def test_long_instrument_fit_exceeds_stepmix():
    stepmix_log_likelihood = -820631.86
    fit = fit_latent_classes(*load_complete_rows("banks/spi135.csv"), 6, starts=10, smoothing=0)
    assert fit.log_likelihood > stepmix_log_likelihood


@pytest.mark.parametrize(
    ("max_dense_indicators", "min_sorted_patterns"),
    [(200, 0), (0, 1000), (0, 0)],
    ids=["dense", "sparse", "sorted"],
)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(generate_small_dataset(), st.integers(1, 30))
def test_e_step_matches_reference_loop(
    max_dense_indicators, min_sorted_patterns, dataset, max_combinations
):
    answers, option_counts = dataset
    with (
        patch.multiple(
            patterns,
            _MAX_DENSE_INDICATORS=max_dense_indicators,
            _MIN_SORTED_PATTERNS=min_sorted_patterns,
            _COPY_BLOCK_ROWS=3,
        ),
        patch.multiple(
            indicators,
            _MAX_GROUP_COMBINATIONS=max_combinations,
            _MIN_PATTERNS_PER_COMBINATION=0.01,
            _SPARSE_BLOCK_PATTERNS=5,
        ),
    ):
        em = LatentClassEM(AnswerPatterns.from_answers(answers, option_counts), smoothing=0)
    tables = em.sample_starts(3, 2, np.random.default_rng(0)) ** 2
    tables[0, 1, 0] = 1e-30  # A class that sorted blocks skip.
    log_likelihoods, counts = em.patterns.run_e_step(np.log(tables), np.float64)
    for table, log_likelihood, actual_counts in zip(tables, log_likelihoods, counts, strict=True):
        total, expected = 0, np.zeros_like(table)
        for row in answers[(answers >= 0).any(axis=1)]:
            columns = [0, *(em.patterns.item_offsets + row)[row >= 0]]
            joint = table[:, columns].prod(axis=1, keepdims=True)
            total += np.log(joint.sum())
            expected[:, columns] += joint / joint.sum()
        assert log_likelihood == pytest.approx(total)
        assert actual_counts == pytest.approx(expected, abs=1e-9)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(generate_small_dataset(), st.sampled_from([0, 1]))
def test_reported_log_likelihood_matches_model(dataset, smoothing):
    answers, option_counts = dataset
    for fit in (
        fit_latent_classes(answers, option_counts, 3, starts=2, smoothing=smoothing),
        search_classes(answers, option_counts, starts=2, smoothing=smoothing, max_classes=4).best,
    ):
        assert fit.model.option_counts == tuple(option_counts)
        reference_value = compute_log_likelihoods(fit.model, answers).sum()
        assert fit.log_likelihood == pytest.approx(reference_value, abs=1e-6)


@pytest.mark.parametrize("smoothing", [0, 5])
def test_em_objective_is_monotonic(synthetic_data, smoothing):
    em = LatentClassEM(AnswerPatterns.from_answers(*synthetic_data[1:]), smoothing)
    parameters, objective_history = em.sample_starts(4, 3, np.random.default_rng(0)), []
    for _ in range(20):
        objective_values, parameters = em.run_em_step(parameters, np.float64)
        objective_history.append(objective_values)
    assert np.diff(objective_history, axis=0).min() > -1e-6


@pytest.mark.parametrize("block_format", ["dense", "dense and large", "sparse and large"])
def test_search_recovers_classes_with_missing_answers(synthetic_data, monkeypatch, block_format):
    if "sparse" in block_format:
        monkeypatch.setattr(patterns, "_MAX_DENSE_INDICATORS", 0)
    if "large" in block_format:
        # Force the large-data paths: loose tolerances, small batches and subsampling.
        monkeypatch.setattr(patterns, "_LARGE_CELL_COUNT", 0)
        for limit in ("_SUBSAMPLE_CELLS", "_MIN_SUBSAMPLE_ROWS", "_MAX_BATCH_CELLS"):
            monkeypatch.setattr(fitting, limit, 1_000)
    true_model, answers, option_counts = synthetic_data
    progress_values = []
    fitted_model = search_classes(
        answers, option_counts, starts=3, progress=progress_values.append
    ).best.model
    assert fitted_model.weights == pytest.approx(true_model.weights, abs=0.02)
    assert fitted_model.arrays.probabilities == pytest.approx(
        true_model.arrays.probabilities, abs=0.06
    )
    assert progress_values == sorted(progress_values)
    assert progress_values[-1] == 1


def test_fit_is_deterministic(synthetic_data):
    first, second = (fit_latent_classes(*synthetic_data[1:], 4, starts=2, seed=7) for _ in range(2))
    assert first == second


def test_warm_start_matches_random_starts(synthetic_data):
    true_model, answers, option_counts = synthetic_data
    warm = fit_latent_classes(answers[:2_000], option_counts, 3, start_from=true_model)
    cold = fit_latent_classes(answers[:2_000], option_counts, 3)
    assert warm.log_likelihood == pytest.approx(cold.log_likelihood, abs=0.01)


def test_unobserved_option_has_positive_probability():
    answers = np.array([[0], [2], [2], [2]] * 25, dtype=np.int8)
    ((probabilities,),) = fit_latent_classes(answers, np.array([4]), 1).model.probabilities
    assert probabilities == pytest.approx([0.25, 0, 0.75, 0], abs=0.001)
    assert min(probabilities) > 1e-6


def test_fit_rejects_all_missing_answers():
    with pytest.raises(InputError, match="No row has an answer"):
        fit_latent_classes(np.full((5, 2), UNASKED, dtype=np.int8), np.array([2, 2]), 2)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint64, np.int64])
def test_fit_is_independent_of_integer_dtype(dtype):
    # 300 options in total overflow both int8 and uint8.
    answers = np.random.default_rng(0).integers(5, size=(80, 60)).astype(np.int8)
    option_counts = np.full(60, 5)
    expected_fit = fit_latent_classes(answers, option_counts, 2, starts=2)
    expected_search = search_classes(answers, option_counts, starts=2, max_classes=127)

    assert fit_latent_classes(answers, option_counts.astype(dtype), 2, starts=2) == expected_fit
    assert fit_latent_classes(answers.astype(dtype), option_counts, 2, starts=2) == expected_fit
    assert fit_latent_classes(answers, option_counts, dtype(2), starts=dtype(2)) == expected_fit
    search = search_classes(
        answers.astype(dtype), option_counts.astype(dtype), dtype(2), max_classes=dtype(127)
    )
    assert search == expected_search


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"answers": [[0.0, 1.0]]}, "`answers` must have an integer dtype, got float64"),
        ({"answers": [0, 1]}, r"got \(2,\) and \(2,\)"),
        ({"answers": [[0, 2]]}, r"`answers\[:, 1\]` must hold option indices below 2, got 2"),
        ({"answers": [[256, 1]]}, "below 2, got 256"),
        ({"option_counts": [2]}, r"got \(1, 2\) and \(1,\)"),
        ({"option_counts": [2, 300]}, r"`option_counts\[1\]` must be 1 to 101, got 300"),
        ({"classes": 0}, "`classes` must be at least 1, got 0"),
        ({"starts": 0}, "`starts` must be at least 1, got 0"),
    ],
)
def test_fit_rejects_invalid_arguments(arguments, message):
    valid_arguments = {"answers": [[0, 1]], "option_counts": [2, 2], "classes": 2}
    with pytest.raises(InputError, match=message):
        fit_latent_classes(**valid_arguments | arguments)
