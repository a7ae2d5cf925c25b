import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score, roc_auc_score

from askless.instruments.builtin import builtin_instrument
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import UNASKED
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import EMPTY_INSTRUMENT, Instrument
from askless_engines.data.responses import Responses
from askless_engines.drawing import to_svg
from askless_engines.report.formatting import to_csv
from askless_engines.runtime.calibration import calibrate_fixed
from askless_engines.runtime.stepper import Stepper
from askless_engines.studies.short_form.clustering import cluster_items, compute_laplacian
from askless_engines.studies.short_form.cross_validation import DelongTest, PooledAuc
from askless_engines.studies.short_form.mrmr import (
    compute_mrmr_scores,
    compute_mutual_information,
    rank_items,
)
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.short_form.recommendation import build_recommendation
from askless_engines.studies.short_form.sample import ShortFormSample
from askless_engines.studies.short_form.selection import Form
from askless_engines.studies.short_form.study import run
from tests.reference import build_numbered_instrument


def generate_answers(sizes=(6, 6), rows=600, seed=0):
    """Return answers scored 0 to 3, in item groups of one trait each, and the traits."""
    rng = np.random.default_rng(seed)
    traits = 0.85 * rng.normal(size=(rows, len(sizes))) + 0.5 * rng.normal(size=(rows, 1))
    latent = np.repeat(traits, sizes, axis=1) + 0.7 * rng.normal(size=(rows, sum(sizes)))
    return np.digitize(latent, [-0.5, 0.3, 1.1]).astype(np.int8), traits


def build_dataset(answers, instrument=None, **columns):
    options = {f"q{number}": range(4) for number in range(answers.shape[1])}
    columns = {k: v if v.dtype == object else v.astype(float) for k, v in columns.items()}
    return Responses(instrument or build_numbered_instrument(options), answers, columns)


def generate_two_trait_dataset(**columns):
    answers, traits = generate_answers()
    return build_dataset(answers, ill=traits[:, 0] > 0.6, **columns)


def run_short_form(responses, **options):
    return run(responses, ShortFormOptions(**{"outcome": "ill", "resamples": 10} | options))


def test_laplacian_matches_its_definition():
    scores = generate_answers()[0] * np.resize([1.0, -1.0], 12)
    similarity = np.abs(np.corrcoef(scores.T)) - np.eye(12)
    degree = np.diag(similarity.sum(axis=1))
    root = np.linalg.inv(np.sqrt(degree))
    assert compute_laplacian(scores) == pytest.approx(root @ (degree - similarity) @ root)


@pytest.mark.parametrize("sizes", [(12,), (6, 6), (4, 9, 6), (5, 5, 5, 5, 5)])
def test_clustering_recovers_groups_with_reversed_items(sizes):
    scores = generate_answers(sizes)[0] * np.resize([1.0, 1.0, -1.0], sum(sizes))
    clustering = cluster_items(scores, 20, np.random.default_rng(0))
    assert clustering.labels.tolist() == np.repeat(range(len(sizes)), sizes).tolist()
    assert clustering.stability.min() > 0.95


def test_forced_clusters_of_one_trait_are_unstable():
    clustering = cluster_items(
        generate_answers((12,))[0].astype(float), 50, np.random.default_rng(0), cluster_count=3
    )
    assert len(clustering.clusters) == 3
    assert clustering.stability.mean() < 0.7


def test_mutual_information_matches_scikit_learn():
    codes = np.column_stack([generate_answers((3,))[0], np.zeros(600, int), np.arange(600) % 2])
    expected = [[mutual_info_score(a, b) for a in codes.T] for b in codes.T]
    assert compute_mutual_information(codes) == pytest.approx(np.array(expected), abs=1e-12)


def test_mrmr_score_is_relevance_minus_mean_redundancy():
    information = np.array(
        [[1, 0.5, 0.1, 0.4], [0.5, 1, 0.2, 0.35], [0.1, 0.2, 1, 0.2], [0.4, 0.35, 0.2, 1]]
    )
    assert compute_mrmr_scores(information) == pytest.approx(
        [0.4, 0.35 - (0.5 + 0.2) / 2, 0.2 - 0.1]
    )


@pytest.mark.parametrize("copied", range(6))
def test_mrmr_ranks_duplicate_item_last(copied):
    answers, traits = generate_answers((6,))
    scores = np.column_stack([answers, answers[:, copied]]).astype(float)
    order = rank_items(scores, traits[:, 0] > 0.6, 50, np.random.default_rng(0)).order
    assert order[-1] == 6


