"""The instrument editor's form. Every field has a control, so an edit drops no data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

from askless.parameters.parsing import REQUIRED_MESSAGE, parse_number
from askless.tabular.formatting import truncate_text
from askless.web.forms.controls import CHOICE_REQUIRED_MESSAGE, Choices, Control
from askless.web.forms.form import Form, FormData, JsonObject, build_field_error, get_first_value
from askless.web.forms.instrument_scores import build_score_controls, format_score, parse_score
from askless.web.forms.instrument_text import (
    OPTION_LINES,
    UNSPECIFIED_LANGUAGE,
    build_text_controls,
    format_lines,
    format_translated_lines,
    list_languages,
    parse_lines,
    parse_translated_lines,
    require_known_keys,
    to_translations,
    unwrap_untranslated_text,
)
from askless_engines.data.instrument import MAX_ITEMS, MAX_SCORES, Instrument

MAX_LANGUAGES = 50
MAX_OPTION_LISTS = 20  # every item's select element lists them all
# Listing the earlier items for each item is quadratic, so later items take a typed number.
_MAX_GATE_CHOICES = 100
_TRANSLATED_FIELDS = ("title", "instructions", "notice")
_CONTROL_BY_OPTION_FIELD = {"loinc": "codes", "score": "scores"}


class InstrumentForm(Form):
    """A translatable text has a control for each language, such as `items.0.text.es`.

    An item's `option_list` is the index of a shared list of options. If it is empty, the item's own
    `options`, `scores` and `codes` apply. Its `gate` is the number of an earlier item, from 1, so
    renaming that item changes nothing. The hidden fields `item`, `option_list`, `score` and
    `languages` occur once for each item, shared list, named score and language.
    """

    def __init__(self, data: FormData) -> None:
        tags = [tag for tag in data.get("languages", ()) if re.fullmatch(r"[A-Za-z0-9-]+", tag)]
        self.languages = tags[:MAX_LANGUAGES] or [UNSPECIFIED_LANGUAGE]
        self.item_count = min(len(data.get("item", ())), MAX_ITEMS)
        self.option_list_count = min(len(data.get("option_list", ())), MAX_OPTION_LISTS)
        self.score_count = min(len(data.get("score", ())), MAX_SCORES)
        self._list_labels = {
            str(index): f"Shared list {index + 1}" for index in range(self.option_list_count)
        }
        controls = list(self._build_instrument_controls())
        for key, label in self._list_labels.items():
            controls += self._build_option_controls(f"option_lists.{key}.", label)
        item_labels = [(str(n + 1), self._describe_item(data, n)) for n in range(self.item_count)]
        for index in range(self.item_count):
            gate_choices = dict(item_labels[:index]) if index <= _MAX_GATE_CHOICES else None
            controls += self._build_item_controls(f"items.{index}.", gate_choices)
        for index in range(self.score_count):
            controls += build_score_controls(self.languages, f"scores.{index}.", dict(item_labels))
        super().__init__(controls, data)

    @classmethod
    def create_blank(cls) -> Self:
        item = {"items.0.id": ["q1"], "items.0.scored": ["on"], "items.0.option_list": ["0"]}
        return cls({"item": [""], "option_list": [""], **item})

    @classmethod
    def from_instrument(cls, instrument: Instrument) -> Self:
        """Return the form of `instrument`, with a shared list for options that items repeat."""
        keys = [item.model_dump_json(include={"options"}) for item in instrument.items]
        shared_keys = [
            key for key, count in Counter(keys).most_common(MAX_OPTION_LISTS) if count > 1
        ]
        form = cls(
            {
                "languages": list_languages(instrument),
                "item": [""] * len(keys),
                "option_list": [""] * len(shared_keys),
                "score": [""] * len(instrument.scores),
            }
        )
        values = instrument.model_dump(mode="json", exclude={"items", "scores"})
        for name in _TRANSLATED_FIELDS:
            values[name] = to_translations(form.languages, values[name])
        form.set_values(values)
        for index, key in enumerate(keys):
            form._set_item(
                instrument, index, shared_keys.index(key) if key in shared_keys else None
            )
        for index, score in enumerate(instrument.scores):
            form.set_values(format_score(form.languages, score, instrument), f"scores.{index}.")
        return form

    @property
    def can_add_option_list(self) -> bool:
        return self.option_list_count < MAX_OPTION_LISTS

    @property
    def can_add_score(self) -> bool:
        return self.score_count < MAX_SCORES

    def build_instrument(self) -> Instrument:
        if self.get_text("new_language").strip():
            message = "Press Add the language, or clear this field, before you save."
            raise build_field_error({"new_language": message})
        values = self.parse_values(
            control for name, control in self.controls.items() if "_language" not in name
        )
        values.pop("option_lists", None)
        for name in _TRANSLATED_FIELDS:
            unwrap_untranslated_text(values, name)
        items: list[JsonObject] = []
        for index in range(self.item_count):
            items.append(self._parse_item(f"items.{index}.", values["items"][str(index)], items))
        scores = [
            parse_score(self, self.languages, f"scores.{key}.", score, items)
            for key, score in values.get("scores", {}).items()
        ]
        return Instrument.model_validate(values | {"items": items, "scores": scores})

    def _find_control_name(self, field: str) -> str:
        """Attach an error in an option to the control that has it, which may be a shared list's."""
        if match := re.fullmatch(r"(items\.\d+\.)options(?:\.\d+\.(\w+))?.*", field):
            suffix = _CONTROL_BY_OPTION_FIELD.get(match[2], "options")
            field = self._get_options_prefix(match[1]) + suffix
        return super()._find_control_name(field)

    def _get_options_prefix(self, item_prefix: str) -> str:
        """Return the prefix of the controls that hold an item's options."""
        name = f"{item_prefix}option_list"
        if not (key := self.get_text(name).strip()):
            return item_prefix
        if key not in self._list_labels:
            raise build_field_error({name: CHOICE_REQUIRED_MESSAGE})
        return f"option_lists.{key}."

    def _describe_item(self, data: FormData, index: int) -> str:
        item_id = get_first_value(data, f"items.{index}.id")
        text = get_first_value(data, f"items.{index}.text.{self.languages[0]}")
        return truncate_text(f"{item_id}: {text}" if text else item_id, 80)

    def _set_item(self, instrument: Instrument, index: int, list_index: int | None) -> None:
        item, prefix = instrument.items[index], f"items.{index}."
        values: JsonObject = {
            "text": to_translations(self.languages, item.text),
            "option_list": list_index,
        }
        if condition := item.enable_when:
            values["gate"] = instrument.get_item_index(condition.item) + 1
            values["gate_values"] = condition.values
        self.set_values(item.model_dump(mode="json", exclude={"options"}) | values, prefix)
        options = item.options
        lines = {
            "options": format_translated_lines(self.languages, {o.value: o.label for o in options}),
            "scores": format_lines({o.value: str(o.score) for o in options if o.score is not None}),
            "codes": format_lines({o.value: o.loinc for o in options if o.loinc}),
        }
        self.set_values(lines, self._get_options_prefix(prefix))

    def _parse_item(
        self, prefix: str, item: JsonObject, earlier_items: Sequence[JsonObject]
    ) -> JsonObject:
        """Convert the values of the controls under `prefix` to the JSON of an `Item`."""
        unwrap_untranslated_text(item, "text")
        for name in ("codes", "scores", "option_list"):
            item.pop(name, None)
        item["options"] = self._parse_options(self._get_options_prefix(prefix))
        _require_option_values(f"{prefix}alert_values", item.get("alert_values", ()), item)
        if item["reverse"] and all(option["score"] is not None for option in item["options"]):
            message = "Every option has its own score, which this would not reverse. Untick it."
            raise build_field_error({f"{prefix}reverse": message})
        gate, gate_values = item.pop("gate", None), item.pop("gate_values", None)
        if gate or gate_values:
            item["enable_when"] = _parse_condition(prefix, gate, gate_values, earlier_items)
        return item

    def _parse_options(self, prefix: str) -> list[JsonObject]:
        labels = parse_translated_lines(self, self.languages, f"{prefix}options", OPTION_LINES)
        codes = parse_lines(self, f"{prefix}codes", OPTION_LINES, labels)
        score_texts = parse_lines(self, f"{prefix}scores", OPTION_LINES, labels)
        try:
            scores = {value: parse_number(text) for value, text in score_texts.items()}
        except ValueError as error:
            raise build_field_error({f"{prefix}scores": str(error)}) from None
        return [
            {"value": n, "label": label, "score": scores.get(n), "loinc": codes.get(n) or None}
            for n, label in labels.items()
        ]

    def _build_instrument_controls(self) -> Iterator[Control]:
        yield Control("id", "Short name", "Such as phq9. Each version has its own.", required=True)
        yield Control("replaces", "Replaces")
        yield from build_text_controls(self.languages, "title", "Title")
        yield from build_text_controls(
            self.languages, "instructions", "Instructions", "Shown above each item.", rows=2
        )
        yield from build_text_controls(
            self.languages, "notice", "Copyright notice", "Shown with the items.", rows=2
        )
        yield Control("loinc", "LOINC code of the form", "Only if this is exactly that form.")
        yield Control("total_loinc", "LOINC code of its score", "Only if it is exactly that score.")
        yield Control("first_language", "Language of the wording so far", "A code, such as en.")
        yield Control("new_language", "Language to add", "A code, such as es or pt-BR.")

    def _build_item_controls(self, prefix: str, gate_choices: Choices | None) -> Iterator[Control]:
        yield Control(f"{prefix}id", "Item id", "Keep it the same between versions.", required=True)
        yield from build_text_controls(self.languages, f"{prefix}text", "Question", rows=2)
        yield Control(f"{prefix}option_list", "Options", choices=self._list_labels)
        yield from self._build_option_controls(prefix, "Its own options")
        yield Control(f"{prefix}scored", "Counts towards the score", kind="flag")
        yield Control(f"{prefix}reverse", "Reverse its score", kind="flag")
        yield Control(f"{prefix}always_ask", "Always ask it", kind="flag")
        yield Control(
            f"{prefix}alert_values",
            "Answers that raise an alert",
            "Values that a clinician must see at once, such as 1, 2, 3.",
            kind="number",
            is_list=True,
        )
        gate_hint = "The number of an earlier item." if gate_choices is None else ""
        yield Control(f"{prefix}gate", "Ask it only after", gate_hint, choices=gate_choices)
        yield Control(
            f"{prefix}gate_values",
            "If that item's answer is",
            "Values such as 1, 2. After any other, this item adds its lowest score.",
            kind="number",
            is_list=True,
        )
        yield Control(f"{prefix}scale", "Scale", "The group of items that it belongs to.")
        yield Control(
            f"{prefix}aliases",
            "Other names",
            "Column names that files use for it, one to a line.",
            is_list=True,
        )
        yield Control(f"{prefix}loinc", "LOINC code of the item")

    def _build_option_controls(self, prefix: str, label: str) -> Iterator[Control]:
        hint = "One to a line: 0 = Not at all"
        yield from build_text_controls(self.languages, f"{prefix}options", label, hint, rows=4)
        hint = "As in 2 = 0.5. An option that is not listed scores its value."
        yield Control(f"{prefix}scores", "Scores of the options", hint, rows=2)
        yield Control(f"{prefix}codes", "LOINC codes of the options", "As in 0 = LA6568-5", rows=2)


def _parse_condition(
    prefix: str, gate: str | None, values: list[float] | None, earlier_items: Sequence[JsonObject]
) -> JsonObject:
    items_by_number = {str(number): item for number, item in enumerate(earlier_items, 1)}
    if gate is None or gate not in items_by_number:
        raise build_field_error({f"{prefix}gate": "Choose an earlier item, or clear its answers."})
    if not values:
        raise build_field_error({f"{prefix}gate_values": REQUIRED_MESSAGE})
    _require_option_values(f"{prefix}gate_values", values, items_by_number[gate])
    return {"item": items_by_number[gate]["id"], "values": values}


def _require_option_values(name: str, values: Sequence[float], item: JsonObject) -> None:
    require_known_keys(name, values, [option["value"] for option in item["options"]], OPTION_LINES)
