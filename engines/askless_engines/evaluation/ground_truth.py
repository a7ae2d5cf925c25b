"""The true labels that a screener is evaluated against."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from askless_engines.config.projection import project_target
from askless_engines.config.request import Target
from askless_engines.core.arrays import Answers, Ints, Mask, view_rows_as_bytes
from askless_engines.core.errors import InputError
from askless_engines.data.responses import Responses
from askless_engines.data.sample_size import MIN_ROWS


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """A dataset labelled for its targets. `targets.build_ground_truth` builds it."""

    responses: Responses
    """Every row that a model can be fitted to: all except those whose outcome is missing."""
    training_responses: Responses
    """`responses` as an engine sees them: only the targets' items are scored, in whole points."""
    labels: Mask
    """A column for each cutoff of each target, or one for an outcome."""
    evaluation_rows: Ints
    """One row of each respondent who was given the full form. Only these can measure errors."""
    replay_responses: Responses
    """`responses`, with the answers that a simulation replays."""
    skip_logic_message: str = ""
    """Why complete rows do not count as full forms, if skip logic was detected."""

    @property
    def can_measure_errors(self) -> bool:
        return len(self.evaluation_rows) >= MIN_ROWS

    @property
    def constant_items(self) -> list[str]:
        """The ids of the scored items that have the same answer in every evaluation row."""
        answers = self.training_responses.answers[self.evaluation_rows]
        is_constant = (answers == answers[0]).all(axis=0)
        items = self.training_responses.instrument.items
        return [item.id for index, item in enumerate(items) if is_constant[index] and item.scored]

    @property
    def strata(self) -> Ints:
        """For stratified splits: the band of each evaluation row, and -1 for other rows."""
        strata = np.full(len(self.responses), -1)
        strata[self.evaluation_rows] = self.labels[self.evaluation_rows].sum(axis=1)
        return strata

    @contextmanager
    def append_skip_logic_message(self) -> Iterator[None]:
        """Add `skip_logic_message` to a `too_few_rows` error raised in the block.

        It explains why a file with many complete rows has few full forms.
        """
        try:
            yield
        except InputError as error:
            if not self.skip_logic_message or error.code != "too_few_rows":
                raise
            raise InputError(error.code, f"{error} {self.skip_logic_message}") from error


def compute_labels(responses: Responses, targets: Sequence[Target]) -> Mask:
    """Return whether each row reaches each cutoff of each target, if it is complete."""
    columns = []
    for target in targets:
        projection, view = project_target(responses.instrument, target)
        columns.append(projection.compute_points(responses.answers)[:, None] >= view.target.cutoffs)
    return np.hstack(columns)


def impute_unscored_answers(responses: Responses, seed: int) -> Answers:
    """Fill missing unscored answers in full forms from the nearest row by sum score (hot deck).

    A missing answer is replayed as a decline, after which only the score bounds can stop a
    session, and they never err. Every threshold would then pass tuning, although it misses
    patients who do answer the item.
    """
    scoring, rows = responses.scoring, np.flatnonzero(responses.full_form)
    unscored_indices = np.flatnonzero(~scoring.is_scored)
    if (responses.answers[np.ix_(rows, unscored_indices)] >= 0).all():
        return responses.answers
    answers = responses.answers.copy()
    tie_breakers = np.random.default_rng(seed).random(len(rows))
    sorted_rows = rows[np.lexsort((tie_breakers, scoring.compute_totals(answers[rows])))]
    for index in unscored_indices:
        item, column = responses.instrument.items[index], answers[sorted_rows, index]
        donors, missing = np.flatnonzero(column >= 0), np.flatnonzero(column < 0)
        if len(donors):
            column[missing] = column[donors[donors.searchsorted(missing).clip(max=len(donors) - 1)]]
        else:  # Avoid alert values: an alert can trigger the full form, which never errs either.
            column[missing] = np.isin(item.values, item.alert_values).argmin()
        answers[sorted_rows, index] = column
    return answers


def compute_digest(responses: Responses) -> str:
    """Return the SHA-256 of the sorted answer rows, so that row order does not affect it."""
    return sha256(np.sort(view_rows_as_bytes(responses.answers)).tobytes()).hexdigest()