def test_form_excludes_duplicate_item():
    answers, traits = generate_answers()
    result = run_short_form(
        build_dataset(np.column_stack([answers, answers[:, 2]]), ill=traits[:, 0] > 0.6)
    ).result
    assert "q12" in result["clusters"][0]
    assert not any(
        "q12" in items for items in [result["items"], *result["stability"]["fold_items"]]
    )


def test_mrmr_is_not_biased_toward_many_levels():
    answers, traits = generate_answers((1,), rows=100)
    scores = np.column_stack([np.random.default_rng(1).integers(101, size=100), answers])
    assert rank_items(scores, traits[:, 0] > 0, 20, np.random.default_rng(0)).order[0] == 1


def test_delong_test_matches_its_definition():
    rng = np.random.default_rng(0)
    cases, folds = np.arange(60) % 3 == 0, [np.arange(30), np.arange(30, 60)]
    one, other = (rng.integers(4, size=60) + gain * cases for gain in (2.0, 1.0))

    def compare_pairs(scores, rows):
        """Return 0.5, 0 or -0.5 for each pair of a case and a non-case in `rows`."""
        return np.sign(scores[rows][cases[rows], None] - scores[rows][~cases[rows]]) / 2

    differences = [compare_pairs(one, rows) - compare_pairs(other, rows) for rows in folds]
    by_case = np.concatenate([matrix.mean(axis=1) for matrix in differences])
    by_other = np.concatenate([matrix.mean(axis=0) for matrix in differences])
    error = np.sqrt(by_case.var(ddof=1) / 20 + by_other.var(ddof=1) / 40)
    first_auc, second_auc = (
        PooledAuc.from_folds(folds, scores, cases, ~cases) for scores in (one, other)
    )
    assert first_auc.value == pytest.approx(
        np.mean([roc_auc_score(cases[f], one[f]) for f in folds])
    )
    assert first_auc.run_delong_test(second_auc).interval == pytest.approx(
        by_case.mean() + np.array([-1, 1]) * 1.959964 * error
    )
    assert first_auc.run_delong_test(first_auc) == DelongTest(
        difference=0, interval=(0, 0), p_value=1
    )


def test_form_is_selected_from_predictive_cluster():
    report = run_short_form(generate_two_trait_dataset())
    result, first = report.result, [f"q{number}" for number in range(6)]
    assert result["clusters"] == [first, [f"q{number}" for number in range(6, 12)]]
    assert set(result["items"]) <= set(first)
    assert result["comparisons"]["full_form"]["intervals"]["difference"][0] > 0
    area = np.trapezoid(result["roc"]["short_form"], result["roc"]["false_alarm_rate"])
    assert area == pytest.approx(result["auc"], abs=0.003)
    assert json.loads(json.dumps(result, allow_nan=False))["items"] == result["items"]
    assert all(to_csv(table).count("\n") > 1 for table in report.tables.values())
    assert all("<svg" in to_svg(figure) for figure in report.figures.values())


def test_form_combines_two_predictive_clusters():
    answers, traits = generate_answers()
    result = run_short_form(build_dataset(answers, ill=traits.sum(axis=1) > 1)).result
    assert all(set(cluster) & set(result["items"]) for cluster in result["clusters"])


@pytest.mark.parametrize("tolerance", [0, 0.005, 0.03])
def test_form_has_minimum_length_within_tolerance(tolerance):
    report = run_short_form(generate_two_trait_dataset(), tolerance=tolerance)
    curves = report.figures["auc_by_length"].series
    points = [point for curve in curves for point in zip(curve.x, curve.y, strict=True)]
    min_auc = max(auc for _, auc in points) - tolerance
    assert len(report.result["items"]) == min(length for length, auc in points if auc >= min_auc)


def test_max_items_and_items_restrict_selection():
    result = run_short_form(
        generate_two_trait_dataset(), max_items=2, items=["q1", "q2", "q3", "q9"]
    ).result
    assert len(result["items"]) == 2
    assert set(result["items"]) < {"q1", "q2", "q3"}


def test_shuffled_outcome_has_chance_cross_validated_auc():
    rng = np.random.default_rng(0)
    answers = rng.integers(4, size=(200, 40), dtype=np.int8)
    outcomes = (rng.permutation(200) < 60 for _ in range(8))
    results = [run_short_form(build_dataset(answers, ill=outcome)).result for outcome in outcomes]
    assert np.mean([result["training_auc"] for result in results]) > 0.7
    assert np.mean([result["auc"] for result in results]) == pytest.approx(0.5, abs=0.04)
    assert not any("recommendation" in result for result in results)


