"""An outcome to predict, and the rows in which it can be studied."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from askless_engines.core.errors import InputError
from askless_engines.data.responses import Column, Responses, get_missing_mask
from askless_engines.studies.options import OutcomeValue
from askless_engines.studies.requirements import count_respondents, require_respondents
from askless_engines.studies.results import OutcomeSummary
from askless_engines.supervised.base import Outcome, is_continuous

Task = Literal["auto", "classification", "regression"]

_MIN_RESPONDENTS = 10
# Fewer distinct values may be categories, or a diagnosis with a code for "don't know".
_MIN_CONTINUOUS_VALUES = 6


@dataclass(frozen=True, eq=False)
class LabeledSample:
    """The rows that have a value in an outcome column and are not adaptive sessions.

    Which items an adaptive session skipped depends on its answers. That missingness would leak the
    screener's decision to a model, and cannot be imputed.

    Attributes:
        name: The outcome column.
        outcome: Shape (rows,). Boolean for classification, and float for regression.
        missing_count: The number of rows excluded for a missing outcome.
        adaptive_count: The number of further rows excluded as adaptive sessions.
    """

    name: str
    responses: Responses
    outcome: Outcome
    missing_count: int
    adaptive_count: int

    @classmethod
    def from_responses(
        cls,
        responses: Responses,
        name: str,
        positive: OutcomeValue | None,
        task: Task = "classification",
    ) -> Self:
        """Select and label the rows, or raise `InputError` if column `name` is unusable."""
        is_known = ~get_missing_mask(responses.get_column(name))
        is_usable = is_known if responses.adaptive is None else is_known & ~responses.adaptive
        usable = responses.take(is_usable)
        respondent_count = count_respondents(usable.respondent_indices)
        require_respondents(respondent_count, _MIN_RESPONDENTS, f"with a value for {name!r}")
        return cls(
            name=name,
            responses=usable,
            outcome=_extract_outcome(usable, name, positive, task),
            missing_count=int((~is_known).sum()),
            adaptive_count=int(is_known.sum()) - len(usable),
        )

    @property
    def is_continuous(self) -> bool:
        return is_continuous(self.outcome)

    @property
    def respondent_count(self) -> int:
        return count_respondents(self.responses.respondent_indices)

    def summarize_counts(self) -> OutcomeSummary:
        """Return the numbers of rows that are used and excluded."""
        return OutcomeSummary(
            outcome=self.name,
            rows=len(self.responses),
            respondents=self.respondent_count,
            cases=None if self.is_continuous else int(self.outcome.sum()),
            blank_outcomes=self.missing_count,
            adaptive_rows=self.adaptive_count,
        )


def _extract_outcome(
    responses: Responses, name: str, positive: OutcomeValue | None, task: Task
) -> Outcome:
    """Return column `name` as floats for regression, or as a mask of cases for classification."""
    column = responses.get_column(name)
    if task == "auto" and positive is None and column.dtype != object:
        is_regression = _count_distinct_values(column) >= _MIN_CONTINUOUS_VALUES
    else:
        is_regression = task == "regression"
    if not is_regression:
        return responses.extract_outcome(name, positive)[1]
    if column.dtype == object or _count_distinct_values(column) < 2:
        raise InputError(
            "outcome_not_an_amount",
            f"Regression needs a numeric `outcome` that varies, and column {name!r} "
            f"{'holds text' if column.dtype == object else 'is constant'}.",
        )
    return column.astype(np.float64)


def _count_distinct_values(column: Column) -> int:
    return len(np.unique(column))
