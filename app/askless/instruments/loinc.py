"""Look up LOINC codes in the built-in instruments."""

from functools import cache

from askless.instruments.builtin import BUILTIN_INSTRUMENTS, builtin_instrument
from askless_engines.data.instrument import Instrument, Item, Score


@cache
def _load_builtin_instruments() -> list[Instrument]:
    return [builtin_instrument(name) for name in BUILTIN_INSTRUMENTS]


def find_builtin_item(code: str | None) -> Item | None:
    return next(
        (item for each in _load_builtin_instruments() for item in each.items if item.loinc == code),
        None,
    )


def is_builtin_total_code(code: str) -> bool:
    return any(each.total_loinc == code for each in _load_builtin_instruments())


def find_builtin_with_same_scoring(instrument: Instrument) -> Instrument | None:
    return next(
        (
            each
            for each in _load_builtin_instruments()
            if _get_scoring(each) == _get_scoring(instrument)
        ),
        None,
    )


def get_score_code(instrument: Instrument, score: Score) -> str | None:
    """Return a resolved score's LOINC code, or None if an edit changed the scoring it denotes."""
    code = score.loinc
    if code is None or not is_builtin_total_code(code):
        return code
    items = tuple(item for item in instrument.items if item.id in (score.items or ()))
    original = find_builtin_with_same_scoring(instrument.model_copy(update={"items": items}))
    is_plain_sum = (score.method, score.multiplier, score.offset) == ("sum", 1, 0)
    is_unchanged = is_plain_sum and not any(item.enable_when for item in items)
    return code if is_unchanged and original and original.total_loinc == code else None


def get_panel_code(instrument: Instrument) -> str | None:
    """Return the panel's LOINC code, or None if an edit changed the items that it denotes."""
    for original in _load_builtin_instruments():
        if original.loinc == instrument.loinc:
            return original.loinc if _get_scoring(original) == _get_scoring(instrument) else None
    return instrument.loinc


def _get_scoring(instrument: Instrument) -> list[tuple[str, tuple[float, ...]]]:
    return sorted((item.loinc or "", item.scores) for item in instrument.items if item.scored)
