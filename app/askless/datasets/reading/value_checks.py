"""Checks of the values in item columns, and suggestions that keep every real answer."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from askless.datasets.reading import coding_schemes
from askless.datasets.reading.answers import AnswerColumn
from askless.datasets.reading.coding_schemes import OUTLIER_RATIO, Guesses, count_numbers
from askless.datasets.reading.mapping import EVERY_ITEM, MAX_KEPT_TEXT, Mapping, MappingError
from askless.tabular.codes import is_missing_code, is_no_answer, strip_number
from askless.tabular.errors import FileProblem
from askless.tabular.formatting import format_count, quote_list, quote_text
from askless.tabular.text import cell_to_text, has_letters, normalize_key, parse_number
from askless_engines.core.arrays import Ints

_SYNONYMS = {"true": "yes", "y": "yes", "false": "no", "n": "no", "na": "notapplicable"}
_MAX_SUGGESTED_SKIPS = 10

Columns = Sequence[AnswerColumn]
ColumnGuesses = dict[AnswerColumn, Guesses]


def check_values(columns: Columns, row_numbers: Ints, mapping: Mapping) -> None:
    """Raise `MappingError` if a cell is neither an option nor a blank."""
    problems = [problem for column in columns for problem in _describe_unknown(column, row_numbers)]
    if not problems:
        return
    if any(column.has_other_data for column in columns):
        raise MappingError(problems, mapping)
    if problem := _find_second_header(columns, problems) or _find_mixed_coding(columns):
        raise MappingError([problem, *problems], mapping)
    guesses = _guess_codes(columns)
    if extra := sorted(set(_find_extra_options(guesses))):
        message = f"The file may have an extra option: {quote_list(extra)}."
        raise MappingError([*problems, FileProblem("extra_option", message)], mapping)
    raise MappingError(problems, _suggest_mapping(guesses, row_numbers, mapping))


def check_offset(columns: Columns, mapping: Mapping) -> None:
    """Raise `MappingError` if valid numbers could also count from another first code."""
    if not (starts := coding_schemes.find_offsets(columns)):
        return
    (first, start), counts = next(iter(starts.items())), count_numbers(starts)
    names, values = [column.header.name for column in starts], first.item.values
    unused = f"lowest option, {min(values)}," if start else f"highest option, {max(values)},"
    message = (
        f"Among {format_count(counts.total(), 'answer')} in {quote_list(names)}, the {unused} "
        f"{'hardly' if counts[0] and start else 'never'} occurs. The file may count options from "
        f"{start}, while item {first.item.id} starts at {min(values)}."
    )
    problem = FileProblem("possible_offset", message, names[0], first.item.id, count=counts.total())
    shifted: ColumnGuesses = {column: {} for column in columns}
    for column in starts:
        scheme = coding_schemes.build_scheme(column, starts[column])
        shifted[column] = dict.fromkeys(map(cell_to_text, column.bare_numbers)) | scheme
    raise MappingError([problem], _add_rules(mapping, shifted), _confirm_numbers(columns, mapping))


def check_score_coding(columns: Columns, mapping: Mapping) -> None:
    """Raise `MappingError` if the numbers could be the options' scores in place of their values."""
    if not (suspects := coding_schemes.find_score_columns(columns)):
        return
    names, item_id = [column.header.name for column in suspects], suspects[0].item.id
    message = f"The numbers in {quote_list(names)} may be the options' scores, not their values."
    guesses: ColumnGuesses = {column: {} for column in columns}
    if all(len(set(column.item.scores)) == len(column.item.options) for column in suspects):
        for column in suspects:
            scores = map(cell_to_text, column.item.scores)
            guesses[column] = dict(zip(scores, column.item.values, strict=True))
    else:
        message += " Options that share a score cannot be told apart, so export the answers."
    problem = FileProblem("possible_offset", message, names[0], item_id)
    raise MappingError([problem], _add_rules(mapping, guesses), _confirm_numbers(columns, mapping))


def _confirm_numbers(columns: Columns, mapping: Mapping) -> Mapping:
    """Return `mapping` with rules that state how each number is read now."""
    confirmed: ColumnGuesses = {column: {} for column in columns}
    for column in filter(lambda column: column.bare_numbers, columns):
        current = {cell_to_text(n): column.item.values[i] for n, i in column.by_number.items()}
        confirmed[column] |= {text: to for text, to in current.items() if text not in column.rules}
    return _add_rules(mapping, confirmed)


