"""Forms convert between models and submitted data without loss."""

from typing import Literal

import pytest
from pydantic import Field

from askless.datasets.reading.mapping import Mapping
from askless.web.forms.controls import Control, build_engine_controls, build_model_controls
from askless.web.forms.form import Form
from askless.web.forms.instrument import InstrumentForm
from askless.web.forms.instrument_actions import apply_action, build_next_version
from askless.web.forms.mapping import MappingForm, parse_mapping
from askless.web.labels import format_message
from askless_engines.data.instrument import Instrument, Item, Option
from askless_engines.frozen import Frozen

BILINGUAL_TEXT = {"en": "Low,\nor down", "es": "Triste"}
FULL_ITEM = Item(
    id="a",
    text=BILINGUAL_TEXT,
    options=(
        Option(value=-1, label={"en": "No = never", "es": "No"}, score=0.25, loinc="LA1-1"),
        Option(value=4, label={"es": "Sí"}),
    ),
    reverse=True,
    scale="Mood",
    aliases=("Q1, first", "DPQ010"),
    scored=False,
    always_ask=True,
    alert_values=(-1, 4),
    enable_when=None,
    loinc="1-1",
)
MINIMAL_ITEM = Item(id="b", text={"en": "Tired"}, options=FULL_ITEM.options)
FULL_INSTRUMENT = Instrument(
    id="rich",
    title={"en": "Rich", "es": "Rico"},
    instructions=BILINGUAL_TEXT,
    items=(FULL_ITEM, MINIMAL_ITEM),
    scores=(),  # test_editor_scores.py has scores and gates
    replaces="poor",
    notice=BILINGUAL_TEXT,
    loinc="2-2",
    total_loinc="3-3",
)


def collect_errors(form, parse):
    with form.capture_errors():
        parse()
    return form.errors


def test_instrument_form_round_trip():
    for example in (FULL_INSTRUMENT, FULL_ITEM, FULL_ITEM.options[0]):
        assert example.model_fields_set == set(type(example).model_fields)
    assert InstrumentForm.from_instrument(FULL_INSTRUMENT).build_instrument() == FULL_INSTRUMENT


@pytest.mark.parametrize(
    ("action", "items"),
    [
        ("up-1", (MINIMAL_ITEM, FULL_ITEM)),
        ("down-0", (MINIMAL_ITEM, FULL_ITEM)),
        ("remove-0", (MINIMAL_ITEM,)),
        ("remove-7", FULL_INSTRUMENT.items),
    ],
)
def test_item_action_preserves_item_fields(action, items):
    assert (
        apply_action(InstrumentForm.from_instrument(FULL_INSTRUMENT), action)[0]
        .build_instrument()
        .items
        == items
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("option_lists.0.options.en", "-1 = No\n-1 = Yes", "twice"),
        ("option_lists.0.options.en", "No\nYes", "whole number"),
        ("option_lists.0.options.es", "3 = Tres", "no option with the value 3"),
        ("items.1.text.en", "", "This is needed"),
        ("items.1.alert_values", "7", "no option with the value 7"),
        ("items.1.id", "my item", "no spaces"),
        ("option_lists.0.codes", "4 = yes", "expected way"),
        ("title.en", "x" * 4001, "at most 4000"),
    ],
)
def test_instrument_error_is_attached_to_its_control(name, text, message):
    form = InstrumentForm.from_instrument(FULL_INSTRUMENT)
    form.data[name] = [text]
    assert list(collect_errors(form, form.build_instrument)) == [name]
    assert message in form.errors[name]


def test_next_version_increments_suffix():
    third = build_next_version(build_next_version(FULL_INSTRUMENT))
    assert (third.id, third.replaces) == ("rich-v3", "rich-v2")


@pytest.mark.parametrize(
    ("kind", "is_list", "text", "value"),
    [
        ("percent", False, "0,5 %", 0.005),
        ("percent", False, "0", 0),
        ("number", False, " 12 ", 12),
        ("number", True, "5, 10 15;20", [5, 10, 15, 20]),
        ("code", False, "2.0", 2),
        ("code", False, "yes", "yes"),
        ("number", False, "", None),
    ],
)
def test_control_parses_number_formats(kind, is_list, text, value):
    assert Control("x", "X", kind=kind, is_list=is_list).parse_value([text]) == value


@pytest.mark.parametrize("text", ["2,000", "ten", "nan", "1e999"])
def test_ambiguous_number_is_rejected(text):
    with pytest.raises(ValueError, match="plain number"):
        Control("x", "X", kind="number").parse_value([text])


class NestedOptions(Frozen):
    mode: Literal["fast", "exact"]
    count: int = 3


class ExampleOptions(Frozen):
    strict: bool = True
    """Reject unknown values."""
    weights: tuple[float, ...] = (0.1,)
    inner: NestedOptions | None = None
    extras: dict[str, int] = {}
    depth: int = Field(2, le=5)


def test_controls_are_generated_for_any_model():
    form = Form(build_model_controls(ExampleOptions))
    assert form.controls["strict"].hint == "Reject unknown values."
    assert ExampleOptions(**form.parse_values()) == ExampleOptions()
    form.data |= {"strict": [], "weights": [""], "inner.mode": ["exact"]}
    assert ExampleOptions(**form.parse_values()) == ExampleOptions(
        strict=False, weights=(), inner=NestedOptions(mode="exact")
    )
    form.data["depth"] = ["9"]
    assert list(collect_errors(form, lambda: ExampleOptions(**form.parse_values()))) == ["depth"]


def test_mapping_form_round_trip():
    suggested = Mapping(values={"1": -1, "A": {"2": 4}}, missing={"*": (9,), "dx": ("?",)})
    unknown_values = [{"code": "unknown_value", "column": name, "value": "x"} for name in "AB"]
    form = MappingForm(
        FULL_INSTRUMENT, suggested, ["A", "B", "dx"], {"a": "A", "b": "B"}, unknown_values
    )
    assert form.rules[-1] == ("*", "x", "")
    names = ("rule_column", "rule_code", "rule_meaning")
    data = dict(zip(names, map(list, zip(*form.rules, strict=True)), strict=True))
    assert parse_mapping(data).values == {"1": "-1", "A": {"2": "4"}, "9": None, "dx": {"?": None}}


def test_format_message_labels_fields_and_escapes_html():
    assert format_message("<b> needs `max_items`") == "&lt;b&gt; needs <i>Most items</i>"


@pytest.mark.parametrize("order", ["best_first", ["phq2", "phq1"]])
def test_enum_or_list_option_round_trip(order):
    form = Form(build_engine_controls("curtailment"))
    form.set_values({"order": order}, "options.curtailment.")
    assert form.parse_values() == {"options": {"curtailment": {"order": order}}}
