"""Interpret one item's cells by their column names, in the layouts of common IRT programs."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from askless.calibrations.published.table import Conventions, ParameterRow, build_file_error
from askless.tabular.codes import is_blank
from askless.tabular.formatting import truncate_text
from askless.tabular.text import normalize_key, parse_number

_SLOPE_STEMS = ("a", "alpha", "alphaj", "slope", "discrimination")
_THRESHOLD_STEMS = ("b", "bj", "cb", "beta", "betaj", "delta", "deltaj", "threshold", "difficulty")
# A `d` is an intercept in mirt, and a step in other programs. `par` columns hold either.
_LOCATION_STEMS = (*_THRESHOLD_STEMS, "intercept", "c", "cj", "d", "par", "step", "tau", "location")
_NUMBER_STEMS = (*_SLOPE_STEMS, *_LOCATION_STEMS, "ak", "g", "u", "guessing", "ncat", "scaling")
_MODEL_STEMS = ("itemmodel", "model", "itemtype", "class")
_MODELS = {
    **dict.fromkeys(("gr", "grm", "graded", "gradedresponse"), "graded"),
    **dict.fromkeys(("gpc", "gpcm", "pc", "pcm", "partialcredit"), "partial_credit"),
    # These are valid in either model, provided that there is no guessing.
    **dict.fromkeys(("1pl", "2pl", "3pl", "dich"), None),
}
# catR names its columns after the model.
_MODELS_BY_STEM = {"betaj": "graded", "deltaj": "partial_credit"}
_SCALINGS = {1: "logistic", 1.7: "normal", 1.702: "normal"}
_COLUMN_NAME = re.compile(r"([a-z]+)(\d{0,3})")
# R prefixes the name of a list, a repeated name has its column number appended, and a journal
# writes "Slope (a)" or "b(1)".
_IGNORED_IN_NAME = re.compile(r"^items\.| \(column \d+\)$|(?<=\w) ?\(a\)$|[\s_.()\[\]]")
_UNNUMBERED = -1

# Numbers by the stem and then the number of their column: `cb2` is `["cb"][2]`.
_Numbers = dict[str, dict[int, float]]


class ColumnName(NamedTuple):
    stem: str
    number: int


def parse_column_name(name: str) -> ColumnName | None:
    """Split a name such as `cb2`, or return None if it is not a column that matters."""
    if name == "D":  # In lower case it is an intercept.
        return ColumnName("scaling", _UNNUMBERED)
    match = _COLUMN_NAME.fullmatch(_IGNORED_IN_NAME.sub("", name.lower()))
    if not match or match[1] not in (*_NUMBER_STEMS, *_MODEL_STEMS):
        return None
    return ColumnName(match[1], int(match[2] or _UNNUMBERED))


def parse_row(item_id: str, cells: Mapping[ColumnName, str]) -> tuple[ParameterRow, Conventions]:
    """Return an item's parameters and the conventions that its cells state, or raise."""
    try:
        return _parse_cells({key: text for key, text in cells.items() if not is_blank(text)})
    except ValueError as error:
        raise build_file_error(f"Item {item_id} {error}.") from None


def _parse_cells(cells: Mapping[ColumnName, str]) -> tuple[ParameterRow, Conventions]:
    numbers = _parse_numbers(cells)
    has_mirt_slope = 1 in numbers["a"]
    slope = _pop_slope(numbers)
    _remove_asymptotes(numbers)
    stem, locations = _select_locations(numbers)
    is_mirt_intercept = has_mirt_slope and stem == "d"
    model = _read_model(cells) or _MODELS_BY_STEM.get(stem)
    if is_mirt_intercept and model is None:
        model = "partial_credit" if numbers["ak"] or 0 in numbers["d"] else "graded"
    if any(number != weight for number, weight in numbers["ak"].items()):
        raise ValueError("has the scoring weights of a nominal model, which is not supported")
    form = "intercept" if is_mirt_intercept or stem == "intercept" else None
    conventions = Conventions(
        model=model if len(locations) > 1 else None,
        form="threshold" if stem in _THRESHOLD_STEMS else form,
        scaling=_read_scaling(numbers) or ("logistic" if is_mirt_intercept else None),
    )
    return ParameterRow(slope=slope, locations=locations), conventions


