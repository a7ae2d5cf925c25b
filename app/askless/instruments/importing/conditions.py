"""Convert a form's display rules to `enable_when` conditions, by evaluating them exhaustively."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from askless.instruments.importing.formulas import (
    DisplayRule,
    FormulaError,
    count_combinations,
    drop_disabled_answers,
    generate_combinations,
)
from askless_engines.data.instrument import Condition, Item

_MAX_COMBINATIONS = 1_000
_SEVERAL_ITEMS = "it depends on more than one item"


class ConditionalItems(NamedTuple):
    items: list[Item]
    inexact_ids: set[str]
    """The items that are asked in cases where the form hides them. No score may use them."""
    warnings: list[str]


def apply_display_rules(
    items: Sequence[Item], rules: Mapping[str, DisplayRule]
) -> ConditionalItems:
    """Give each item the condition that equals its rule. Without one, it is asked of everyone."""
    result = ConditionalItems([], set(), [])
    for item in items:
        try:
            condition = (
                _derive_condition(rules[item.id], result.items) if item.id in rules else None
            )
        except FormulaError as error:
            condition = None
            result.inexact_ids.add(item.id)
            result.warnings.append(
                f"Item {item.id!r} is asked of everyone. Its condition is left out: {error}."
            )
        if item.id in rules and not result.inexact_ids.isdisjoint(rules[item.id].item_ids):
            result.inexact_ids.add(item.id)
        result.items.append(item.model_copy(update={"enable_when": condition}))
    return result


def _derive_condition(rule: DisplayRule, earlier_items: Sequence[Item]) -> Condition | None:
    """Return the condition that holds exactly when `rule` does, or None if that is always."""
    if later_ids := rule.item_ids - {item.id for item in earlier_items}:
        raise FormulaError(f"it uses {min(later_ids)!r}, which is not an earlier item")
    inputs = _include_gates(rule.item_ids, earlier_items)
    if count_combinations(inputs) > _MAX_COMBINATIONS:
        raise FormulaError(_SEVERAL_ITEMS)
    cases = [drop_disabled_answers(inputs, each) for each in generate_combinations(inputs)]
    outcomes = [(answers, rule.evaluate(answers)) for answers in cases]
    if all(is_shown for _, is_shown in outcomes):
        return None
    if not any(is_shown for _, is_shown in outcomes):
        raise FormulaError("no answers satisfy it")
    for gate in reversed(inputs):
        shown_values = {answers.get(gate.id) for answers, is_shown in outcomes if is_shown}
        values = tuple(value for value in gate.values if value in shown_values)
        if all((answers.get(gate.id) in values) == is_shown for answers, is_shown in outcomes):
            return Condition(item=gate.id, values=values)
    raise FormulaError(_SEVERAL_ITEMS)


def _include_gates(item_ids: frozenset[str], items: Sequence[Item]) -> list[Item]:
    """Return the items named by `item_ids` and every gate in front of them, in order."""
    included_ids = set(item_ids)
    for item in reversed(items):
        if item.id in included_ids and item.enable_when:
            included_ids.add(item.enable_when.item)
    return [item for item in items if item.id in included_ids]
