"""Import a form's scoring: its conditions, option scores, scores and bands.

Every format uses this module. What it cannot reproduce exactly, it leaves out with a warning.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from askless.instruments.importing.bands import NOT_BANDS, derive_bands
from askless.instruments.importing.conditions import apply_display_rules
from askless.instruments.importing.derivation import (
    MAX_CPU_SECONDS,
    DerivedScore,
    Effects,
    FormulaEvaluator,
    apply_option_scores,
    derive_score,
    is_close,
    measure_effects,
)
from askless.instruments.importing.formulas import (
    MAX_FORMULA_COUNT,
    DisplayRule,
    Formula,
    FormulaError,
)
from askless.instruments.importing.missing_codes import (
    CodeSource,
    drop_options,
    find_missing_values,
    has_missing_label,
)
from askless.tabular.codes import is_missing_code
from askless.tabular.formatting import quote_list
from askless.tabular.limits import check_limit
from askless_engines.data.instrument import MAX_SCORES, Item, Score

DIRECTION_WARNING = (
    "The form does not say which end of a score is worse, so high scores screen positive. If low "
    "scores are worse, as on a well-being scale, set the score's `direction` to `low`."
)

_ValuesById = Mapping[str, set[int]]


class Scoring(NamedTuple):
    items: list[dict[str, object]]
    scores: list[Score]
    """Empty if the default score, the plain sum, says it all."""
    warnings: list[str]


@dataclass
class _Derivation:
    """The scores of a form, for one choice of the options that are left out."""

    evaluator: FormulaEvaluator
    warnings: list[str]
    scores: dict[Formula, DerivedScore] = field(default_factory=dict)

    @property
    def option_scores(self) -> dict[str, tuple[float, ...]]:
        derived = self.scores.values()
        return {key: value for each in derived for key, value in each.option_scores.items()}

    def reject_formula(self, formula: Formula, cause: object) -> None:
        self.warnings.append(f"The formula {formula.name!r} is left out: {cause}.")


def import_scoring(
    items: Sequence[Item],
    rules: Mapping[str, DisplayRule],
    formulas: Sequence[Formula],
    code_source: CodeSource,
) -> Scoring:
    """Return `items` with their conditions and scores, and a score for each numeric formula.

    Args:
        items: With the form's own codes or weights as their scores.
        rules: By item id.
    """
    check_limit(len(formulas), MAX_FORMULA_COUNT, "formulas in the form")
    deadline = time.process_time() + MAX_CPU_SECONDS
    numeric = [formula for formula in formulas if formula.is_numeric]
    dropped = {item.id: find_missing_values(item, code_source) for item in items}
    derivation = _derive_scores(items, dropped, rules, numeric, deadline)
    # A missing code stays if the formulas deal with it, and they are still reproduced with it.
    fewer = {item.id: _confirm_missing_values(item, derivation, code_source) for item in items}
    if fewer != dropped:
        retry = _derive_scores(items, fewer, rules, numeric, deadline)
        if retry.scores.keys() >= derivation.scores.keys():
            derivation, dropped = retry, fewer
    for formula in formulas:
        if not formula.is_numeric:
            _add_bands(derivation, formula)
    scored_items = apply_option_scores(derivation.evaluator.items, derivation.option_scores)
    return Scoring(
        [item.model_dump() for item in scored_items],
        _list_scores(derivation),
        [*derivation.warnings, *_describe_dropped(dropped), *_describe_scores(derivation)],
    )


def _confirm_missing_values(
    item: Item, derivation: _Derivation, code_source: CodeSource
) -> set[int]:
    """Return the values that may stand for no answer, except those that have a use."""
    values = find_missing_values(item, code_source)
    users = {f: each for f, each in derivation.scores.items() if item.id in each.option_scores}
    if derivation.scores and not users:
        return {option.value for option in item.options if has_missing_label(option)} & values
    if not users or code_source == "assumption":
        return values
    return {
        value
        for value in values
        if not all(
            _is_scored_by(formula, derivation.evaluator, derived.effects, item, value)
            for formula, derived in users.items()
        )
    }


def _is_scored_by(
    formula: Formula, evaluator: FormulaEvaluator, effects: Effects, item: Item, value: int
) -> bool:
    """Return whether `formula` scores the option, other than by adding a code such as 99."""
    lowest = effects.lowest_answers
    answers = evaluator.open_gates(item.id, lowest)
    codes = dict(zip(item.values, item.scores, strict=True))
    first, second = next(each for each in evaluator.items if each.id == item.id).values[:2]
    try:
        at_first, at_second, at_value = (
            evaluator.evaluate_number(formula, answers | {item.id: each}, lowest)
            for each in (first, second, value)
        )
    except FormulaError:
        return False
    adds_code = at_second != at_first and is_close(
        (at_value - at_first) * (codes[second] - codes[first]),
        (at_second - at_first) * (codes[value] - codes[first]),
    )
    return not (adds_code and is_missing_code(str(codes[value])))


def _derive_scores(
    items: Sequence[Item],
    dropped: _ValuesById,
    rules: Mapping[str, DisplayRule],
    formulas: Sequence[Formula],
    deadline: float,
) -> _Derivation:
    remaining = [drop_options(item, dropped[item.id]) for item in items]
    conditional = apply_display_rules(remaining, rules)
    derivation = _Derivation(FormulaEvaluator(conditional.items, deadline), conditional.warnings)
    measured: dict[Formula, Effects] = {}
    for formula in formulas:
        try:
            measured[formula] = measure_effects(derivation.evaluator, formula)
        except FormulaError as error:
            derivation.reject_formula(formula, error)
    # Where two formulas score an item differently, the one with more items is kept.
    for formula, effects in sorted(measured.items(), key=lambda pair: -len(pair[1].increments)):
        try:
            if inexact_ids := conditional.inexact_ids.intersection(effects.increments):
                raise FormulaError(f"it uses {min(inexact_ids)!r}, whose condition is left out")
            derived = derive_score(derivation.evaluator, formula, effects, derivation.option_scores)
            _check_score_fits(derived.score, derivation)
            derivation.scores[formula] = derived
        except FormulaError as error:
            derivation.reject_formula(formula, error)
    derivation.scores = {f: derivation.scores[f] for f in formulas if f in derivation.scores}
    return derivation


def _check_score_fits(score: Score, derivation: _Derivation) -> None:
    if len(derivation.scores) >= MAX_SCORES:
        raise FormulaError(f"an instrument may have {MAX_SCORES} scores")
    if any(each.score.id.lower() == score.id.lower() for each in derivation.scores.values()):
        raise FormulaError(f"another score has the id {score.id!r}")


def _add_bands(derivation: _Derivation, formula: Formula) -> None:
    """Give the first score that determines the text of `formula` its bands."""
    cause = NOT_BANDS
    for score_formula, derived in derivation.scores.items():
        try:
            score = derive_bands(derivation.evaluator, formula, derived)
        except FormulaError as error:
            cause = cause if str(error) == NOT_BANDS else str(error)
            continue
        if not derived.score.bands:
            derivation.scores[score_formula] = derived._replace(score=score)
            return
        cause = f"the score {score.id!r} already has bands"
    derivation.reject_formula(formula, cause)


def _list_scores(derivation: _Derivation) -> list[Score]:
    """Return the scores in the form's order, but with a total first: it is the default target."""
    item_count = len(derivation.option_scores)
    scores = [derived.score for derived in derivation.scores.values()]
    match scores:
        case [Score(method="sum", multiplier=1, offset=0, bands=())]:
            return []
    return sorted(scores, key=lambda score: len(score.items or ()) < item_count)


def _describe_dropped(dropped: _ValuesById) -> list[str]:
    item_ids = [item_id for item_id, values in dropped.items() if values]
    if not item_ids:
        return []
    codes = ", ".join(map(str, sorted(set[int]().union(*dropped.values()))))
    return [
        f"Options that stand for no answer (valued {codes}) are left out of "
        f"{quote_list(item_ids)}. A patient can decline any item instead."
    ]


def _describe_scores(derivation: _Derivation) -> list[str]:
    if not derivation.scores:
        return ["No item is scored. Edit the instrument to give it its scoring."]
    warnings = [
        f"The formula {formula.name!r} is blank when an item is not asked. Here such an item adds "
        "its lowest score."
        for formula in derivation.scores
        if formula.name in derivation.evaluator.filled_names
    ]
    scored_ids = derivation.option_scores.keys()
    if unscored := [item.id for item in derivation.evaluator.items if item.id not in scored_ids]:
        warnings.append(f"These items are in no score: {quote_list(unscored)}.")
    return [*warnings, DIRECTION_WARNING]
