"""The full-form sessions that can measure a screener's errors, and their replay."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from askless.calibrations.loaded import LoadedCalibration
from askless.sessions.models import Session
from askless.sessions.queries import FETCH_BATCH_SIZE, convert_to_responses
from askless_engines.config.request import Target, get_threshold_columns
from askless_engines.core.arrays import Mask
from askless_engines.data.responses import Responses, pool
from askless_engines.evaluation.ground_truth import compute_labels
from askless_engines.evaluation.replay import SessionResults
from askless_engines.evaluation.simulation import simulate
from askless_engines.runtime.bounds import ErrorName
from askless_engines.runtime.calibration import Calibration


class FullFormSample(NamedTuple):
    responses: Responses
    """The first session of each subject that has a full score, oldest first."""
    declined_count: int
    repeat_count: int


class ErrorSequence(NamedTuple):
    rate: ErrorName
    cutoff: float
    is_error: Mask
    """An entry for each case, or for each non-case, oldest first."""


@dataclass(frozen=True, eq=False)
class Replay:
    """For one target, the results that a sample would have been given, and the full form's."""

    target: Target
    results: SessionResults
    labels: Mask
    """Shape (row_count, cutoff_count)."""

    @property
    def is_right(self) -> Mask:
        """Whether each session has the full form's result at every cutoff."""
        is_right = np.where(self.labels, self.results.positive, self.results.negative)
        return np.asarray(is_right.all(axis=1))

    @property
    def is_undetermined(self) -> Mask:
        """Whether each session lacks a result at the first cutoff, which defines a positive."""
        return np.asarray(~(self.results.positive | self.results.negative)[:, 0])

    def iter_error_sequences(self) -> Iterator[ErrorSequence]:
        """Yield the misses and the false alarms at each cutoff. An undetermined case is a miss."""
        for column, cutoff in enumerate(self.target.cutoffs):
            is_case, is_positive = self.labels[:, column], self.results.positive[:, column]
            yield ErrorSequence("miss_rate", cutoff, ~is_positive[is_case])
            yield ErrorSequence("false_alarm_rate", cutoff, is_positive[~is_case])


def convert_in_batches(calibration: LoadedCalibration, sessions: Iterable[Session]) -> Responses:
    """Return a row for each session. A session is far larger than its row, so few are held."""
    remaining, parts = iter(sessions), [convert_to_responses(calibration, [])]
    while batch := list(islice(remaining, FETCH_BATCH_SIZE)):
        parts.append(convert_to_responses(calibration, batch))
    return pool(parts)


def select_sample(full_forms: Responses) -> FullFormSample:
    """Select independent rows from completed `full_forms`, which are newest first.

    A subject's first session counts, so that a later one cannot change what was measured.
    """
    responses = full_forms.take(slice(None, None, -1))
    complete = responses.take(responses.full_form)
    first_rows = np.sort(np.unique(complete.respondent_indices, return_index=True)[1])
    return FullFormSample(
        responses=complete.take(first_rows),
        declined_count=len(responses) - len(complete),
        repeat_count=len(complete) - len(first_rows),
    )


def replay_sample(calibration: Calibration, responses: Responses) -> list[Replay]:
    """Simulate the screener on `responses`, which must not be empty, and split it by target."""
    targets = calibration.request.all_targets
    results, labels = simulate(calibration, responses).results, compute_labels(responses, targets)
    return [
        Replay(target, results.select_columns(columns), labels[:, columns])
        for target, columns in zip(targets, get_threshold_columns(targets), strict=True)
    ]


def combine_replays(replays: Sequence[Replay]) -> Replay:
    """Return the replay of the decision's own result, which is positive if any target is."""
    first, *others = replays
    if not others:
        return first
    results = first.results._replace(
        positive=np.any([each.results.positive[:, :1] for each in replays], axis=0),
        negative=np.all([each.results.negative[:, :1] for each in replays], axis=0),
    )
    labels = np.any([each.labels[:, :1] for each in replays], axis=0)
    target = first.target.model_copy(update={"cutoffs": first.target.cutoffs[:1]})
    return Replay(target, results, labels)