def _parse_numbers(cells: Mapping[ColumnName, str]) -> _Numbers:
    numbers: _Numbers = defaultdict(dict)
    for (stem, number), text in cells.items():
        if stem in _NUMBER_STEMS:
            # A typeset table has an en dash for the minus sign.
            if (value := parse_number(text.replace("\N{EN DASH}", "-"))) is None:
                name = stem if number == _UNNUMBERED else f"{stem}{number}"
                raise ValueError(f"has {truncate_text(text)!r} for {name}, which is not a number")
            numbers[stem][number] = value
    return numbers


def _pop_slope(numbers: _Numbers) -> float:
    slopes = [slope for stem in _SLOPE_STEMS for slope in numbers.pop(stem, {}).values()]
    if not slopes and 1 in numbers["par"]:
        slopes = [numbers["par"].pop(1)]
        numbers["par"] = {number - 1: value for number, value in numbers["par"].items()}
    if not slopes:
        raise ValueError("has no slope. Name its column a, a1, alpha or slope")
    if any(slopes[1:]):
        raise ValueError("has several slopes, and only one trait is supported")
    return slopes[0]


def _remove_asymptotes(numbers: _Numbers) -> None:
    """Remove the lower and upper asymptotes, which must be 0 and 1."""
    neutral_values = {"g": 0, "guessing": 0, "u": 1}
    if _UNNUMBERED in numbers["b"]:
        neutral_values |= {"c": 0, "d": 1}
    for stem, neutral in neutral_values.items():
        if (value := numbers[stem].pop(_UNNUMBERED, neutral)) != neutral:
            raise ValueError(
                f"has the asymptote {stem} = {value:g}, and only {neutral} is supported"
            )


def _select_locations(numbers: _Numbers) -> tuple[str, list[float]]:
    """Return the stem of the one series of thresholds or intercepts, and its values in order."""
    stems = [stem for stem in _LOCATION_STEMS if numbers[stem]]
    if len(stems) != 1:
        raise ValueError(
            "needs one series of thresholds or intercepts, such as b1, b2 or d1, d2, and has "
            f"{' and '.join(stems) or 'none'}"
        )
    series = dict(sorted(numbers[stems[0]].items()))
    # Some programs write the lowest category's constant 0, or pad up to the longest item with 0.
    if series.get(0) == 0:
        del series[0]
    category_count = numbers["ncat"].get(_UNNUMBERED)
    if category_count is not None:
        series = {key: value for key, value in series.items() if value or key < category_count}
    if not series or list(series) not in ([_UNNUMBERED], list(range(1, len(series) + 1))):
        raise ValueError(f"must have consecutive values from {stems[0]}1, without a gap")
    if category_count not in (None, len(series) + 1):
        raise ValueError(f"has NCAT = {category_count:g}, but values for {len(series) + 1}")
    return stems[0], list(series.values())


def _read_model(cells: Mapping[ColumnName, str]) -> str | None:
    name = next((text for key, text in cells.items() if key.stem in _MODEL_STEMS), None)
    if name is not None and normalize_key(name) not in _MODELS:
        raise ValueError(f"has the model {truncate_text(name)!r}, which is not GR, GPC or 2PL")
    return _MODELS[normalize_key(name)] if name else None


def _read_scaling(numbers: _Numbers) -> str | None:
    constant = numbers["scaling"].get(_UNNUMBERED)
    if constant is not None and constant not in _SCALINGS:
        raise ValueError(f"has the scaling constant D = {constant:g}, which is not 1 or 1.7")
    return _SCALINGS[constant] if constant else None
