import subprocess
import sys

import numpy as np
import pytest

from askless_engines.builtin.tree import ENGINE
from askless_engines.builtin.tree.item_sets import ItemSetScorer, build_item_sets
from askless_engines.builtin.tree.schema import TreeOptions
from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.config.rule import Rule, Thresholds
from askless_engines.contract import NO_ITEM, Training
from askless_engines.core.arrays import DECLINED, UNASKED
from askless_engines.core.errors import InputError
from askless_engines.core.progress import ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.runtime.stepper import Stepper
from tests.reference import build_numbered_instrument

U, D = UNASKED, DECLINED
INSTRUMENT = build_numbered_instrument(
    {"a": range(4), "b": (1, 2, 5), "c": range(2), "d": range(4), "e": range(3)},
    a={"scale": "Mood"},
    b={"scale": "Mood", "reverse": True},
    c={"scale": "Mood"},
    e={"scale": "Mood", "scored": False},
)
CUTOFF, OUTCOME = Target(cutoffs=[7]), Target(outcome="case")


def build_split(items, below, above, threshold=50):
    return {"items": list(items), "threshold": threshold, "below": below, "above": above}


def build_stored_tree(**changes):
    """Return a tree that tests item d, and then, if d is high, the scale of a, b and c."""
    nodes = [
        {"rows": 100, "probabilities": [0.3], "split": build_split("d", 1, 2)},
        {"rows": 60, "probabilities": [0.01]},
        {"rows": 40, "probabilities": [0.6], "split": build_split("abc", 3, 4)},
        {"rows": 20, "probabilities": [0.25]},
        {"rows": 20, "probabilities": [0.95]},
    ]
    return {"nodes": [node | changes.get(f"node{index}", {}) for index, node in enumerate(nodes)]}


def predict_state(target, *state):
    items, probabilities, _ = ENGINE.load(build_stored_tree(), INSTRUMENT, target).predict(
        np.array([state], dtype=np.int8)
    )
    return items[0], None if np.isnan(probabilities[0, 0]) else probabilities[0, 0]


def sample_uniform_responses(rows=1500):
    answers = np.random.default_rng(0).integers([4, 3, 2, 4, 3], size=(rows, 5)).astype(np.int8)
    return Responses(INSTRUMENT, answers)


def fit_tree(responses, target, cases=None, **options):
    return ENGINE.fit(
        Training(responses, target, cases=cases), TreeOptions(**options), ignore_progress
    )


def test_scale_score_is_mean_pomp_of_scored_items():
    item_sets = build_item_sets(INSTRUMENT, "scales")
    assert item_sets == [(0, 1, 2), (3,), (4,)]
    scores = ItemSetScorer.from_instrument(INSTRUMENT, item_sets).compute_scores(
        np.array([[3, 1, 0, 1, 1]])
    )
    assert scores[0] == pytest.approx([(100 + 75 + 0) / 3, 100 / 3, 50])


def test_scale_score_requires_half_its_answers():
    scorer = ItemSetScorer.from_instrument(INSTRUMENT, [(0, 1, 2)])
    answers = np.array([[3, D, 0, U, U], [3, U, 0, U, U], [3, D, D, U, U]], dtype=np.int8)
    np.testing.assert_equal(scorer.compute_scores(answers)[:, 0], [50, np.nan, np.nan])
    np.testing.assert_equal(scorer.compute_final_scores(answers)[:, 0], [50, 50, np.nan])


def test_scales_unit_requires_a_scale():
    with pytest.raises(InputError, match="no scale"):
        build_item_sets(build_numbered_instrument({"a": range(2), "b": range(2)}), "scales")


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ((U, U, U, U, U), (3, None)),
        ((U, U, U, 1, U), (NO_ITEM, 0.01)),
        ((U, U, U, 2, U), (0, None)),
        ((3, U, 1, 2, U), (1, None)),
        ((3, 0, 1, 2, U), (NO_ITEM, 0.95)),
        ((3, 0, 1, U, U), (3, None)),
        ((U, U, U, D, U), (NO_ITEM, None)),
    ],
)
def test_prediction_follows_tree_path(state, expected):
    assert predict_state(CUTOFF, *state) == expected


