"""How each kind of target is evaluated: its true labels, its statistics and their wording."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from askless_engines.config.projection import build_fitting_view, project_target
from askless_engines.config.request import (
    CalibrationRequest,
    Target,
    TargetKind,
    get_threshold_columns,
)
from askless_engines.core.arrays import Ints, Mask
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses, get_missing_mask
from askless_engines.data.skip_logic import detect_skip_logic
from askless_engines.evaluation.ground_truth import (
    GroundTruth,
    compute_labels,
    impute_unscored_answers,
)
from askless_engines.evaluation.performance import (
    compute_exposure,
    measure_classification,
    measure_error_rates,
    summarize_by_risk,
    summarize_by_score,
)
from askless_engines.evaluation.replay import ItemOrder, SessionResults
from askless_engines.runtime.performance import (
    CutoffErrorRates,
    Intervals,
    Performance,
    ScoreGroup,
    SimulationPerformance,
    TargetPerformance,
)
from askless_engines.stats.metrics import compute_auc, compute_auc_interval, compute_rate_interval
from askless_engines.stats.splits import sample_row_per_respondent


@dataclass(frozen=True)
class EvaluationStrategy(ABC):
    """The evaluation layer's behaviour for one kind of target."""

    target: Target

    @abstractmethod
    def build_ground_truth(
        self, responses: Responses, targets: Sequence[Target], seed: int
    ) -> GroundTruth:
        """Label `responses` for all `targets` of a request, and select the evaluation rows."""

    @abstractmethod
    def compute_strata(self, responses: Responses) -> Ints:
        """Return each row's true class, or -1 where it is unknown, for a stratified split."""

    @abstractmethod
    def measure_performance(self, results: SessionResults, labels: Mask) -> Performance:
        """Compute the statistics of `results` against the true `labels`."""

    @abstractmethod
    def summarize_by_score(
        self, results: SessionResults, labels: Mask, responses: Responses
    ) -> tuple[ScoreGroup, ...] | None:
        """Group `results` by the full score of `responses`, or return None if it is not used."""

    @abstractmethod
    def describe_cases(self) -> str:
        """Return a noun phrase for the respondents whose true label is positive."""

    @abstractmethod
    def describe_reference(self) -> str:
        """Return a noun phrase for the reference standard that errors are measured against."""

    @abstractmethod
    def describe_missing_data(self) -> str:
        """Return a noun phrase for the missing data that excludes a row from evaluation."""


class CutoffEvaluation(EvaluationStrategy):
    """The reference standard is the full form's sum score."""

    def build_ground_truth(
        self, responses: Responses, targets: Sequence[Target], seed: int
    ) -> GroundTruth:
        skip_logic = detect_skip_logic(responses)
        if skip_logic is not None:
            was_adaptive = False if responses.adaptive is None else responses.adaptive
            responses = replace(responses, adaptive=skip_logic.rows | was_adaptive)
        training = build_fitting_view(responses.instrument, targets).convert_responses(responses)
        return GroundTruth(
            responses=responses,
            training_responses=training,
            labels=compute_labels(responses, targets),
            evaluation_rows=_select_evaluation_rows(responses, training.full_form, seed),
            replay_responses=replace(responses, answers=impute_unscored_answers(training, seed)),
            skip_logic_message="" if skip_logic is None else skip_logic.cause,
        )

    def compute_strata(self, responses: Responses) -> Ints:
        view = project_target(responses.instrument, self.target).view
        bands = compute_labels(responses, [self.target]).sum(axis=1)
        return np.where(view.convert_responses(responses).full_form, bands, -1)

    def measure_performance(self, results: SessionResults, labels: Mask) -> Performance:
        performance = measure_classification(results, labels)
        if len(self.target.cutoffs) == 1:
            return performance
        correct_count = int(np.where(labels, results.positive, results.negative).all(axis=1).sum())
        interval = compute_rate_interval(correct_count, len(labels))
        return Performance.from_base(
            performance,
            band_accuracy=correct_count / len(labels),
            intervals=Intervals.from_base(performance.intervals, band_accuracy=interval),
            cutoffs=[
                CutoffErrorRates.from_base(
                    measure_error_rates(results, labels, column), cutoff=cutoff
                )
                for column, cutoff in enumerate(self.target.cutoffs)
            ],
        )

    def summarize_by_score(
        self, results: SessionResults, labels: Mask, responses: Responses
    ) -> tuple[ScoreGroup, ...]:
        projection = ScoreProjection(responses.instrument, self.target.score)
        return summarize_by_score(results, labels, projection, responses.answers)

    def describe_cases(self) -> str:
        suffix = f" on {self.target.score}" if self.target.score else ""
        return f"the full form's positives{suffix}"

    def describe_reference(self) -> str:
        scores = self.target.describe_score(self.target.cutoffs[0])
        return f"a full score of {scores}, not a diagnosis"

    def describe_missing_data(self) -> str:
        return "blanks"


