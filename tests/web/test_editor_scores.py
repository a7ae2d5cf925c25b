"""The instrument editor's option scores, gates, named scores and preview."""

import re

import pytest
from playwright.sync_api import expect

from askless.web.forms.instrument import InstrumentForm
from askless.web.forms.instrument_actions import apply_action, build_next_version
from askless.web.forms.instrument_preview import build_preview
from askless_engines.data.instrument import Instrument, Score
from tests.harness import assert_success
from tests.web.browser import MARKUP, check_page, click_button, click_link


def translate(text):
    return {"en": text, "es": f"{text} (es)"}


def build_item(item_id, *scores, **fields):
    options = [
        {"value": value, "label": translate(f"Level {value}"), "score": score}
        for value, score in enumerate(scores)
    ]
    return {"id": item_id, "text": translate(f"About {item_id}"), "options": options, **fields}


FULL_SCORE = Score(
    id="rest",
    title={"en": "Rest", "fr": "Repos"},
    items=("often", "fresh"),
    method="mean",
    multiplier=100 / 3,
    offset=-1.5,
    direction="low",
    max_missing=1,
    reliable_change=2.5,
    loinc="1-1",
    bands=[{"min": -1.5, "label": translate("Poor")}, {"min": 80 / 3, "label": {"en": "Good"}}],
)
INSTRUMENT = Instrument(
    id="sleep",
    title=translate("Sleep"),
    items=[
        build_item("intro", None, None),
        build_item("wakes", None, None, scored=False),
        build_item("often", 0, 0.5, 3, enable_when={"item": "wakes", "values": [1]}),
        build_item("fresh", 0, 0.5, 3, alert_values=[0]),
    ],
    scores=[FULL_SCORE, {"id": "all"}],
)


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def form():
    return InstrumentForm.from_instrument(INSTRUMENT)


def apply_actions(form, *actions):
    """Return the instrument after `actions`, or the form's errors."""
    with form.capture_errors():
        edited = form
        for action in actions:
            edited, _ = apply_action(edited, action)
        return edited.build_instrument()
    return form.errors


def test_round_trip_loses_no_field(form):
    assert FULL_SCORE.model_fields_set == set(Score.model_fields)
    assert form.build_instrument() == INSTRUMENT


def test_gate_of_late_item_round_trips():
    items = [build_item(f"q{number}", None, None) for number in range(120)]
    items[-1]["enable_when"] = {"item": "q110", "values": [0]}
    instrument = Instrument(id="long", title=translate("Long"), items=items)
    edited = apply_actions(InstrumentForm.from_instrument(instrument), "remove-0")
    assert edited.items == instrument.items[1:]


def test_scores_and_gates_follow_renamed_items(form):
    form.data |= {"items.1.id": ["often"], "items.2.id": ["wakes"]}
    edited = form.build_instrument()
    assert edited.items[2].enable_when.item == "often"
    assert edited.scores[0].items == ("wakes", "fresh")


@pytest.mark.parametrize("actions", [["remove-0"], ["up-1", "up-3"], ["down-0", "down-1"]])
def test_scores_and_gates_follow_moved_items(form, actions):
    edited = apply_actions(form, *actions)
    assert edited.scores == INSTRUMENT.scores
    assert set(map(repr, edited.items)) <= set(map(repr, INSTRUMENT.items))


@pytest.mark.parametrize("action", ["remove-1", "down-1", "up-2"])
def test_gate_must_stay_before_its_item(form, action):
    assert list(apply_actions(form, action)) == ["items.2.gate"]


def test_removed_item_leaves_its_scores_but_cannot_empty_one(form):
    form.data["scores.0.max_missing"] = ["0"]
    assert apply_actions(form, "remove-3").scores[0].items == ("often",)
    assert list(apply_actions(form, "remove-3", "remove-2")) == ["scores.0.items"]


def test_scores_are_added_moved_and_removed(form):
    assert apply_actions(form, "up-score-1").scores == INSTRUMENT.scores[::-1]
    replaced = apply_actions(form, "remove-score-0", "remove-score-0", "add-score")
    assert replaced.scores == (Score(id="total"),)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("option_lists.1.scores", "1 = half", "plain number"),
        ("option_lists.1.scores", "1 = 0.125", "two decimals"),
        ("option_lists.1.scores", "7 = 1", "no option with the value 7"),
        ("items.3.reverse", "on", "would not reverse"),
        ("items.2.gate", "4", "earlier item"),
        ("items.2.gate", "", "earlier item"),
        ("items.2.gate_values", "2", "no option with the value 2"),
        ("items.2.gate_values", "", "needed"),
        ("scores.0.items", "2", "Untick wakes"),
        ("scores.0.items", "9", "Make a choice"),
        ("scores.0.bands.en", "Poor", "lowest score"),
        ("scores.0.bands.es", "3 = Mal", "No band starts at 3"),
        ("scores.0.offset", "x", "plain number"),
        ("scores.0.max_missing", "-1", "greater than or equal to 0"),
    ],
)
def test_error_is_attached_to_its_control(form, name, text, message):
    form.data[name] = [text]
    errors = apply_actions(form)
    assert list(errors) == [name]
    assert message in errors[name]


