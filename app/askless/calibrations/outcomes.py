"""Validation of the outcome column of a calibration or a study.

It needs no database, so that the command line applies the same rule as the service.
"""

from collections.abc import Mapping
from typing import Any

from askless.datasets.reading.messages import find_missing_codes
from askless.datasets.reading.summary import Account, KeptAccount
from askless.tabular.formatting import quote_list, quote_text
from askless_engines.config.request import Target
from askless_engines.core.errors import InputError
from askless_engines.data.responses import resolve_positive_value


def validate_outcome_column(import_summary: Account, target: Target) -> None:
    """Raise `ambiguous_outcome` unless it is clear which rows are cases and which are non-cases.

    A target that names no kept column passes.
    """
    for column in import_summary.kept:
        if column.column == target.outcome:
            _reject_missing_codes(column)
            values = {entry.value for entry in column.values}
            resolve_positive_value(column.column, values, target.positive)


def reject_missing_outcome_codes(import_summary: Account, request: Mapping[str, Any]) -> None:
    """Raise `ambiguous_outcome` if an outcome of a request, given as JSON, has a missing code."""
    outcome = request.get("outcome") or request.get("target", {}).get("outcome") or ()
    outcome_columns = [outcome] if isinstance(outcome, str) else outcome
    for column in import_summary.kept:
        if column.column in outcome_columns:
            _reject_missing_codes(column)


def _reject_missing_codes(column: KeptAccount) -> None:
    """Reject a binary column with a code such as 9 or "Don't know", which would be a non-case."""
    missing_codes = find_missing_codes(column)
    if missing_codes and len(column.values) - len(missing_codes) == 2:
        raise InputError(
            "ambiguous_outcome",
            f"Column {quote_text(column.column)} has {quote_list(missing_codes)}, which "
            "may mean no answer and would count as a non-case. Read the file again with that in "
            "the mapping's `missing` for the column, or recode it in `values`.",
        )