class OutcomeEvaluation(EvaluationStrategy):
    """The reference standard is a column of the dataset."""

    @property
    def _column_name(self) -> str:
        assert self.target.outcome is not None
        return self.target.outcome

    def build_ground_truth(
        self, responses: Responses, targets: Sequence[Target], seed: int
    ) -> GroundTruth:
        responses, is_case = responses.extract_outcome(self._column_name, self.target.positive)
        is_eligible = np.asarray((responses.answers >= 0).any(axis=1))
        if responses.adaptive is not None:
            is_eligible &= ~responses.adaptive
        view = build_fitting_view(responses.instrument, targets)
        return GroundTruth(
            responses=responses,
            training_responses=view.convert_responses(responses),
            labels=is_case[:, None],
            evaluation_rows=_select_evaluation_rows(responses, is_eligible, seed),
            replay_responses=responses,
        )

    def compute_strata(self, responses: Responses) -> Ints:
        strata = np.full(len(responses), -1)
        is_labelled = ~get_missing_mask(responses.get_column(self._column_name))
        strata[is_labelled] = responses.extract_outcome(self._column_name, self.target.positive)[1]
        return strata

    def measure_performance(self, results: SessionResults, labels: Mask) -> Performance:
        performance = measure_classification(results, labels)
        has_probability = ~np.isnan(results.probabilities)
        is_case, probabilities = labels[has_probability, 0], results.probabilities[has_probability]
        interval = compute_auc_interval(is_case, probabilities)
        return Performance.from_base(
            performance,
            auc=compute_auc(is_case, probabilities),
            intervals=Intervals.from_base(performance.intervals, auc=interval),
            calibration_curve=summarize_by_risk(is_case, probabilities),
        )

    def summarize_by_score(
        self, results: SessionResults, labels: Mask, responses: Responses
    ) -> None:
        return None

    def describe_cases(self) -> str:
        return f"cases of {self._column_name}"

    def describe_reference(self) -> str:
        return self._column_name

    def describe_missing_data(self) -> str:
        return "a blank outcome or no answers"


_STRATEGIES: dict[TargetKind, type[EvaluationStrategy]] = {
    "cutoffs": CutoffEvaluation,
    "outcome": OutcomeEvaluation,
    # The same full forms, with no labels. `estimates.py` measures the errors.
    "estimate": CutoffEvaluation,
}


def get_evaluation_strategy(target: Target) -> EvaluationStrategy:
    return _STRATEGIES[target.kind](target)


def build_ground_truth(
    responses: Responses, targets: Sequence[Target], seed: int = 0
) -> GroundTruth:
    """Label `responses` for `targets`. `seed` selects among a respondent's repeated rows."""
    return get_evaluation_strategy(targets[0]).build_ground_truth(responses, targets, seed)


def measure_performance(results: SessionResults, labels: Mask, target: Target) -> Performance:
    """Compute the lengths and error rates of `results` against the true `labels` of one target."""
    return get_evaluation_strategy(target).measure_performance(results, labels)


def measure_sessions(
    results: SessionResults, labels: Mask, responses: Responses, request: CalibrationRequest
) -> Performance:
    """Compute the performance of `request`, with that of each of its `targets` if it has any."""
    if not request.targets:
        return measure_performance(results, labels, request.target)
    parts = []
    for target, columns in zip(
        request.targets, get_threshold_columns(request.targets), strict=True
    ):
        strategy, sessions = get_evaluation_strategy(target), results.select_columns(columns)
        parts.append(
            TargetPerformance.from_base(
                strategy.measure_performance(sessions, labels[:, columns]),
                score_id=responses.instrument.get_score(target.score).id,
                by_score=strategy.summarize_by_score(sessions, labels[:, columns], responses),
            )
        )
    overall = measure_classification(*merge_targets(results, labels, request.targets))
    return Performance.from_base(overall, targets=parts)


def measure_simulation(
    results: SessionResults,
    item_order: ItemOrder,
    labels: Mask,
    responses: Responses,
    request: CalibrationRequest,
) -> SimulationPerformance:
    """Compute performance with item exposure. The first four arguments have a row per session."""
    strategy = get_evaluation_strategy(request.target)
    by_score = None if request.targets else strategy.summarize_by_score(results, labels, responses)
    return SimulationPerformance.from_base(
        measure_sessions(results, labels, responses, request),
        exposure=compute_exposure(item_order, responses.instrument),
        by_score=by_score,
    )


def merge_targets(
    results: SessionResults, labels: Mask, targets: Sequence[Target]
) -> tuple[SessionResults, Mask]:
    """Reduce `results` and `labels` to one column: positive if any of `targets` is."""
    first_columns = [columns.start for columns in get_threshold_columns(targets)]
    merged = results._replace(
        positive=np.asarray(results.positive[:, first_columns].any(axis=1, keepdims=True)),
        negative=np.asarray(results.negative[:, first_columns].all(axis=1, keepdims=True)),
    )
    return merged, np.asarray(labels[:, first_columns].any(axis=1, keepdims=True))


def _select_evaluation_rows(responses: Responses, is_eligible: Mask, seed: int) -> Ints:
    """Return the index of one random eligible row per respondent."""
    rows = np.flatnonzero(is_eligible)
    return rows[sample_row_per_respondent(responses.respondent_indices[rows], seed)]
