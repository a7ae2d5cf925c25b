"""Derive a score's bands from a formula that gives text, such as "Mild" or "Severe"."""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby

from pydantic import ValidationError

from askless.instruments.importing.derivation import (
    DerivedScore,
    FormulaEvaluator,
    OptionScores,
    build_scorer,
)
from askless.instruments.importing.formulas import Answers, Formula, FormulaError
from askless_engines.data.instrument import HUNDREDTHS, Item, Score

_MAX_TOTAL_COUNT = 1_000
NOT_BANDS = "its text is not a function of one imported score"

_AnswersByTotal = dict[int, Answers]  # one set of answers for each sum, in hundredths


def derive_bands(evaluator: FormulaEvaluator, formula: Formula, derived: DerivedScore) -> Score:
    """Return the score with the bands that equal `formula`, or raise `FormulaError`.

    The formula is evaluated at every attainable score, so each band starts exactly where it should.
    """
    lowest_answers = derived.effects.lowest_answers
    scorer = build_scorer(evaluator.items, derived.score, derived.option_scores)
    examples = _find_examples(evaluator.items, derived.option_scores).values()
    samples = chain(
        ({**lowest_answers, **answers} for answers in examples),
        evaluator.generate_samples(formula, derived.effects),
    )
    labels: dict[float, str] = {}
    for answers in samples:
        result = evaluator.evaluate_formula(formula, answers, lowest_answers)
        label = "" if result is None else str(result).strip()
        total = scorer.evaluate_scores(answers)[0].score_range[0]
        if labels.setdefault(total, label) != label:
            raise FormulaError(NOT_BANDS)
    runs = groupby(sorted(labels), labels.__getitem__)
    bands = [{"min": next(totals), "label": label} for label, totals in runs]
    if len(bands) < 2:
        raise FormulaError(NOT_BANDS)
    # Only the scores below the first band can have no label.
    fields = derived.score.model_dump() | {"bands": bands if bands[0]["label"] else bands[1:]}
    try:
        return Score.model_validate(fields)
    except ValidationError:
        raise FormulaError("it gives too many bands, or one without a label") from None


def _find_examples(items: Sequence[Item], option_scores: OptionScores) -> _AnswersByTotal:
    """Find answers for each attainable sum of increments, in which a disabled item adds 0."""
    examples: _AnswersByTotal = {0: {}}
    # By a gate's id and value: the examples of the items that this answer enables.
    enabled_examples: dict[tuple[str, int], _AnswersByTotal] = {}
    for item in reversed(items):
        scores = option_scores.get(item.id, (0,) * len(item.options))
        item_examples: _AnswersByTotal = {}
        for value, score in zip(item.values, scores, strict=True):
            own = {round((score - min(scores)) * HUNDREDTHS): {item.id: value}}
            item_examples |= _combine_examples(own, enabled_examples.get((item.id, value)))
        if condition := item.enable_when:
            for key in ((condition.item, value) for value in condition.values):
                enabled_examples[key] = _combine_examples(item_examples, enabled_examples.get(key))
        else:
            examples = _combine_examples(item_examples, examples)
    return examples


def _combine_examples(
    first: Mapping[int, Answers], second: _AnswersByTotal | None
) -> _AnswersByTotal:
    """Return answers for each sum of a total in `first` and one in `second`."""
    second = second or {0: {}}
    terms = {left + right: (left, right) for left in first for right in second}
    if len(terms) > _MAX_TOTAL_COUNT:
        raise FormulaError(f"its score has over {_MAX_TOTAL_COUNT:,} possible values")
    return {total: {**first[left], **second[right]} for total, (left, right) in terms.items()}
