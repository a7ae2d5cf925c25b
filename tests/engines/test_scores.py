"""Named scores, option scores and gates, against exact arithmetic and known values."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from askless_engines.core.arrays import UNASKED
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses
from askless_engines.data.score_values import Scorer
from tests.engines.scored_instruments import (
    compute_reference_score,
    draw_instrument,
    list_completions,
)

SEEDED = settings(max_examples=100, derandomize=True, database=None, deadline=None)
BANDS = [{"min": 0, "label": "Low"}, {"min": 5, "label": "High"}]


def evaluate_scores(instrument, values):
    return Scorer(instrument).evaluate_scores(values)


def build_instrument(scores=(), **item_fields):
    options = [{"value": value, "label": "Option"} for value in range(4)]
    items = [
        {"id": name, "text": "Question", "options": options} | item_fields.get(name, {})
        for name in "abcd"
    ]
    return Instrument(id="test", title="Test", items=items, scores=scores)


def build_options(*scores):
    return [{"value": value, "label": "Option", "score": each} for value, each in enumerate(scores)]


@SEEDED
@given(draw_instrument(), st.data())
def test_score_range_equals_enumeration(instrument, data):
    drawn = {
        item.id: data.draw(st.sampled_from([*item.values, None, "unasked"]))
        for item in instrument.items
    }
    values = {name: value for name, value in drawn.items() if value != "unasked"}
    forms = list_completions(instrument, values)
    for score, actual in zip(instrument.scores, evaluate_scores(instrument, values), strict=True):
        possible = {compute_reference_score(instrument, score, form) for form in forms}
        assert actual.score_range == (float(min(possible)), float(max(possible)))
        assert actual.score == (float(min(possible)) if len(possible) == 1 else None)


@SEEDED
@given(draw_instrument(max_item_count=4), st.data())
def test_projected_sum_reaches_cutoff_with_score(instrument, data):
    score, forms = instrument.scores[0], list_completions(instrument, {})
    scores = [compute_reference_score(instrument, score, form) for form in forms]
    cutoff = data.draw(st.sampled_from(scores)) + data.draw(st.sampled_from([0, Fraction(1, 1000)]))
    projection = ScoreProjection(instrument, score.id)
    answers = np.array([list(form.values()) for form in forms], np.int8) - 1
    responses = Responses(projection.instrument, projection.gates.fill_answers(answers))
    points = responses.scoring.compute_totals(responses.answers)
    expected = [each >= cutoff if score.direction == "high" else each <= cutoff for each in scores]
    assert (points >= projection.to_min_points(float(cutoff))).tolist() == expected
    assert projection.to_scores(points) == pytest.approx(list(map(float, scores)))


def test_default_score_sums_scored_items():
    instrument = build_instrument(b={"reverse": True}, d={"scored": False})
    (value,) = evaluate_scores(instrument, {"a": 1, "b": 0, "c": 2})
    assert (value.score_id, value.score) == ("total", 6)
    assert isinstance(value.score, int)


def test_plain_instrument_serializes_no_scoring_fields():
    assert not any(name in build_instrument().model_dump_json() for name in ('"score"', "scores"))


def test_rounded_multiplier_reaches_top_score():
    instrument = build_instrument([{"id": "percent", "multiplier": 100 / 12}])
    assert evaluate_scores(instrument, dict.fromkeys("abcd", 3))[0].score == 100
    assert ScoreProjection(instrument).to_min_points(100) == 12


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"a": 1, "b": 2, "c": 3, "d": None}, 8),
        ({"a": 1, "b": 2, "c": None, "d": None}, None),
        ({"a": 1, "b": 2, "c": None}, None),
        ({"a": 1, "b": 2, "c": 3, "d": 0}, None),
    ],
)
def test_prorating_needs_finished_form_with_few_declines(values, expected):
    instrument = build_instrument([{"id": "total", "max_missing": 1}])
    assert evaluate_scores(instrument, values)[0].prorated_score == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [({"a": 3, "b": 2}, "High"), ({"a": 3}, None), ({"a": 0, "b": 0, "c": 1}, "Low")],
)
def test_band_holds_whole_range(values, expected):
    band = evaluate_scores(build_instrument([{"id": "total", "bands": BANDS}]), values)[0].band
    assert (band and band.label) == expected


def test_blank_behind_closed_gate_is_complete():
    instrument = build_instrument(d={"enable_when": {"item": "a", "values": [3]}})
    answers = np.array([[0, 1, 1, UNASKED], [3, 1, 1, UNASKED], [UNASKED, 1, 1, 2], [0, 1, 1, 2]])
    responses = Responses(instrument, answers)
    assert responses.full_form.tolist() == [True, False, False, True]
    assert responses.scoring.compute_totals(responses.answers).tolist() == [2, 5, 2, 2]


def test_total_code_applies_only_to_plain_total():
    scores = [{"id": "all"}, {"id": "part", "items": ["a"]}, {"id": "double", "multiplier": 2}]
    instrument = build_instrument(scores).model_copy(update={"total_loinc": "1-1"})
    assert [score.loinc for score in instrument.resolved_scores] == ["1-1", None, None]


def test_unknown_score_lists_known_ones():
    with pytest.raises(InputError, match="Use one of: total"):
        build_instrument().get_score("stress")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": {"enable_when": {"item": "b", "values": [1]}}}, "not an earlier item"),
        ({"b": {"enable_when": {"item": "a", "values": [7]}}}, "does not offer"),
        ({"a": {"options": build_options(0, 0.125)}}, "two decimals"),
        ({"a": {"options": build_options(0, 900.01)}}, "steps of 0.01"),
        ({"scores": [{"id": "x", "items": ["e"]}]}, "no scored item"),
        ({"scores": [{"id": "x", "items": ["a", "a"]}]}, "more than once"),
        ({"scores": [{"id": "x"}, {"id": "X"}]}, "more than once"),
        ({"scores": [{"id": "x", "multiplier": 0}]}, "`multiplier` of 0"),
        ({"scores": [{"id": "x", "max_missing": 4}]}, "`max_missing` of 4"),
        ({"scores": [{"id": "x", "bands": BANDS[::-1]}]}, "increasing"),
        ({"scores": [{"id": "x", "offset": True}]}, "valid number"),
    ],
)
def test_inconsistent_scoring_is_rejected(fields, message):
    with pytest.raises(ValidationError, match=message):
        build_instrument(**fields)


def test_prorated_score_has_no_rounding_error():
    score = {
        "id": "total",
        "max_missing": 1,
        "method": "mean",
        "multiplier": 10,
        "direction": "low",
    }
    prorated = evaluate_scores(build_instrument([score]), {"a": 0, "b": 0, "c": 1, "d": None})
    assert prorated[0].prorated_score == 10 / 3
