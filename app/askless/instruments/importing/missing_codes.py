"""Detection of the options that stand for no answer, such as "99, Don't know"."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal

from askless.instruments.self_harm import (
    find_self_harm_options,
    is_self_harm_question,
)
from askless.instruments.wording import normalize_text
from askless.tabular.codes import is_missing_code, is_no_answer
from askless_engines.data.instrument import Item, Option, list_translations

# Patterns over `normalize_text` output, in addition to those of `is_no_answer`.
_MISSING_LABEL = re.compile(
    r"not (?:done|reported|recorded|assessed)"
    r"|no (?:lo )?(?:se|sabe|contesta|responde|aplica|corresponde)(?: no (?:contesta|responde))?"
    r"|prefier[oe] no \w+|se (?:nego|niega)(?: a \w+)?|sin respuesta|ns nc"
)
_LEADING_CODE = re.compile(r"^-?\d+\W+")
_PLAUSIBLE_SCORES = range(-6, 10)

# What says that an item's codes are scores: our own assumption, a formula, or explicit weights.
CodeSource = Literal["assumption", "formula", "weights"]


def find_missing_values(item: Item, code_source: CodeSource) -> set[int]:
    """Return the values that may stand for no answer, unless fewer than two would remain."""
    values = {
        option.value
        for option in item.options
        if has_missing_label(option) or _has_missing_code(option, item, code_source)
    }
    return values if len(item.options) - len(values) >= 2 else set()


def has_missing_label(option: Option) -> bool:
    """Return whether the option is labelled like "Refused", in any of its languages."""
    labels = (_LEADING_CODE.sub("", label) for label in list_translations(option.label))
    return any(
        is_no_answer(label) or _MISSING_LABEL.fullmatch(normalize_text(label)) for label in labels
    )


def is_outside_scale(value: int, values: Sequence[int]) -> bool:
    """Return whether `value` is a conventional missing code that does not continue the scale."""
    if not is_missing_code(str(value)):
        return False
    if value < 0:
        return -value not in values or _is_asymmetric(value, values)
    scale = sorted(each for each in values if each >= 0 and not is_missing_code(str(each)))
    if len(scale) < 2:
        return value > 10
    max_step = max(upper - lower for lower, upper in pairwise(scale))
    # 7, 8 and 9 can follow a 6, and 99 can follow 0, 33 and 66.
    above = [scale[-1], *sorted(each for each in values if scale[-1] < each <= value)]
    return any(upper - lower > max_step for lower, upper in pairwise(above))


def drop_options(item: Item, values: Collection[int]) -> Item:
    """Return `item` without the options that have `values`."""
    options = tuple(option for option in item.options if option.value not in values)
    return item.model_copy(update={"options": options})


def _has_missing_code(option: Option, item: Item, code_source: CodeSource) -> bool:
    if not is_outside_scale(option.value, item.values):
        return False
    if option.label == str(option.value):
        return True
    # Dropping an answer that signals risk would lose its alert.
    if code_source == "weights" or option in find_self_harm_options(item):
        return False
    is_trusted = code_source == "formula" or is_self_harm_question(item)
    return not (is_trusted and option.value in _PLAUSIBLE_SCORES)


def _is_asymmetric(value: int, values: Sequence[int]) -> bool:
    """Return whether negative `value` is outside a scale that is symmetric, as -2 to 2 is."""
    positives = (each for each in values if each > 0 and not is_outside_scale(each, values))
    return any(-each not in values for each in positives) or is_outside_scale(-value, values)
