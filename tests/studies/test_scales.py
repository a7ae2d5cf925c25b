import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal, norm

from askless_engines.core.arrays import UNASKED
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import EMPTY_INSTRUMENT
from askless_engines.data.responses import Responses
from askless_engines.drawing import to_svg
from askless_engines.studies.scales.one_factor import one_factor_fit
from askless_engines.studies.scales.options import ScalesOptions
from askless_engines.studies.scales.polychoric import PolychoricCorrelations
from askless_engines.studies.scales.study import run
from tests.engines.latent.synthetic import mask_random_answers
from tests.reference import build_numbered_instrument, reference_responses

pytestmark = pytest.mark.filterwarnings("error")
FAST_OPTIONS = ScalesOptions(shuffles=20)
THRESHOLDS = (-0.3, 0.5, 1.2)


def sample_answers(traits, loading, rng, thresholds=THRESHOLDS):
    """Sample ordinal answers. `traits` has shape (rows, items): each item's factor value."""
    latent = loading * traits + np.sqrt(1 - loading**2) * rng.normal(size=traits.shape)
    return np.searchsorted(thresholds, latent).astype(np.int8)


def generate_scales(sizes, rows=2_000, seed=0, loading=0.7, thresholds=THRESHOLDS):
    """Generate scales `s0`, `s1`... of these sizes, each with its own independent factor."""
    rng, scale = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    fields = {f"q{index}": {"scale": f"s{number}"} for index, number in enumerate(scale)}
    instrument = build_numbered_instrument(
        dict.fromkeys(fields, range(len(thresholds) + 1)), **fields
    )
    traits = rng.normal(size=(rows, len(sizes)))[:, scale]
    return Responses(instrument, sample_answers(traits, loading, rng, thresholds))


def update_item(responses, index, **fields):
    items = list(responses.instrument.items)
    items[index] = items[index].model_copy(update=fields)
    return replace(responses, instrument=responses.instrument.model_copy(update={"items": items}))


def simulate_retest_reliability(items, thresholds=THRESHOLDS):
    rng = np.random.default_rng(1)
    traits = rng.normal(size=(100_000, 1)).repeat(items, axis=1)
    totals = [sample_answers(traits, 0.7, rng, thresholds).sum(axis=1) for _ in range(2)]
    return np.corrcoef(totals)[0, 1]


@pytest.mark.parametrize(
    ("name", "chi_square", "degrees_of_freedom", "indices"),
    [
        ("nhanes/phq9_calibration.csv", 491.514, 27, (0.040786, 0.994676, 0.992901)),
        ("banks/tmas50.csv", 13578.63, 1175, (0.048580, 0.945273, 0.942944)),
        ("banks/promis28.csv", 863.527, 350, (0.044618, 0.998908, 0.998821)),
    ],
)
def test_fit_indices_match_lavaan(name, chi_square, degrees_of_freedom, indices):
    """Expected: the standard column of lavaan 0.7.2's `cfa(ordered = TRUE)` on complete rows."""
    responses = reference_responses(name)
    fit = one_factor_fit(responses.take(responses.full_form))
    assert fit.chi_square == pytest.approx(chi_square, rel=0.002)
    assert fit.degrees_of_freedom == degrees_of_freedom
    assert (fit.rmsea, fit.cfi, fit.tli) == pytest.approx(indices, abs=1e-4)


def test_phq9_loadings_match_lavaan():
    responses = reference_responses("nhanes/phq9_calibration.csv")
    analysis = run(responses, FAST_OPTIONS).result["instrument"]
    lavaan = [0.7742, 0.8606, 0.6944, 0.7446, 0.7017, 0.8182, 0.7738, 0.7583, 0.7461]
    assert list(analysis["loadings"].values()) == pytest.approx(lavaan, abs=2e-4)
    assert analysis["eigenvalues"][:3] == pytest.approx([4.049306, 0.939935, 0.724904], abs=1e-5)
    assert (analysis["factors"], analysis["one_factor_fits"]) == (1, True)


@pytest.mark.parametrize("direction", [1, -1])
def test_polychoric_correlation_maximizes_likelihood(direction):
    answers = generate_scales([2], rows=300, loading=0.85).answers
    answers[:, 1] = np.arange(4)[::direction][answers[:, 1]]
    table = np.histogram2d(*answers.T, bins=4)[0]
    thresholds = [
        norm.ppf(np.append(0, table.sum(axis).cumsum()) / 300).clip(-9, 9) for axis in (1, 0)
    ]
    corners = np.stack(np.meshgrid(*thresholds, indexing="ij"), axis=-1)

    def compute_negative_log_likelihood(rho):
        cdf = multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(corners)
        return -(table * np.log(np.diff(np.diff(cdf, axis=0)).clip(1e-12))).sum()

    best = minimize_scalar(compute_negative_log_likelihood, bounds=(-0.95, 0.95)).x
    assert PolychoricCorrelations.from_levels(answers).correlations == pytest.approx(
        [best], abs=1e-3
    )


@pytest.mark.parametrize(
    ("items", "thresholds"),
    [(2, THRESHOLDS), (6, THRESHOLDS), (6, (1.0,)), (4, np.linspace(-2, 2, 20))],
)
def test_omega_matches_retest_correlation(items, thresholds):
    analysis = run(
        generate_scales([items], rows=20_000, thresholds=thresholds), FAST_OPTIONS
    ).result["instrument"]
    assert analysis["omega"] == pytest.approx(
        simulate_retest_reliability(items, thresholds), abs=0.012
    )