def test_blocked_outcome_tree_returns_node_rate():
    assert predict_state(OUTCOME, D, U, U, 3, U) == (1, 0.6)
    assert predict_state(OUTCOME, D, 0, 1, 3, U) == (NO_ITEM, 0.95)
    assert predict_state(OUTCOME, D, D, 1, 3, U) == (NO_ITEM, 0.6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node2": {"split": build_split("abc", 0, 4)}}, "no other parent, got index 0"),
        ({"node2": {"split": build_split("abc", 3, 3)}}, "no other parent, got index 3"),
        ({"node2": {"split": build_split("abc", 3, 5)}}, "no other parent, got index 5"),
        ({"node2": {"split": None}}, r"nodes\[3\] is not the child"),
        ({"node2": {"split": build_split("z", 3, 4)}}, "an item or a scale of .*, got z"),
        ({"node2": {"split": build_split("ad", 3, 4)}}, "an item or a scale of .*, got a, d"),
        ({"node2": {"split": build_split("a", 3, 4, threshold=100)}}, "less than 100"),
        ({"node1": {"probabilities": [1.5]}}, "less than or equal to 1"),
        ({"node1": {"probabilities": [0.1, 0.2]}}, "must not increase with the cutoff"),
        ({"node1": {"probabilities": []}}, "must have length 1, got 0"),
    ],
)
def test_invalid_tree_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        ENGINE.load(build_stored_tree(**changes), INSTRUMENT, CUTOFF)


def test_multiple_cutoffs_share_one_tree():
    responses, target = sample_uniform_responses(), Target(cutoffs=[5, 9])
    model = ENGINE.load(fit_tree(responses, target, cp=0), INSTRUMENT, target)
    labels = responses.scoring.compute_totals(responses.answers)[:, None] >= target.cutoffs
    assert ((model.predict(responses.answers).probabilities > 0.5) == labels).mean() > 0.99


def test_cutoff_tree_ignores_incomplete_rows():
    responses = sample_uniform_responses()
    responses.answers[1000:, 0] = UNASKED
    assert fit_tree(responses, CUTOFF) == fit_tree(responses.take(slice(1000)), CUTOFF)


def test_outcome_tree_is_balanced_by_default():
    responses = sample_uniform_responses()
    cases = (responses.answers[:, 4] == 2) & (np.arange(len(responses)) % 8 == 0)
    assert len(fit_tree(responses, OUTCOME, cases, balance="unweighted")["nodes"]) == 1
    assert fit_tree(responses, OUTCOME, cases)["nodes"][0]["split"]["items"] == ["e"]


@pytest.mark.parametrize("balance", ["unweighted", "balanced", "overweighted", "smote"])
def test_session_asks_all_items_of_a_scale(balance):
    responses = sample_uniform_responses()
    mood = ItemSetScorer.from_instrument(INSTRUMENT, [(0, 1, 2)]).compute_scores(responses.answers)[
        :, 0
    ]
    responses = Responses(INSTRUMENT, responses.answers, {"case": (mood > 80).astype(float)})
    options = {"balance": balance, "unit": "scales"}
    request = CalibrationRequest(engine="tree", target=OUTCOME, options=options)
    step = Stepper(calibrate(responses, request)).step_one
    assert [step(state).item for state in [(U,) * 5, (3, U, U, U, U), (3, 0, U, U, U)]] == [0, 1, 2]
    assert step((3, 0, 1, U, U)).decision.result == "eligible"
    assert step((0, 0, 1, U, U)).decision.result == "not_eligible"


def test_figure_shows_answers_and_leaf_results():
    rule = Rule(thresholds=[Thresholds.from_certainty(0.9)])
    boxes = (
        ENGINE.load(build_stored_tree(), INSTRUMENT, CUTOFF).describe(rule).figures["tree"].boxes
    )
    assert [(box.parent, box.edge, box.label) for box in boxes] == [
        (None, "", "d\n30.0% of 100"),
        (0, "0 or 1", "Screen negative\n1.0% of 60"),
        (0, "2 or 3", "Mood (3 items)\n60.0% of 40"),
        (2, "under 50% of the maximum", "Asks on until the sum decides\n25.0% of 20"),
        (2, "50% of the maximum or more", "Screen positive\n95.0% of 20"),
    ]


def test_large_tree_is_truncated_only_in_figure():
    responses = sample_uniform_responses(8000)
    cases = np.random.default_rng(1).random(len(responses)) < 0.5
    stored = fit_tree(responses, OUTCOME, cases, cp=0)
    report = ENGINE.load(stored, INSTRUMENT, OUTCOME).describe(
        Rule(thresholds=[Thresholds()], cut=0.5)
    )
    assert len(report.figures["tree"].boxes) <= 127 < len(stored["nodes"])
    assert len(report.tables["tree_nodes"].rows) == len(stored["nodes"])


def test_engine_import_avoids_heavy_libraries():
    code = "import sys, askless_engines.builtin.tree, askless_engines.drawing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "pandas", "matplotlib", "scipy"} & set(loaded)