def test_recommended_instrument_reproduces_study_decisions():
    answers, traits = generate_answers()
    answers[:, ::2] = 3 - answers[:, ::2]
    instrument = build_numbered_instrument(
        {f"q{n}": [1, 2, 4, 7] for n in range(12)}, q0={"reverse": True}
    )
    cases = traits[:, 0] > 0.6
    result = run_short_form(build_dataset(answers, instrument, ill=cases), tolerance=0).result
    short = Instrument.model_validate(result["recommendation"]["instrument"])
    request = CalibrationRequest.model_validate(result["recommendation"]["request"])
    given = Responses(
        short, answers[:, [instrument.get_item_index(name) for name in short.item_ids]]
    )
    totals = given.scoring.compute_totals(given.answers)
    steps = Stepper(calibrate_fixed(short, request)).step(given.answers)
    assert set(result["turned_items"]) == {"q2", "q4", "q6", "q8", "q10"} & set(result["items"])
    assert roc_auc_score(cases, totals) == pytest.approx(result["training_auc"])
    assert [step.decision.result == "eligible" for step in steps] == list(
        totals >= result["cutoff"]
    )
    youden = [(totals[cases] >= cut).mean() - (totals[~cases] >= cut).mean() for cut in range(60)]
    assert youden[result["cutoff"]] == max(youden)


def test_unselected_alerting_item_is_kept_unscored():
    answers, traits = generate_answers((8, 1))
    phq9 = builtin_instrument("phq9")
    result = run_short_form(
        build_dataset(answers, phq9, ill=traits[:, 0] > 0.6), max_items=3
    ).result
    short = Instrument.model_validate(result["recommendation"]["instrument"])
    assert short.items[-1] == phq9.items[-1].model_copy(update={"scored": False})
    assert sorted(item.id for item in short.items if item.scored) == sorted(result["items"])
    assert short.loinc is short.total_loinc is None


def test_referral_rates_follow_from_sensitivity_and_prevalence():
    result = run_short_form(
        generate_two_trait_dataset(), prevalences=[0.05], sensitivities=[0.8], min_sensitivity=0.99
    ).result
    chosen, row = result["referrals"][0], result["referrals"][-1]
    assert chosen["cutoff"] == result["cutoff"] < row["cutoff"]
    assert chosen["sensitivity"] == result["sensitivity"] > 0.97
    assert 0.78 < row["sensitivity"] < 0.95
    assert row["true_referrals"] == pytest.approx(0.05 * row["sensitivity"])
    assert row["false_referrals"] == pytest.approx(0.95 * (1 - row["specificity"]))


def test_third_group_is_only_in_pairwise_comparisons():
    answers, traits = generate_answers()
    group = np.digitize(traits[:, 0], [0, 1])
    names = np.array(["Low", "High", "Ill"], dtype=object)[group]
    result = run_short_form(
        build_dataset(answers, ill=names), positive="high", negative="low"
    ).result
    pairs = {(pair["higher"], pair["lower"]): pair["auc"] for pair in result["pairwise"]}
    assert list(pairs) == [("Ill", "High"), ("Ill", "Low"), ("High", "Low")]
    assert pairs["High", "Low"] == result["auc"] < pairs["Ill", "Low"]
    assert result["respondents"] == (group < 2).sum()


def test_groups_with_long_numeric_codes_stay_distinct():
    answers, traits = generate_answers()
    codes = 1_000_001 + np.digitize(traits[:, 0], [0, 1])
    dataset = build_dataset(answers, ill=codes)
    result = run_short_form(dataset, positive=1_000_002, negative=1_000_001).result
    assert {pair["higher"] for pair in result["pairwise"]} == {"1000002", "1000003"}


def test_compares_rival_items_and_reversed_rival_column():
    wellbeing = np.where(np.arange(600) < 500, -generate_answers()[1][:, 0], np.nan)
    responses = generate_two_trait_dataset(wellbeing=wellbeing)
    weak, perfect = (
        run_short_form(responses, **rival).result["comparisons"]["rival"]
        for rival in ({"rival_items": ["q7", "q8"]}, {"rival_column": "wellbeing"})
    )
    assert weak["difference"] > 0.2
    assert weak["p_value"] < 1e-6
    assert (perfect["rival_auc"], perfect["respondents"]) == (1, 500)