def _describe_unknown(column: AnswerColumn, row_numbers: Ints) -> Iterator[FileProblem]:
    name, item_id, cells = column.header.name, column.item.id, column.cells
    for text, code in list(column.unknown_texts.items())[: 3 if column.has_other_data else None]:
        count, row = int(cells.counts[code]), int(row_numbers[cells.first_indices[code]])
        cause = "which is not an option of"
        if label := column.header.value_labels.get(text):
            cause = f"with the label {quote_text(label)}, which identifies no option of"
        elif parse_number(text) in column.options.by_value:
            cause = "which the mapping or the value labels leave in doubt for"
        subject = f"Column {quote_text(name)} has {quote_text(text)} {format_count(count, 'time')}"
        message = f"{subject}, first in row {row}, {cause} {item_id}."
        yield FileProblem("unknown_value", message, name, item_id, text[:MAX_KEPT_TEXT], count, row)


def _find_second_header(columns: Columns, problems: Sequence[FileProblem]) -> FileProblem | None:
    """Find a header in another column order. Skipping it would swap the items below it."""
    names = {normalize_key(column.header.name): column.header.name for column in columns}
    for problem in problems:
        key, row = normalize_key(problem.value or ""), problem.first_row
        if has_letters(key) and names.get(key, problem.column) != problem.column:
            message = f"Row {row} starts a table with another column order. Upload it separately."
            return FileProblem("second_header", message, first_row=row)
    return None


def _find_mixed_coding(columns: Columns) -> FileProblem | None:
    """Find rows that exceed the highest option by one and have no 0, among rows with zeros."""
    group = [column for column in columns if column.bare_numbers and min(column.item.values) == 0]
    if not any(max(column.item.values) + 1 in column.bare_numbers for column in group):
        return None
    numbers = np.array([column.cells.map_texts(parse_number, np.float32) for column in group])
    maxima = np.array([[max(column.item.values)] for column in group])
    has_zero, is_answered = (numbers == 0).any(axis=0), (numbers <= maxima).any(axis=0)
    exceeds = is_answered & (numbers == maxima + 1).any(axis=0)
    if exceeds.sum() < 3 or (has_zero & exceeds).any() or has_zero.sum() * 4 < is_answered.sum():
        return None
    message = (
        f"{exceeds.sum():,} rows exceed the highest option by one and, unlike others, have no 0. "
        "The file has an extra option, or a part coded from 1 that needs its own upload."
    )
    return FileProblem("mixed_coding", message, count=int(exceeds.sum()))


def _guess_codes(columns: Columns) -> ColumnGuesses:
    """Return each column's coding scheme, with a guess for each other unknown text that has one."""
    starts = coding_schemes.find_offsets(columns)
    guesses: ColumnGuesses = {column: {} for column in columns}
    for group in coding_schemes.group_columns(columns):
        schemes = {c: coding_schemes.build_scheme(c, starts[c]) for c in group if c in starts}
        if not any(normalize_key(t) in s for c, s in schemes.items() for t in c.unknown_texts):
            unknown = (column for column in group if column.unknown_texts)
            schemes = {c: coding_schemes.guess_ordinal_scheme(c, group) for c in unknown}
        used = {index for column in group for index in column.option_indices.tolist()}
        for column in group:
            known = guesses[column] = schemes.get(column, {})
            for text in column.unknown_texts:
                if is_no_answer(column.header.value_labels.get(text, "")):
                    known[text] = None
                elif normalize_key(text) in known:
                    known[text] = known[normalize_key(text)]
                elif text not in known:
                    known |= _guess_option(column, text, used)
    return guesses


def _guess_option(column: AnswerColumn, text: str, used: set[int]) -> Guesses:
    values, key = column.item.values, normalize_key(text)
    if (number := parse_number(text)) is not None:
        # Rules that move some values by one amount probably apply to all.
        shifted = number + sum(column.shifts)
        return {text: int(shifted)} if len(column.shifts) == 1 and shifted in values else {}
    if (index := column.options.find_similar_label(_SYNONYMS.get(key, text))) is not None:
        return {text: values[index]}
    # Beside known labels, a word for an end of the scale is that option if it is unused.
    index = coding_schemes.find_anchor(column, text)
    if index is not None and index not in used and max(used) >= 0:
        return {text: values[index]}
    if key in ("false", "true") and len(values) == 2:
        return {text: max(values) if key == "true" else min(values)}
    return {text: None} if is_no_answer(strip_number(text)) else {}


