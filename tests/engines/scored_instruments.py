"""Random instruments with every scoring feature, and a slow reference scorer for them."""

from fractions import Fraction
from itertools import product

from hypothesis import strategies as st

from askless_engines.data.instrument import Instrument

OPTION_SCORES = st.sampled_from([0, 1, 2, 3, -1, 0.5, 0.25, 1.33])


@st.composite
def draw_instrument(draw, max_item_count=5):
    """Draw an instrument with option scores, chains of gates, and two scores."""
    items = []
    for index in range(draw(st.integers(2, max_item_count))):
        scores = draw(st.lists(OPTION_SCORES, min_size=2, max_size=3))
        options = [
            {"value": value, "label": "Option", "score": score}
            for value, score in enumerate(scores, 1)
        ]
        item = {"id": f"q{index}", "text": "Question", "options": options}
        if items and draw(st.booleans()):
            gate = draw(st.sampled_from(items))
            item["enable_when"] = {"item": gate["id"], "values": [draw(st.integers(1, 2))]}
        items.append(item)
    item_ids = st.lists(st.sampled_from([item["id"] for item in items]), min_size=1, unique=True)
    scores = [
        {
            "id": score_id,
            "items": draw(item_ids),
            "method": draw(st.sampled_from(["sum", "mean"])),
            "multiplier": draw(st.sampled_from([1, 2, 0.1, -4])),
            "offset": draw(st.sampled_from([0, 10, -0.7])),
            "direction": draw(st.sampled_from(["high", "low"])),
        }
        for score_id in ("first", "second")
    ]
    return Instrument(id="random", title="Random", items=items, scores=scores)


def list_enabled_items(instrument, values):
    """Return the ids of the items whose condition holds for `values`, by item id."""
    enabled = []
    for item in instrument.items:
        condition = item.enable_when
        if not condition or (
            condition.item in enabled and values.get(condition.item) in condition.values
        ):
            enabled.append(item.id)
    return enabled


def compute_reference_score(instrument, score, values):
    """Compute `score` for a complete form, in exact arithmetic."""
    enabled, terms = list_enabled_items(instrument, values), []
    for item in instrument.items:
        if item.id in score.items:
            option_scores = dict(zip(item.values, item.scores, strict=True))
            term = option_scores[values[item.id]] if item.id in enabled else min(item.scores)
            terms.append(Fraction(str(term)))
    total = sum(terms) / (len(terms) if score.method == "mean" else 1)
    return total * Fraction(str(score.multiplier)) + Fraction(str(score.offset))


def list_completions(instrument, values):
    """Return every complete form that agrees with the answers to enabled items in `values`."""
    enabled = list_enabled_items(instrument, values)
    choices = [
        [values[item.id]] if item.id in enabled and values.get(item.id) is not None else item.values
        for item in instrument.items
    ]
    return [dict(zip(instrument.item_ids, row, strict=True)) for row in product(*choices)]