def test_missingness_does_not_inflate_auc():
    cases = np.arange(200) < 50
    answers = np.tile(np.array([0, 0, 0, 1], dtype=np.int8).repeat(3), 50).reshape(200, 3)
    skipped = np.where(cases[:, None] & (answers == 0), np.int8(UNASKED), answers)
    answered, blank = (
        run_short_form(build_dataset(each, ill=cases)).result for each in (answers, skipped)
    )
    assert blank["auc"] == answered["auc"]
    assert blank["blank_share"] == (skipped == UNASKED).mean()


def test_adaptive_and_repeated_rows_are_excluded():
    respondents = (np.arange(600) // 2).astype(str).astype(object)
    result = run_short_form(
        replace(
            generate_two_trait_dataset(), respondents=respondents, adaptive=np.arange(600) < 100
        )
    ).result
    assert (result["respondents"], result["rows_left_out"]) == (250, 350)


@pytest.mark.parametrize(("items", "fill_value"), list(product([2, 3, 7], [0, UNASKED])))
def test_constant_items_are_not_selected(items, fill_value):
    answers = np.full((40, items), fill_value, dtype=np.int8)
    answers[:, 1] = cases = np.arange(40) < 10
    result = run_short_form(build_dataset(answers, ill=cases), folds=10, min_sensitivity=1).result
    assert (result["items"], result["cutoff"], result["auc"]) == (["q1"], 1, 1)


def test_seed_determines_report():
    first, again, other = (
        run_short_form(generate_two_trait_dataset(), seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"outcome": "rare"}, "too_few_rows"),
        ({"outcome": "blank"}, "too_few_rows"),
        ({"rival_column": "blank"}, "too_few_rows"),
        ({"rival_column": "text"}, "rival_not_numeric"),
        ({"negative": 7}, "outcome_has_one_class"),
        ({"items": ["q1", "nope"]}, "unknown_item"),
    ],
)
def test_invalid_input_raises_error_code(options, code):
    responses = generate_two_trait_dataset(
        rare=np.arange(600) < 9, blank=np.full(600, np.nan), text=np.full(600, "a", dtype=object)
    )
    with pytest.raises(InputError) as error:
        run_short_form(responses, **options)
    assert error.value.code == code


def test_plain_table_is_rejected():
    with pytest.raises(InputError, match="instrument"):
        run_short_form(
            Responses(EMPTY_INSTRUMENT, np.empty((40, 0), np.int8), {"ill": np.arange(40.0) % 2})
        )


@pytest.mark.parametrize(("sizes", "expected_counts"), [((12,), []), ((6, 6), [2])])
def test_eigengap_chart_and_verdict_match_result(sizes, expected_counts):
    answers, traits = generate_answers(sizes)
    options = ShortFormOptions(outcome="case", resamples=40, folds=2, min_sensitivity=0.9)
    report = run(build_dataset(answers, case=traits[:, 0] > 0.5), options)
    chart = report.figures["eigengaps"]
    bars, threshold = chart.series
    counts = [x for x, gap in zip(bars.x, bars.y, strict=True) if gap >= threshold.y[0]]
    assert counts == expected_counts
    assert list(chart.guides.values()) == [len(sizes)]
    assert report.verdict.summary.startswith(f"It misses {report.result['miss_rate']:.1%}")
    assert "the limit of 10%" in report.verdict.summary


def test_recommended_form_scores_gated_items_as_studied():
    answers, traits = generate_answers((6,))
    document = build_dataset(answers).instrument.model_dump()
    for item in document["items"][1:3]:
        item["enable_when"] = {"item": "q0", "values": [1, 2, 3]}
    answers[answers[:, 0] == 0, 1:3] = UNASKED
    responses = build_dataset(answers, Instrument.model_validate(document), ill=traits[:, 0] < 0)
    sample = ShortFormSample.from_responses(responses, ShortFormOptions(outcome="ill"))
    assert sample.blank_share == 0
    scoring, scores = responses.scoring, sample.impute_scores(np.arange(len(sample)))
    form = Form.from_item_keying(scoring, np.arange(6), scores, sample.is_case)
    short = sample.responses.to_instrument(
        build_recommendation(responses.instrument, form, 9).instrument
    )
    assert form.is_reversed.any()
    assert (
        short.scoring.compute_totals(short.answers).tolist() == form.compute_totals(scores).tolist()
    )