@pytest.mark.parametrize(
    ("samples", "score_range", "prorated_score", "alerts"),
    [
        (("", "", ""), (-1.5, 98.5), None, []),
        (("1", "2", "0"), (48.5, 48.5), None, ["fresh"]),
        (("0", "2", "2"), (48.5, 48.5), None, []),
        (("1", "declined", "2"), (48.5, 98.5), 98.5, []),
    ],
)
def test_preview_scores_sample_answers(form, samples, score_range, prorated_score, alerts):
    form.data |= {f"items.{n}.sample": [text] for n, text in enumerate(samples, 1)} | {"id": []}
    preview = build_preview(form)
    _, value = preview.scores[0]
    assert (value.score_range, value.prorated_score) == (score_range, prorated_score)
    assert preview.alerting_item_ids == alerts


def test_changed_score_must_give_up_its_code(admin, admin_forms):
    assert_success(admin.post("/v1/instruments", json=INSTRUMENT.model_dump(mode="json")), 201)
    data = InstrumentForm.from_instrument(build_next_version(INSTRUMENT)).data
    page = admin_forms.submit("/admin/instruments", **data | {"scores.0.multiplier": ["2"]})
    assert re.findall(r'id="([^"]+)-error"', page.text) == ["scores.0.loinc"]
    assert admin_forms.submit("/admin/instruments", **data).status_code == 303


def test_gated_instrument_is_written_previewed_and_shown(admin_page, admin):
    page = admin_page
    page.goto("/admin/instruments/new/blank")
    page.get_by_label("Title").fill("Rest")
    page.get_by_label("Question").fill("Do you wake at night?")
    page.get_by_label("Shared list 1", exact=True).fill("0 = Never\n1 = Sometimes\n2 = Often")
    page.get_by_text("Scores of shared list 1").click()
    page.locator('[name="option_lists.0.scores"]').fill("1 = 0.5")
    click_button(page, "Add an item")
    item = page.locator("#item-1")
    item.get_by_label("Question").fill(MARKUP)
    item.get_by_text("Condition", exact=True).click()
    item.get_by_label("Ask it only after").select_option(label="q1: Do you wake at night?")
    item.get_by_label("If that item's answer is").fill("1, 2")
    click_button(page, "Add a score")
    page.get_by_label("Name of the score").fill("Waking")
    expect(page.get_by_role("group", name="Its items")).to_be_hidden()
    page.get_by_label("Use every scored item").uncheck()
    page.get_by_label("Multiplier").fill("4")
    page.get_by_label("Severity bands").fill("0 = Low\n8 = Raised")
    click_button(page, "Preview the scores")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    for checkbox in page.get_by_role("group", name="Its items").get_by_role("checkbox").all():
        checkbox.check()
    click_button(page, "Preview the scores")
    expect(page.locator(".stat strong")).to_have_text("0 to 16")
    for index, label in enumerate(("Sometimes (adds 0.5)", "Often (adds 2)")):
        page.locator(f'[name="items.{index}.sample"]').select_option(label=label)
    click_button(page, "Score these answers")
    expect(page.locator(".stat")).to_contain_text(re.compile(r"Waking\s*10\s*Raised"))
    page.locator("#item-1 > summary").click()
    page.locator("#score-0 > summary").click()
    check_page(page, "instrument-editor-scores")
    page.locator("#item-0 > summary").click()
    page.locator("#item-0").get_by_role("button", name="Remove this item").click()
    expect(page.get_by_role("alert")).to_contain_text("q2 depends on")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.get_by_label("Short name").fill("rest")
    click_button(page, "Save the instrument")
    expect(page.get_by_text("Sum of 2 items × 4")).to_be_visible()  # noqa: RUF001
    expect(page.get_by_text("Only if q1 is 1, 2")).to_be_visible()
    check_page(page, "instrument-scores")
    click_link(page, "Edit")
    click_button(page, "Save the instrument")
    expect(page.get_by_text("The instrument is saved.")).to_be_visible()
    original, edited = (
        assert_success(admin.get(f"/v1/instruments/{n}")) for n in ("rest", "rest-v2")
    )
    assert edited == original | {"id": "rest-v2", "replaces": "rest"}
