"""Detection of files whose codes number the options differently from the instrument."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from askless.datasets.reading.answers import AnswerColumn
from askless.tabular.codes import is_missing_code, is_no_answer, parse_numbered_label
from askless.tabular.text import cell_to_text, has_letters, normalize_key, parse_number

# A column that should have this many zeros has none by chance in 1 of 3,000 files.
_MIN_EXPECTED_ZEROS = 8
# A code is an outlier, and no evidence of the scale, if the next code is this many times as common.
OUTLIER_RATIO = 50
_PREFIXED_CODE = re.compile(r"[^\W\d]{1,8}(\d{1,3})")
# The labels at the ends of a frequency or severity scale, in common survey languages.
_LOW_END = re.compile(
    r"never|notatall|none|no|nie|niemals|(gar|überhaupt)nicht|nein|nunca|(para)?nada|ningúndía"
    r"|jamais|pasdutout|mai|nooit|aldri|aldrig"
)
_HIGH_END = re.compile(r"(almost|nearly)?(always|everyday|daily)|immer|siempre|toujours|sempre")

# From a file's text to the option value that it probably means, or to None for no answer.
Guesses = dict[str, int | None]


def group_columns(columns: Iterable[AnswerColumn]) -> list[list[AnswerColumn]]:
    """Group items with the same option values, which a file usually codes alike."""
    groups: defaultdict[tuple[int, ...], list[AnswerColumn]] = defaultdict(list)
    for column in columns:
        groups[column.item.values].append(column)
    return list(groups.values())


def count_numbers(columns: Iterable[AnswerColumn]) -> Counter[float]:
    return sum((column.bare_numbers for column in columns), Counter())


def find_offsets(columns: Sequence[AnswerColumn]) -> dict[AnswerColumn, int]:
    """Return the columns whose numbers also fit a count from 1 or 0, with that first code.

    Only an unused end of the scale is evidence: the shape of the distribution is not.
    """
    counts = Counter(column.item.id for column in columns)
    # Where an item has several columns and a 0, one with a single code is that option's column.
    split_ids = {c.item.id for c in columns if counts[c.item.id] > 1 and 0 in c.bare_numbers}
    option_columns = {c for c in columns if c.item.id in split_ids and len(c.bare_numbers) == 1}
    numbered = [c for c in columns if c.bare_numbers and c.by_number and c not in option_columns]
    groups = [g for g in group_columns(numbered) if not any(column.labelled_codes for column in g)]
    one_based = _find_one_based([group for group in groups if min(group[0].item.values) < 1])
    groups = [group for group in groups if min(group[0].item.values) != 0]
    fitting = [group for group in groups if all(_fits_range(column, 0) for column in group)]
    # A group that reaches its highest option confirms the others, unless they have a 0.
    zero_based = [c for g in fitting for c in g if fitting == groups or 0 in count_numbers(g)]
    starts = dict.fromkeys(zero_based, 0) | dict.fromkeys(one_based, 1)
    return {column: start for column, start in starts.items() if _changes_options(column, start)}


def find_score_columns(columns: Sequence[AnswerColumn]) -> list[AnswerColumn]:
    """Return the columns of items with option scores, if they hold nothing but those scores.

    As with an offset, the evidence is that the other option values never occur.
    """
    numbers = {
        column: {n for n in column.bare_numbers if not is_missing_code(cell_to_text(n))}
        for column in columns
        if column.allows_bare_numbers and not column.labelled_codes
        if column.item.scored and any(option.score is not None for option in column.item.options)
    }
    suspects = [c for c in numbers if numbers[c] and c.item.scores != c.item.values]
    has_only_scores = all(numbers[c] <= set(c.item.scores) for c in suspects)
    has_unused_values = any(set(c.item.values) - set(c.item.scores) for c in suspects)
    changes_scores = any(
        number not in c.by_number or c.item.scores[c.by_number[number]] != number
        for c in suspects
        for number in numbers[c]
    )
    return suspects if has_only_scores and has_unused_values and changes_scores else []


def build_scheme(column: AnswerColumn, start: int) -> Guesses:
    return {str(code): value for code, value in enumerate(column.item.values, start)}


def guess_ordinal_scheme(column: AnswerColumn, group: Sequence[AnswerColumn]) -> Guesses:
    """Map codes such as `A1` or "1. Nunca", or codes with value labels, to options in order.

    If the codes have labels, those must determine the direction.
    """
    sources = [column] if column.answer_labels else group
    entries = {entry for source in sources for entry in _list_ordinal_codes(source)}
    count = len(column.item.options)
    codes = [n for n in count_numbers(group) if not is_missing_code(cell_to_text(n))]
    is_regular = len(codes) == count and len({b - a for a, b in pairwise(sorted(codes))}) == 1
    if is_regular and not entries and min(column.item.values) not in codes:
        entries = {(cell_to_text(number), number, "") for number in codes}
    numbers = sorted({number for _, number, _ in entries})
    ranges = (*numbers,), (*range(1, count + 1),), (*range(count),)
    fitting = [each for each in ranges if len(each) == count and set(numbers) <= set(each)]
    anchors = [(number, find_anchor(column, label)) for _, number, label in entries]
    candidates = dict.fromkeys(order for each in fitting for order in (each, each[::-1]))
    orders = [order for order in candidates if all(i in (None, order.index(n)) for n, i in anchors)]
    labels = [label.casefold() for _, label in sorted({entry[1:] for entry in entries}) if label]
    # Value labels that cover part of the scale and name no option, such as "Yes", are another's.
    is_foreign = 0 < len(column.answer_labels) < count and any(i is None for _, i in anchors)
    # Statistics packages number text categories alphabetically, which is not the scale's order.
    is_alphabetical = len(labels) > 2 and all(map(has_letters, labels)) and labels == sorted(labels)
    if not (entries and orders) or (labels and len(orders) > 1) or is_alphabetical or is_foreign:
        return {}
    values = dict(zip(orders[0], column.item.values, strict=True))
    guesses: Guesses = {text: values[number] for text, number, _ in entries}
    if any(source.answer_labels for source in sources):
        guesses |= {cell_to_text(number): value for number, value in values.items()}
    return guesses


def _list_ordinal_codes(column: AnswerColumn) -> Iterator[tuple[str, float, str]]:
    """Yield the text, number and label of each code whose option is in doubt."""
    for code, label in column.answer_labels.items() if column.has_conflicting_labels else ():
        if (number := parse_number(code)) is not None:
            yield code, number, label
    for text in column.unknown_texts:
        if (parts := parse_numbered_label(text)) and not is_no_answer(parts[1]):
            yield text, *parts
        elif match := _PREFIXED_CODE.fullmatch(text):
            yield text, int(match[1]), ""


def find_anchor(column: AnswerColumn, label: str) -> int | None:
    """Return the option that a label numbers or resembles, or the scale's end that it names."""
    key, options, last = normalize_key(label), column.options, len(column.item.options) - 1
    low_ends = [i for each, i in options.by_key.items() if _LOW_END.fullmatch(each)]
    index = options.by_value.get(parse_number(label), options.find_similar_label(label))
    if index is not None or not low_ends:
        return index
    if _LOW_END.fullmatch(key):
        return low_ends[0]
    return last - low_ends[0] if _HIGH_END.fullmatch(key) else None


