"""An imported formula as a function of answers, and the answers on which it is evaluated.

Each format parses its own syntax. The code that derives scores only calls the resulting functions.
"""

import math
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from askless_engines.data.instrument import Item, Text

MAX_FORMULA_LENGTH = 50_000
MAX_FORMULA_DEPTH = 50
MAX_FORMULA_COUNT = 200
_STRING_LITERAL = re.compile(r"'[^']*'|\"[^\"]*\"")
_SEED = 0

Answers = Mapping[str, int]  # option values by item id; a blank item has no entry
Result = float | str | None  # None is blank


class FormulaError(Exception):
    """A formula cannot be imported. The message is a clause with the cause: "it uses ..."."""


@dataclass(frozen=True, eq=False)  # hashed by identity, since `title` may be a dict
class Formula:
    name: str
    evaluate: Callable[[Answers], Result]
    """Raises `FormulaError` if the formula is invalid or unsupported."""
    sample_count: int
    """The number of random answer sets that verify it."""
    title: Text | None = None
    is_numeric: bool = True
    """Whether it may be a score. Otherwise it may be the bands of one."""


@dataclass(frozen=True)
class DisplayRule:
    """The form's logic for showing an item."""

    item_ids: frozenset[str]
    """The items on whose answers it depends."""
    evaluate: Callable[[Answers], bool]


def check_formula_size(text: str) -> None:
    """Raise `FormulaError` if `text` exceeds the limit on length or on nested parentheses."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise FormulaError(f"it has {len(text):,} characters; the limit is {MAX_FORMULA_LENGTH:,}")
    steps = (1 if each == "(" else -1 for each in _STRING_LITERAL.sub("", text) if each in "()")
    if (depth := max(accumulate(steps), default=0)) > MAX_FORMULA_DEPTH:
        raise FormulaError(f"it is nested {depth:,} deep; the limit is {MAX_FORMULA_DEPTH}")


def drop_disabled_answers(items: Sequence[Item], answers: Answers) -> dict[str, int]:
    """Return the answers to those of `items` whose `enable_when` holds."""
    enabled: dict[str, int] = {}
    for item in items:
        condition = item.enable_when
        if condition is None or enabled.get(condition.item) in condition.values:
            enabled[item.id] = answers[item.id]
    return enabled


def count_combinations(items: Sequence[Item]) -> int:
    return math.prod(len(item.options) for item in items)


def generate_combinations(items: Sequence[Item]) -> Iterator[dict[str, int]]:
    """Yield every combination of answers to `items`."""
    item_ids = [item.id for item in items]
    for values in product(*(item.values for item in items)):
        yield dict(zip(item_ids, values, strict=True))


def generate_samples(
    items: Sequence[Item], baselines: Sequence[Answers], sample_count: int
) -> Iterator[Answers]:
    """Yield every combination of answers if they are few, and otherwise seeded random ones.

    Each is one of `baselines` with a random fraction of its answers replaced. Uniform answers
    would nearly always total about the mean, and so miss a cap or a special case at either end.
    """
    if count_combinations(items) <= sample_count:
        yield from generate_combinations(items)
        return
    yield from baselines
    generator = random.Random(_SEED)
    values_by_id = {item.id: item.values for item in items}
    for _ in range(sample_count):
        baseline, fraction = generator.choice(baselines), generator.random()
        yield {
            item_id: generator.choice(values)
            if generator.random() < fraction
            else baseline[item_id]
            for item_id, values in values_by_id.items()
        }
