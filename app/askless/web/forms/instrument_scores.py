"""The editor's controls for an instrument's named scores.

A score refers to an item by its number in the form, so renaming the item changes nothing here.
"""

from collections.abc import Iterator, Sequence

from askless.web.forms.controls import CHOICE_REQUIRED_MESSAGE, Choices, Control
from askless.web.forms.form import Form, JsonObject, build_field_error
from askless.web.forms.instrument_text import (
    BAND_LINES,
    build_text_controls,
    format_translated_lines,
    parse_translated_lines,
    to_translations,
    unwrap_untranslated_text,
)
from askless.web.labels import format_label
from askless_engines.data.instrument import Instrument, Score

_METHODS = {"sum": "Sum", "mean": "Mean"}
_DIRECTIONS = {"high": "High is worse", "low": "Low is worse"}


def build_score_controls(
    languages: Sequence[str], prefix: str, item_choices: Choices
) -> Iterator[Control]:
    yield Control(f"{prefix}id", "Score id", "Such as total or anxiety.", required=True)
    yield from build_text_controls(languages, f"{prefix}title", "Name of the score", "For staff.")
    yield Control(f"{prefix}has_all_items", "Use every scored item", kind="flag")
    yield Control(f"{prefix}items", "Its items", is_list=True, choices=item_choices)
    yield Control(f"{prefix}method", "Method", choices=_METHODS, default="sum")
    yield Control(f"{prefix}multiplier", "Multiplier", kind="number", default=1)
    yield Control(f"{prefix}offset", "Offset, added last", kind="number", default=0)
    yield Control(f"{prefix}direction", "Direction", choices=_DIRECTIONS, default="high")
    hint = "One to a line, from its lowest score: 5 = Mild"
    yield from build_text_controls(languages, f"{prefix}bands", "Severity bands", hint, rows=3)
    yield Control(
        f"{prefix}max_missing",
        format_label("max_missing"),
        "Up to this many, a finished form also reports a prorated score.",
        kind="number",
        default=0,
    )
    yield Control(
        f"{prefix}reliable_change",
        format_label("reliable_change"),
        "The smallest difference between two scores that counts as a change.",
        kind="number",
    )
    yield Control(f"{prefix}loinc", "LOINC code of this score", "Only if it is exactly that score.")


def format_score(languages: Sequence[str], score: Score, instrument: Instrument) -> JsonObject:
    """Return the values of a score's controls."""
    item_ids = instrument.get_score(score.id).items or ()
    return score.model_dump(mode="json") | {
        "title": to_translations(languages, score.title),
        "has_all_items": score.items is None,
        "items": [instrument.get_item_index(item_id) + 1 for item_id in item_ids],
        "bands": format_translated_lines(languages, {band.min: band.label for band in score.bands}),
    }


def parse_score(
    form: Form,
    languages: Sequence[str],
    prefix: str,
    values: JsonObject,
    items: Sequence[JsonObject],
) -> JsonObject:
    """Convert the `values` of the controls under `prefix` to the JSON of a `Score`."""
    unwrap_untranslated_text(values, "title")
    numbers = values.pop("items", [])
    if not values.pop("has_all_items"):
        values["items"] = _parse_item_numbers(f"{prefix}items", numbers, items)
    labels = parse_translated_lines(form, languages, f"{prefix}bands", BAND_LINES)
    return values | {"bands": [{"min": key, "label": labels[key]} for key in sorted(labels)]}


def _parse_item_numbers(
    name: str, numbers: Sequence[str], items: Sequence[JsonObject]
) -> list[str]:
    items_by_number = {str(number): item for number, item in enumerate(items, 1)}
    if not numbers or not items_by_number.keys() >= set(numbers):
        raise build_field_error({name: CHOICE_REQUIRED_MESSAGE})
    selected = [items_by_number[number] for number in numbers]
    for item in selected:
        if not item["scored"]:
            message = f'Untick {item["id"]} here, or tick its "Counts towards the score".'
            raise build_field_error({name: message})
    return [item["id"] for item in selected]
