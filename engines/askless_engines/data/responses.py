"""Recorded responses to an instrument, from which calibrations and studies are computed."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from askless_engines.core.arrays import UNASKED, Answers, Ints, Mask
from askless_engines.core.errors import InputError
from askless_engines.data.duplicates import find_duplicate_sources
from askless_engines.data.instrument import Instrument
from askless_engines.data.scoring import Scoring

# Either float64 with NaN for a missing value, or str objects with None for a missing value.
Column = NDArray[Any]

DEFAULT_POSITIVE = 1
# Starts the respondent id that `inspect_responses` gives to duplicated rows.
DUPLICATE_PREFIX = "duplicate:"


@dataclass(frozen=True, eq=False)
class Responses:
    """A dataset with one row per submitted questionnaire. A missing answer is `UNASKED`."""

    instrument: Instrument
    """`EMPTY_INSTRUMENT` for a plain table."""
    answers: Answers
    columns: Mapping[str, Column] = field(default_factory=dict)
    respondents: Column | None = None
    """A text identifier, which is equal in all rows of one respondent."""
    adaptive: Mask | None = None
    """Whether each row's length depended on its answers."""
    sources: Column | None = None
    """The id of the session that each row came from, so that the row can be erased with it."""
    is_inspected: bool = False
    """Whether `inspect_responses` has recorded duplicates in `respondents`, and any skip logic."""
    skip_logic_message: str | None = None

    def __post_init__(self) -> None:
        """Convert `answers` to int8, because rows are compared and hashed as one byte per item."""
        if self.answers.dtype == np.int8:
            return
        with np.errstate(invalid="ignore"):  # NaN is reported below.
            answers = self.answers.astype(np.int8)
        if len(invalid_values := self.answers[answers != self.answers]):
            raise InputError(
                "invalid_answers",
                f"`answers` must hold option indices, or `UNASKED`, got {invalid_values[0]}.",
            )
        object.__setattr__(self, "answers", answers)

    def __len__(self) -> int:
        return len(self.answers)

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring.from_instrument(self.instrument)

    @cached_property
    def respondent_indices(self) -> Ints:
        """Each row's respondent, numbered from 0. Duplicated rows have one respondent."""
        if self.is_inspected and self.respondents is None:
            return np.arange(len(self))
        source_rows = np.arange(len(self)) if self.is_inspected else self.find_source_rows()
        if self.respondents is None:
            return np.unique(source_rows, return_inverse=True)[1]
        indices: dict[str | int, int] = {}
        rows = zip(source_rows.tolist(), self.respondents, strict=True)
        keys = (row if respondent is None else respondent for row, respondent in rows)
        return np.fromiter((indices.setdefault(key, len(indices)) for key in keys), np.int64)

    @cached_property
    def full_form(self) -> Mask:
        """Whether each row is complete and not adaptive.

        Only these rows can measure errors. Complete adaptive rows are a biased sample, because
        sessions near a cutoff are the ones that run to the end.
        """
        is_complete = self.scoring.get_complete_mask(self.answers)
        return is_complete if self.adaptive is None else is_complete & ~self.adaptive

    def take(self, rows: Ints | Mask | slice) -> Self:
        """Return the dataset of the selected `rows`."""

        def take_rows(column: Column | None) -> Column | None:
            return None if column is None else column[rows]

        return replace(
            self,
            answers=self.answers[rows],
            columns={name: column[rows] for name, column in self.columns.items()},
            respondents=take_rows(self.respondents),
            adaptive=take_rows(self.adaptive),
            sources=take_rows(self.sources),
        )

    def to_instrument(self, instrument: Instrument) -> Self:
        """Convert to another version of the instrument, matching item ids and option values.

        Answers to a new item, and answers whose option was removed, become missing. So do all
        answers to a scored item with a new option: they would imply that nobody chooses it, and
        understate the sum score.
        """
        old_indices = {item.id: index for index, item in enumerate(self.instrument.items)}
        if old_indices.keys().isdisjoint(instrument.item_ids):
            raise InputError(
                "instrument_mismatch",
                f"The rows share no item id with instrument {instrument.id}. "
                "Use responses to that instrument, or to a version of it.",
            )
        answers = np.full((len(self), len(instrument.items)), UNASKED, dtype=np.int8)
        for new_column, item in zip(answers.T, instrument.items, strict=True):
            if item.id not in old_indices:
                continue
            old_column = self.answers[:, old_indices[item.id]]
            old_values = self.instrument.items[old_indices[item.id]].values
            if item.scored and not set(item.values) <= set(old_values):
                continue
            for old_option, value in enumerate(old_values):
                if value in item.values:
                    new_column[old_column == old_option] = item.values.index(value)
        return replace(self, instrument=instrument, answers=answers)

    def get_column(self, name: str) -> Column:
        """Return the kept column `name`, or raise `unknown_column`."""
        if name not in self.columns:
            kept_names = ", ".join(self.columns) or "none"
            raise InputError(
                "unknown_column",
                f"The dataset has no column {name!r} (kept columns: {kept_names}). "
                "Read the file again with that column in the mapping's `keep`.",
            )
        return self.columns[name]

    def extract_outcome(self, name: str, positive: float | str | None = None) -> tuple[Self, Mask]:
        """Return the rows that have a value in column `name`, and whether it equals `positive`."""
        labelled = self.take(~get_missing_mask(self.get_column(name)))
        if not len(labelled):
            raise InputError(
                "outcome_has_one_class",
                f"Column {name!r} is blank in every row. Choose a column that holds the outcome.",
            )
        column = labelled.get_column(name)
        positive = resolve_positive_value(name, set(column.tolist()), positive)
        is_case = _match_value(column, positive)
        if is_case.all() or not is_case.any():
            raise InputError(
                "outcome_has_one_class",
                f"{'Every' if is_case.any() else 'No'} row has {positive!r} in column {name!r}. "
                "Set `positive` to the value that marks a case.",
            )
        return labelled, is_case

    def count_duplicate_rows(self) -> int | None:
        """Return the number of rows that duplicate an earlier one, or None before inspection."""
        if not self.is_inspected:
            return None
        respondents = () if self.respondents is None else self.respondents
        ids = [each for each in respondents if each and each.startswith(DUPLICATE_PREFIX)]
        return len(ids) - len(set(ids))

    def find_source_rows(self) -> Ints:
        """Return the index of the row that each row duplicates, or else its own index.

        Only non-adaptive rows with neither a respondent nor a session id are compared.
        """
        rows, is_anonymous = np.arange(len(self)), np.ones(len(self), bool)
        for identifiers in (self.respondents, self.sources):
            if identifiers is not None:
                is_anonymous &= get_missing_mask(identifiers)
        if self.adaptive is not None:
            is_anonymous &= ~self.adaptive
        rows[is_anonymous] = rows[is_anonymous][find_duplicate_sources(self.answers[is_anonymous])]
        return rows