def test_omega_interval_has_nominal_coverage():
    runs = [
        run(generate_scales([5], 300, seed), FAST_OPTIONS).result["instrument"]
        for seed in range(60)
    ]
    low, high = np.array([result["intervals"]["omega"] for result in runs]).T
    expected, empirical_sd = (
        simulate_retest_reliability(5),
        np.std([result["omega"] for result in runs]),
    )
    assert ((low < expected) & (expected < high)).mean() >= 0.88
    assert (high - low).mean() == pytest.approx(4 * empirical_sd, rel=0.25)


def test_one_factor_fits_each_scale_but_not_their_union():
    responses, progress_values = generate_scales([5, 5, 5]), []
    answers = mask_random_answers(responses.answers, 0.2, np.random.default_rng(1))
    report = run(replace(responses, answers=answers), FAST_OPTIONS, progress_values.append)
    analysis, scales = report.result["instrument"], report.result["scales"]
    assert (analysis["factors"], analysis["one_factor_fits"]) == (3, False)
    assert [(scale["factors"], scale["one_factor_fits"]) for scale in scales.values()] == [
        (1, True)
    ] * 3
    assert "One factor does not fit" in report.summary[1]
    assert progress_values == sorted(progress_values)
    assert progress_values[-1] == 1
    assert all("<svg" in to_svg(figure) for figure in report.figures.values())


def test_independent_items_have_no_factor():
    analysis = run(generate_scales([10], loading=0), FAST_OPTIONS).result["instrument"]
    assert (analysis["factors"], analysis["one_factor_fits"]) == (0, False)
    assert analysis["omega"] < 0.2


def test_warns_about_unmarked_reversed_item():
    original, reversed_responses = generate_scales([6]), generate_scales([6])
    reversed_responses.answers[:, 2] = 3 - reversed_responses.answers[:, 2]
    assert any(
        line.endswith("`reverse` changed: q2.")
        for line in run(reversed_responses, FAST_OPTIONS).summary
    )
    assert run(update_item(reversed_responses, 2, reverse=True), FAST_OPTIONS) == run(
        original, FAST_OPTIONS
    )


def test_short_scales_have_omega_but_no_fit_indices():
    responses = generate_scales([3, 2, 1])
    result = json.loads(json.dumps(run(responses, FAST_OPTIONS).result, allow_nan=False))
    assert [scale["rmsea"] for scale in result["scales"].values()] == [None, None]
    assert result["scales"]["s0"]["omega"] > result["scales"]["s1"]["omega"] > 0.5
    assert result["skipped_scales"] == ["s2"]
    assert one_factor_fit(generate_scales([3])) is None


def test_constant_and_unscored_items_are_excluded():
    responses = update_item(generate_scales([6]), 0, scored=False)
    responses.answers[:, 1] = 2
    result = run(responses, FAST_OPTIONS).result
    assert result["instrument"]["items"] == ["q2", "q3", "q4", "q5"]
    assert result["constant_items"] == ["q1"]


def test_unobserved_item_pair_reduces_degrees_of_freedom():
    responses = generate_scales([6])
    responses.answers[::2, 0] = responses.answers[1::2, 1] = UNASKED
    analysis = run(responses, FAST_OPTIONS).result["instrument"]
    assert (analysis["degrees_of_freedom"], analysis["one_factor_fits"]) == (8, True)


def test_repeated_and_adaptive_rows_are_excluded():
    rows = np.arange(2_000)
    names = (rows // 2).astype(str).astype(object)
    result = run(
        replace(generate_scales([4]), respondents=names, adaptive=rows < 400), FAST_OPTIONS
    ).result
    assert (result["instrument"]["respondents"], result["rows_left_out"]) == (800, 1_200)


@pytest.mark.parametrize("seed", range(12))
def test_sparse_small_sample_gives_finite_statistics(seed):
    responses = generate_scales([4, 3], rows=45, seed=seed, loading=0.95, thresholds=(1.3, 2))
    answers = mask_random_answers(responses.answers, seed / 16, np.random.default_rng(seed))
    answers[:2], answers[:, 1] = [[0], [1]], answers[:, 0]
    result = run(replace(responses, answers=answers), FAST_OPTIONS).result
    assert 0 <= json.loads(json.dumps(result, allow_nan=False))["instrument"]["omega"] <= 1


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        (generate_scales([4], rows=29), "at least 30 respondents"),
        (replace(generate_scales([4]), adaptive=np.ones(2_000, bool)), "Adaptive sessions"),
        (generate_scales([1]), "at least 2 scored items"),
        (Responses(EMPTY_INSTRUMENT, np.empty((50, 0), np.int8)), "needs items"),
    ],
)
def test_unusable_data_raises_input_error(responses, message):
    with pytest.raises(InputError, match=message):
        run(responses, FAST_OPTIONS)
    assert one_factor_fit(responses) is None


def test_named_scores_are_scales_if_items_name_none():
    responses = generate_scales([3, 3])
    document, item_ids = responses.instrument.model_dump(), responses.instrument.item_ids
    document["items"] = [item | {"scale": None} for item in document["items"]]
    document["scores"] = [{"id": "total"}, {"id": "first", "items": item_ids[:3]}]
    instrument = responses.instrument.model_validate(document)
    scales = run(replace(responses, instrument=instrument), FAST_OPTIONS).result["scales"]
    assert {name: scale["items"] for name, scale in scales.items()} == {"first": ["q0", "q1", "q2"]}


def test_item_whose_answers_have_equal_scores_is_constant():
    responses = generate_scales([5])
    options = tuple(
        option.model_copy(update={"score": int(option.value == 3)})
        for option in responses.instrument.items[0].options
    )
    responses = update_item(responses, 0, options=options)
    responses.answers[:, 0] = responses.answers[:, 0].clip(max=2)
    assert run(responses, FAST_OPTIONS).result["constant_items"] == ["q0"]
