"""The `item_analysis` study."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.stats.ordinal_regression import fit_intercepts, fit_ordinal
from askless_engines.studies.catalog import run_study
from tests.engines.latent.mirt_values import CASES, MIRT_VALUES, load_anxiety, load_case_responses
from tests.engines.latent.synthetic import (
    mask_random_answers,
    sample_graded_model,
    sample_graded_responses,
)

ROW_COUNT = 2_000
RNG = np.random.default_rng(0)
MODEL = sample_graded_model(12, 4, RNG)
GROUP = np.arange(ROW_COUNT) % 2.0
# The groups' means differ, which is not DIF.
THETA = (RNG.normal(size=ROW_COUNT) + 0.6 * GROUP).round(2)
RESPONSES = replace(
    sample_graded_responses(MODEL, 1, RNG),
    answers=MODEL.sample_answers(THETA, RNG),
    columns={"group": GROUP},
)


def analyze(responses, **options):
    return run_study(responses, {"kind": "item_analysis", **options})


def list_flagged(entries, key="item"):
    return [entry[key] for entry in entries if entry["flagged"]]


def replace_first_item(theta):
    """Return `RESPONSES` with q0 answered at `theta`."""
    answers = RESPONSES.answers.copy()
    answers[:, 0] = MODEL.sample_answers(theta.round(2), np.random.default_rng(1))[:, 0]
    return replace(RESPONSES, answers=answers)


@pytest.mark.parametrize(("name", "model"), CASES)
def test_s_x2_and_q3_match_mirt(name, model):
    responses, expected = load_case_responses(name), MIRT_VALUES[f"{name}_{model}"]
    result = analyze(responses, model=model).result
    assert [item["degrees_of_freedom"] for item in result["item_fit"]] == expected["s_x2_df"]
    assert [item["s_x2"] for item in result["item_fit"]] == pytest.approx(
        expected["s_x2"], abs=0.05
    )
    get_index = responses.instrument.get_item_index
    pairs = sorted(result["local_dependence"], key=lambda pair: [*map(get_index, pair["items"])])
    assert [pair["q3"] for pair in pairs] == pytest.approx(expected["q3"], abs=0.001)


def test_ordinal_regression_matches_direct_optimization():
    predictors, categories = np.column_stack([THETA, GROUP]), RESPONSES.answers[:, 0].astype(int)

    def compute_deviance(parameters):
        cumulative = expit((predictors @ parameters[:2])[:, None] + parameters[2:])
        probabilities = -np.diff(cumulative, prepend=1, append=0)
        return -np.log(probabilities[np.arange(ROW_COUNT), categories].clip(1e-12)).sum()

    optimum = minimize(compute_deviance, [1, 0, 1, 0, -1])
    fit = fit_ordinal(predictors, categories, fit_intercepts(categories))
    assert fit.log_likelihood == pytest.approx(-optimum.fun, abs=1e-5)
    assert [*fit.coefficients, *fit.intercepts] == pytest.approx(optimum.x, abs=1e-3)


def test_true_model_has_no_findings():
    result = analyze(RESPONSES, group="group").result
    assert list_flagged(result["item_fit"] + result["dif"] + result["local_dependence"]) == []
    assert result["groups"] == {"0": 1_000, "1": 1_000}


def test_nonmonotonic_item_misfits():
    result = analyze(replace_first_item(2 * np.abs(THETA) - 1)).result
    assert list_flagged(result["item_fit"]) == ["q0"]
    assert result["dif"] == []


def test_copied_answers_are_locally_dependent():
    answers = RESPONSES.answers.copy()
    answers[::2, 1] = answers[::2, 0]
    result = analyze(replace(RESPONSES, answers=answers)).result
    assert list_flagged(result["local_dependence"], "items") == [["q0", "q1"]]


@pytest.mark.parametrize(
    ("theta", "p_value_key"),
    [(THETA + 0.8 * GROUP, "uniform_p_value"), (THETA * (1 - 0.7 * GROUP), "nonuniform_p_value")],
)
def test_planted_dif_is_found(theta, p_value_key):
    report = analyze(replace_first_item(theta), group="group")
    planted = report.result["dif"][0]
    assert list_flagged(report.result["dif"]) == ["q0"]
    assert planted["meaningful"]
    assert planted[p_value_key] < 1e-6
    assert np.sign(planted["score_differences"]["1"]) == np.sign((theta - THETA).mean())
    assert any("large enough to matter in q0" in line for line in report.summary)


def test_shuffled_groups_flag_at_most_five_percent():
    responses, rng = load_anxiety(), np.random.default_rng(0)
    flag_counts = []
    for _ in range(10):
        shuffled = replace(responses, columns={"group": rng.permutation(responses.columns["age"])})
        flag_counts.append(len(list_flagged(analyze(shuffled, group="group").result["dif"])))
    assert max(flag_counts) <= 0.05 * 29


def test_sparse_answers_and_text_groups_are_reported():
    answers = mask_random_answers(RESPONSES.answers, 0.3, np.random.default_rng(2))
    answers[:, 1] = 2
    answers[40:, 2] = -1
    answers[:, 3] = np.where(answers[:, 3] >= 0, 3 - answers[:, 3], -1)
    groups = np.array(["a", "b", "c", None] * (ROW_COUNT // 4), dtype=object)
    groups[:5] = "rare"
    report = analyze(replace(RESPONSES, answers=answers, columns={"site": groups}), group="site")
    summary = " ".join(report.summary)
    for text in ("fit was not tested", "vary: q1", "DIF: q2", "reversing: q3", "people: rare"):
        assert text in summary
    assert {entry["degrees_of_freedom"] for entry in report.result["dif"]} == {4}


def test_score_selects_items():
    item_ids = list(RESPONSES.instrument.item_ids)
    scores = [{"id": "first", "items": item_ids[:6]}, {"id": "second", "items": item_ids[6:]}]
    instrument = Instrument.model_validate(RESPONSES.instrument.model_dump() | {"scores": scores})
    result = analyze(replace(RESPONSES, instrument=instrument), score="second").result
    assert [entry["item"] for entry in result["item_fit"]] == item_ids[6:]


@pytest.mark.parametrize(
    ("responses", "code"),
    [
        (replace(RESPONSES, columns={"group": THETA}), "invalid_group"),
        (replace(RESPONSES, columns={"group": np.ones(ROW_COUNT)}), "invalid_group"),
        (replace(RESPONSES, columns={}), "unknown_column"),
        (replace(RESPONSES, adaptive=np.ones(ROW_COUNT, bool)), "too_few_rows"),
        (replace(RESPONSES, answers=np.zeros_like(RESPONSES.answers)), "too_few_items"),
    ],
)
def test_unusable_sample_is_rejected(responses, code):
    with pytest.raises(InputError) as error:
        analyze(responses, group="group")
    assert error.value.code == code