def resolve_positive_value(
    name: str, values: Set[float | str], positive: float | str | None
) -> float | str:
    """Return the value that marks a case in column `name`, whose distinct values are `values`.

    `positive` defaults to 1 only if that is unambiguous: a wrong default would invert the labels.
    """
    if positive is not None:
        return positive
    if values == {1, 2}:
        cause = "is coded 1 and 2, and either could mean yes"
    elif len(values) > 2:
        cause = f"has {len(values)} different values"
    else:
        return DEFAULT_POSITIVE
    raise InputError(
        "ambiguous_outcome",
        f"Column {name!r} {cause}. Set `positive` to the value that marks a case. If one means "
        "no answer, read the file again with it in the mapping's `missing`.",
    )


def pool(parts: Sequence[Responses]) -> Responses:
    """Concatenate datasets, converting each to the first one's instrument.

    A column that a part lacks is missing in its rows. Equal respondent identifiers in different
    parts are the same respondent.
    """
    instrument, row_counts = parts[0].instrument, [len(part) for part in parts]

    def concatenate_optional(columns: list[Column | None]) -> Column | None:
        if all(column is None for column in columns):
            return None
        return _concatenate_columns(columns, row_counts)

    column_names = dict.fromkeys(name for part in parts for name in part.columns)
    return Responses(
        instrument,
        np.concatenate([part.to_instrument(instrument).answers for part in parts]),
        {
            name: _concatenate_columns([part.columns.get(name) for part in parts], row_counts)
            for name in column_names
        },
        respondents=concatenate_optional([part.respondents for part in parts]),
        adaptive=np.concatenate(
            [
                np.zeros(len(part), bool) if part.adaptive is None else part.adaptive
                for part in parts
            ]
        ),
        sources=concatenate_optional([part.sources for part in parts]),
    )


def get_missing_mask(column: Column) -> Mask:
    """Return whether each value of `column` is missing."""
    if column.dtype == object:
        return np.fromiter((cell is None for cell in column), bool, len(column))
    return np.asarray(np.isnan(column))


def _concatenate_columns(columns: list[Column | None], row_counts: list[int]) -> Column:
    """Concatenate, with missing values for each None. The result is text if any column is."""
    filled = [
        np.full(row_count, np.nan) if column is None else column
        for column, row_count in zip(columns, row_counts, strict=True)
    ]
    if any(column.dtype == object for column in filled):
        filled = [column if column.dtype == object else _to_text(column) for column in filled]
    return np.concatenate(filled)


def format_column_value(value: object) -> str:
    """Return a kept column's value as text. Distinct numbers of up to 15 digits stay distinct."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _to_text(numbers: Column) -> Column:
    return np.array(
        [None if np.isnan(cell) else format_column_value(cell) for cell in numbers], dtype=object
    )


def _match_value(column: Column, value: float | str) -> Mask:
    """Return whether each cell equals `value`, ignoring case and type: "1" matches 1."""
    text = format_column_value(value).strip().casefold()
    if column.dtype == object:
        return np.fromiter((cell.casefold() == text for cell in column), bool, len(column))
    try:
        return np.asarray(column == float({"true": 1, "false": 0}.get(text, value)))
    except ValueError:
        return np.zeros(len(column), dtype=bool)
