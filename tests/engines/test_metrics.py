import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from askless_engines.stats import metrics

rng = np.random.default_rng(0)
LABELS = rng.random(400) < 0.3
SCORES = np.round(LABELS + rng.normal(size=400), 1)


def test_kappa_and_auc_match_scikit_learn():
    decisions = SCORES > 0.5
    assert metrics.ConfusionMatrix.from_labels(LABELS, decisions).kappa == pytest.approx(
        cohen_kappa_score(LABELS, decisions)
    )
    assert metrics.compute_auc(LABELS, SCORES) == pytest.approx(roc_auc_score(LABELS, SCORES))


@pytest.mark.parametrize("count", [0, 3, 20])
def test_rate_interval_matches_clopper_pearson(count):
    assert metrics.compute_rate_interval(count, 20) == pytest.approx(
        binomtest(count, 20).proportion_ci()
    )


@pytest.mark.parametrize(("bound", "sample_size"), [(0.02, 149), (0.005, 598)])
def test_minimum_sample_size_for_zero_errors(bound, sample_size):
    assert (
        metrics.compute_upper_limit(0, sample_size)
        <= bound
        < metrics.compute_upper_limit(0, sample_size - 1)
    )


def test_default_cut_maximizes_youden_index():
    def compute_youden_index(cut):
        return (SCORES[LABELS] >= cut).mean() - (SCORES[~LABELS] >= cut).mean()

    assert compute_youden_index(metrics.find_decision_cut(LABELS, SCORES)) == max(
        map(compute_youden_index, SCORES)
    )


def test_sensitivity_cut_is_highest_that_qualifies():
    cut = metrics.find_decision_cut(LABELS, SCORES, min_sensitivity=0.9)
    assert (SCORES[LABELS] >= cut).mean() >= 0.9 > (SCORES[LABELS] >= cut + 0.1).mean()


def test_auc_interval_width_matches_bootstrap():
    samples = np.random.default_rng(1).integers(400, size=(500, 400))
    standard_error = np.std([metrics.compute_auc(LABELS[rows], SCORES[rows]) for rows in samples])
    low, high = metrics.compute_auc_interval(LABELS, SCORES)
    assert high - low == pytest.approx(2 * 1.96 * standard_error, rel=0.1)


def test_predictive_values_follow_bayes_rule():
    matrix = metrics.ConfusionMatrix(
        true_positives=9, false_negatives=1, true_negatives=8, false_positives=2
    )
    assert matrix.compute_predictive_values(0.1) == pytest.approx((1 / 3, 72 / 73))


@pytest.mark.parametrize(
    "probabilities",
    [(0.3, 0.1, 0.15, 0.45), (0.01, 0.04, 0.02, 0.93), (0.088, 0.002, 0.002, 0.908)],
)
def test_kappa_interval_has_nominal_coverage(probabilities):
    def build_matrix(counts):
        return metrics.ConfusionMatrix(
            **dict(zip(metrics.ConfusionMatrix.model_fields, counts, strict=True))
        )

    true_kappa = build_matrix([round(1000 * probability) for probability in probabilities]).kappa
    samples = np.random.default_rng(0).multinomial(1000, probabilities, 500).tolist()
    low, high = np.array(
        [build_matrix(counts).compute_intervals()["kappa"] for counts in samples]
    ).T
    assert 0.92 < ((low <= true_kappa) & (true_kappa <= high)).mean() < 0.99