def _find_one_based(groups: Sequence[Sequence[AnswerColumn]]) -> Iterator[AnswerColumn]:
    """Yield the columns without a 0, unless the others' rate of zeros makes that chance."""
    zero_rates: dict[AnswerColumn, float] = {}
    for group in groups:
        counts = count_numbers(group)
        has_outlier_zeros = counts[0] * OUTLIER_RATIO <= counts[1] and counts[2] > 0
        if not has_outlier_zeros or min(counts) < 0:
            zero_rates |= {c: c.bare_numbers[0] / c.bare_numbers.total() for c in group}
    min_rate = min(filter(None, zero_rates.values()), default=None)
    for group in groups:
        suspects = [c for c in group if not zero_rates.get(c) and _fits_range(c, 1)]
        for column in suspects:
            answer_count = count_numbers(group if suspects == group else [column]).total()
            if min_rate is None or answer_count * min_rate >= _MIN_EXPECTED_ZEROS:
                yield column


def _fits_range(column: AnswerColumn, start: int) -> bool:
    """Return whether the numbers on or next to the scale, except 0, fit a count from `start`."""
    values = column.item.values
    nearby = {*values, *range(len(values) + 2)} & column.bare_numbers.keys()
    return nearby - {0} <= set(range(start, start + len(values)))


def _changes_options(column: AnswerColumn, start: int) -> bool:
    codes = enumerate(range(start, start + len(column.item.values)))
    return any(column.by_number.get(n) != index for index, n in codes if n in column.bare_numbers)