def _find_extra_options(guesses: ColumnGuesses) -> Iterator[str]:
    """Yield the unexplained numbers that could be options and are too common to be outliers."""
    counts = count_numbers(guesses)
    for column, known in guesses.items():
        coded = [parse_number(key) for key, to in (known | column.rules).items() if to is not None]
        scale = {number for number in coded if number is not None}
        scale.update(column.item.values if len(scale) < len(column.item.values) else ())
        own, low, high = column.bare_numbers, min(scale), max(scale)
        adjacent = {low - 1: low, high + 1: high}
        suspects = {n for n, end in adjacent.items() if own[n] * OUTLIER_RATIO > own[end]}
        if scale - counts.keys():  # a higher digit may be the code of the unused option
            digits = range(int(high) + 1, 9)  # 9 usually means missing
            suspects |= {n for n in digits if counts[n] * OUTLIER_RATIO > counts.total()}
        # -1 is a conventional missing code, so it may be more common than another outlier.
        if counts[-1] <= counts.total() / 20:
            suspects.discard(-1)
        yield from (t for t in column.unknown_texts.keys() - known if parse_number(t) in suspects)


def _suggest_mapping(guesses: ColumnGuesses, row_numbers: Ints, mapping: Mapping) -> Mapping:
    """Add the guesses, and blank or skip what remains only if it cannot be an answer."""
    remaining: dict[AnswerColumn, dict[str, int]] = {}
    words: Counter[str] = Counter()  # the texts that may be options; a label counts as recurring
    for column, known in guesses.items():
        for text in column.unknown_texts.keys() - known.keys():
            if text in column.answer_labels or parse_number(text) in column.item.values:
                words[text] += 2
            elif is_missing_code(text):
                known[text] = None
            elif has_letters(text):
                words[normalize_key(text)] += int(column.cells.counts[column.unknown_texts[text]])
        remaining[column] = {t: code for t, code in column.unknown_texts.items() if t not in known}
    if max(words.values(), default=0) <= 1:
        is_unknown = [np.isin(c.cells.codes, [*c.unknown_texts.values()]) for c in guesses]
        is_outlier = [np.isin(c.cells.codes, [*texts.values()]) for c, texts in remaining.items()]
        outlier_counts = np.sum(is_outlier, axis=0)
        rows = row_numbers[(outlier_counts > 0) & (np.mean(is_unknown, axis=0) > 0.5)].tolist()
        if 0 < len(rows) <= min(_MAX_SUGGESTED_SKIPS, 1 + len(row_numbers) // 5):
            return mapping.replace_fields(skip_rows=tuple(sorted([*mapping.skip_rows, *rows])))
        for (column, texts), mask in zip(remaining.items(), is_outlier, strict=True):
            if outlier_counts.max() == 1 and mask.sum() <= max(1, len(mask) // OUTLIER_RATIO):
                guesses[column] |= {text: None for text in texts if not has_letters(text)}
    return _add_rules(mapping, guesses)


def _add_rules(mapping: Mapping, guesses: ColumnGuesses) -> Mapping:
    """Add each guess as a shared rule if that is safe for every column, else per column."""
    texts = sorted({t for each in guesses.values() for t in each if len(t) <= MAX_KEPT_TEXT})
    names = {normalize_key(t): t if parse_number(t) is None else normalize_key(t) for t in texts}
    keyed = {c: {normalize_key(t): g[t] for t in texts if t in g} for c, g in guesses.items()}

    def is_safe(column: AnswerColumn, key: str, value: int | None) -> bool:
        if key in keyed[column] or key in column.rules:
            return key not in column.rules and keyed[column][key] == value
        is_used = column.options.find_option(key) is not None or key in column.labelled_codes
        return not is_used and value in (None, *column.item.values)

    pairs = dict.fromkeys(pair for each in keyed.values() for pair in each.items())
    shared = {key: value for key, value in pairs if all(is_safe(c, key, value) for c in guesses)}
    if not all(each.keys() <= shared.keys() for each in keyed.values()):
        shared = {key: value for key, value in shared.items() if value is None}
    values = mapping.values | {names[key]: to for key, to in shared.items() if to is not None}
    for column, each in keyed.items():
        if own := {names[key]: to for key, to in each.items() if key not in shared}:
            values[column.header.name] = mapping.values_by_scope.get(column.header.name, {}) | own
    blanks = [names[key] for key, to in shared.items() if to is None]
    return mapping.replace_fields(values=values).add_missing(EVERY_ITEM, blanks)
