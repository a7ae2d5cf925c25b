"""The import summary. It quotes values only from item columns and kept columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from askless_engines.core.arrays import DISABLED, Mask
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Column, Responses, format_column_value, get_missing_mask
from askless_engines.data.scales import group_scale_items
from askless_engines.frozen import Frozen

_MAX_LISTED_VALUES = 12
_MAX_CORRELATED_CELLS = 2_000_000

MatchedBy = Literal["mapping", "id", "alias", "text"]
RowReason = Literal["empty", "no_answers", "header", "footer", "skipped"]
Reason = Literal[RowReason, "preview", "spam", "voided", "erased", "repeated"]


class OptionCount(Frozen):
    value: int
    count: int


class CodeCount(Frozen):
    column: str
    code: str
    label: str | None
    """The file's value label for the code."""
    value: int | None
    """The option that the code became, or null for no answer."""
    count: int


class ItemAccount(Frozen):
    item: str
    column: str | None
    """The item's first column. Null where no file had one."""
    matched_by: MatchedBy | None
    codes: tuple[CodeCount, ...] = ()
    options: tuple[OptionCount, ...]
    missing: int
    rest_correlation: float | None
    """Of the item's score with the other items' scores."""


class ValueCount(Frozen):
    value: float | str
    label: str | None = None
    count: int


class KeptAccount(Frozen):
    column: str
    kind: Literal["number", "text"]
    missing: int
    values: tuple[ValueCount, ...]
    """Empty unless the column has only a few different values."""


class LeftOut(Frozen):
    reason: Reason
    description: str
    count: int
    first_row: int


class ScoreCount(Frozen):
    score: int | float
    count: int


class Account(Frozen):
    rows: int = Field(examples=[5000])
    """Rows with at least one answer."""
    complete_rows: int = Field(examples=[4988])
    mean_score: float | None = Field(examples=[3.1])
    """Of complete rows, on the instrument's first score."""
    file_rows: int | None = None
    """Rows below the file's header, with those that were left out."""
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    columns: tuple[str, ...] = ()
    """The name of every column in the file."""
    items: tuple[ItemAccount, ...] = ()
    kept: tuple[KeptAccount, ...] = ()
    respondent: str | None = None
    respondents: int | None = None
    """The number of people, by the respondent column or else by duplicate detection."""
    duplicate_rows: int | None = None
    """Rows that are copies of another. Null if the dataset was stored without this check."""
    skip_logic: str | None = None
    """The evidence of skip logic, if there is any."""
    ignored_columns: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    scores: tuple[ScoreCount, ...] = ()
    """How many complete rows have each value of the instrument's first score."""
    notes: tuple[str, ...] = ()
    """How the file was read, where that is not obvious."""
    warnings: tuple[str, ...] = ()
    """What to check before calibrating."""


def summarize_responses(responses: Responses, sources: Sequence[Account] = ()) -> Account:
    """Summarize the rows, with the value labels of the `sources` that they were taken from."""
    labels = {
        (kept.column, format_column_value(each.value)): each.label
        for source in sources
        for kept in source.kept
        for each in kept.values
        if each.label
    }
    if responses.instrument.items:
        is_complete = responses.scoring.get_complete_mask(responses.answers)
        scores = _count_scores(responses, is_complete)
    else:
        is_complete, scores = np.asarray(get_filled_mask(responses).all(axis=1)), ()
    score_sum = sum(entry.score * entry.count for entry in scores)
    respondent_count = int(responses.respondent_indices.max(initial=-1)) + 1
    is_anonymous = responses.respondents is None and respondent_count == len(responses)
    return Account(
        rows=len(responses),
        complete_rows=int(is_complete.sum()),
        mean_score=score_sum / is_complete.sum() if scores else None,
        items=tuple(_summarize_items(responses)),
        kept=tuple(_summarize_column(*each, labels) for each in responses.columns.items()),
        respondents=None if is_anonymous else respondent_count,
        duplicate_rows=responses.count_duplicate_rows(),
        skip_logic=responses.skip_logic_message,
        scores=scores,
    )


def get_filled_mask(responses: Responses) -> Mask:
    """Return which item cells, or cells of a plain table, have a value. Axis 0 is the row."""
    if responses.instrument.items:
        return responses.answers >= 0
    return np.array([~get_missing_mask(column) for column in responses.columns.values()]).T


def _count_scores(responses: Responses, is_complete: Mask) -> tuple[ScoreCount, ...]:
    projection = ScoreProjection(responses.instrument)
    points = projection.compute_points(responses.answers)[is_complete]
    values, counts = np.unique(points, return_counts=True)
    pairs = zip(map(projection.to_score, values.tolist()), counts.tolist(), strict=True)
    return tuple(ScoreCount(score=score, count=count) for score, count in sorted(pairs))


def _summarize_items(responses: Responses) -> Iterator[ItemAccount]:
    items, correlations = responses.instrument.items, _compute_rest_correlations(responses)
    # A blank behind a closed gate is not missing, and an answer there does not count.
    marked = responses.scoring.gates.mark_items(responses.answers)
    for item, marks, r in zip(items, marked.T, correlations, strict=True):
        answers = marks[marks != DISABLED] if item.enable_when else marks
        missing, *counts = np.bincount(answers.clip(min=-1) + 1, minlength=len(item.options) + 1)
        pairs = zip(item.values, counts, strict=True)
        totals = tuple(OptionCount(value=value, count=count) for value, count in pairs)
        fields = {"item": item.id, "options": totals, "missing": missing, "rest_correlation": r}
        yield ItemAccount.model_validate(fields | {"column": None, "matched_by": None})


def _compute_rest_correlations(responses: Responses) -> list[float | None]:
    """Correlate each item with the mean of the others in its scale, on evenly spaced rows."""
    items = responses.instrument.items
    step = responses.answers.size // _MAX_CORRELATED_CELLS + 1
    scores = responses.scoring.get_item_scores(responses.answers[::step])
    is_answered = ~np.isnan(scores) & np.array([item.scored for item in items], bool)
    means = np.nansum(scores, axis=0) / np.maximum(is_answered.sum(axis=0), 1)
    centered = np.where(is_answered, scores - means, 0)
    correlations: list[float | None] = [None] * len(items)
    scales = group_scale_items(responses.instrument).values()
    ungrouped = tuple(set(responses.instrument.item_ids).difference(*scales))
    # An item in several scales keeps its correlation within the smallest.
    for item_ids in sorted([ungrouped, *scales], key=len, reverse=True):
        indices = [index for index, item in enumerate(items) if item.id in item_ids]
        sums, counts = centered[:, indices].sum(axis=1), is_answered[:, indices].sum(axis=1)
        for index in indices:
            rows = is_answered[:, index] & (counts > 1)
            own = centered[rows, index]
            rest = (sums[rows] - own) / (counts[rows] - 1)
            if len(own) > 2 and min(own.std(), rest.std()) > 1e-9:
                correlations[index] = round(float(np.corrcoef(own, rest)[0, 1]), 3)
    return correlations


def _summarize_column(name: str, column: Column, labels: dict[tuple[str, str], str]) -> KeptAccount:
    counts = Counter(column[~get_missing_mask(column)].tolist())
    listed = sorted(counts.items()) if len(counts) <= _MAX_LISTED_VALUES else []
    return KeptAccount(
        column=name,
        kind="text" if column.dtype == object else "number",
        missing=len(column) - counts.total(),
        values=tuple(
            ValueCount(
                value=value, label=labels.get((name, format_column_value(value))), count=count
            )
            for value, count in listed
        ),
    )
