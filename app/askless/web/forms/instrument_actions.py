"""The editor's buttons, which add, remove and move parts of the form without saving it."""

import re
from collections.abc import Sequence
from itertools import count

from askless.web.forms.form import FormData, build_field_error
from askless.web.forms.instrument import InstrumentForm
from askless.web.forms.instrument_text import UNSPECIFIED_LANGUAGE
from askless_engines.data.instrument import DEFAULT_SCORE_ID, Instrument, Language

_INDEXED_FIELD = re.compile(r"(?P<list>items|scores)\.(?P<index>\d{1,3})\.(?P<key>.+)")
_INDEXED_ACTION = re.compile(r"(?P<verb>remove|up|down)(?P<score>-score)?-(?P<index>\d{1,3})")
_ITEM_REFERENCE = re.compile(r"items\.\d+\.gate|scores\.\d+\.items")


def apply_action(form: InstrumentForm, action: str) -> tuple[InstrumentForm, str | None]:
    """Return the form after `action`, and the HTML id of the item or score to expand.

    Any other action, such as `resume`, returns the form unchanged.
    """
    if action == "add":
        return _add_item(form), f"item-{form.item_count}"
    if action == "add-score":
        return _add_score(form), f"score-{form.score_count}"
    if action == "add-list":
        option_lists = [""] * (form.option_list_count + 1)
        return InstrumentForm(form.data | {"option_list": option_lists}), None
    if action == "translate":
        return _add_language(form), None
    if (match := _INDEXED_ACTION.fullmatch(action)) is None:
        return form, None
    kind, length = ("score", form.score_count) if match["score"] else ("item", form.item_count)
    if (index := int(match["index"])) >= length:
        return form, None
    order, expanded_id = [other for other in range(length) if other != index], None
    if match["verb"] != "remove":
        new_index = max(index - 1, 0) if match["verb"] == "up" else min(index + 1, len(order))
        order.insert(new_index, index)
        expanded_id = f"{kind}-{new_index}"
    data = _renumber_references(form, order) if kind == "item" else form.data
    return InstrumentForm(_reorder_fields(data, kind, order)), expanded_id


def build_next_version(instrument: Instrument) -> Instrument:
    """Return a copy that replaces `instrument`, with the next `-vN` suffix on its id."""
    stem, version = re.findall(r"^(.+?)(?:-v(\d{1,4}))?$", instrument.id)[0]
    next_id = f"{stem[:56]}-v{int(version or 1) + 1}"
    return instrument.model_copy(update={"id": next_id, "replaces": instrument.id})


def _reorder_fields(data: FormData, kind: str, order: Sequence[int]) -> FormData:
    """Return `data` with only the items or scores at the indices in `order`."""
    new_index_by_old = {old_index: new_index for new_index, old_index in enumerate(order)}
    reordered: FormData = {}
    for name, texts in data.items():
        match = _INDEXED_FIELD.fullmatch(name)
        if match is None or match["list"] != f"{kind}s":
            reordered[name] = texts
        elif (new_index := new_index_by_old.get(int(match["index"]))) is not None:
            reordered[f"{kind}s.{new_index}.{match['key']}"] = texts
    return reordered | {kind: [""] * len(order)}


def _renumber_references(form: InstrumentForm, order: Sequence[int]) -> FormData:
    """Return the form's data with its gates and scores adjusted to the items' new `order`.

    A removed item leaves its scores. A gate must stay in front of the items that it enables.
    """
    new_numbers = {str(old_index + 1): number for number, old_index in enumerate(order, 1)}
    for number, old_index in enumerate(order, 1):
        name = f"items.{old_index}.gate"
        if (gate := form.get_text(name).strip()) and new_numbers.get(gate, number) >= number:
            item_id = form.get_text(f"items.{old_index}.id")
            message = (
                f"{item_id} depends on this item, which must come before it. Change this first."
            )
            raise build_field_error({name: message})
    return form.data | {
        name: [str(new_numbers[text]) for text in map(str.strip, texts) if text in new_numbers]
        for name, texts in form.data.items()
        if _ITEM_REFERENCE.fullmatch(name)
    }


def _add_score(form: InstrumentForm) -> InstrumentForm:
    """Append a score. The first takes the place of the default one, and so starts as that."""
    used_ids = {form.get_text(f"scores.{index}.id") for index in range(form.score_count)}
    candidate_ids = (f"score{number}" for number in count(form.score_count + 1))
    added = InstrumentForm(form.data | {"score": [""] * (form.score_count + 1)})
    values = {"id": next(each for each in candidate_ids if each not in used_ids)}
    default_values = {"id": DEFAULT_SCORE_ID, "has_all_items": True}
    prefix = f"scores.{form.score_count}."
    added.data |= {each.name: each.format_default() for each in added.get_controls(prefix)}
    added.set_values(values if form.score_count else default_values, prefix)
    return added


def _add_item(form: InstrumentForm) -> InstrumentForm:
    """Append an item with the previous item's options, since items usually share them."""
    prefix, previous_prefix = f"items.{form.item_count}.", f"items.{form.item_count - 1}."
    used_ids = {form.get_text(f"items.{index}.id") for index in range(form.item_count)}
    candidate_ids = (f"q{number}" for number in count(form.item_count + 1))
    data = form.data | {
        "item": [""] * (form.item_count + 1),
        f"{prefix}id": [next(item_id for item_id in candidate_ids if item_id not in used_ids)],
        f"{prefix}scored": ["on"],
        f"{prefix}option_list": form.data.get(f"{previous_prefix}option_list", []),
    }
    for name in ("scores", *(f"options.{tag}" for tag in form.languages)):
        data[prefix + name] = [form.get_text(previous_prefix + name)]
    return InstrumentForm(data)


def _add_language(form: InstrumentForm) -> InstrumentForm:
    """Add `new_language`. Text whose language is unspecified is assigned `first_language`."""
    data, languages = form.data, form.languages
    if languages == [UNSPECIFIED_LANGUAGE]:
        languages = [form.validate_field("first_language", Language)]
        data = {
            re.sub(rf"\.{UNSPECIFIED_LANGUAGE}$", f".{languages[0]}", name): texts
            for name, texts in data.items()
        }
    languages = list(dict.fromkeys([*languages, form.validate_field("new_language", Language)]))
    return InstrumentForm(data | {"languages": languages, "new_language": []})
