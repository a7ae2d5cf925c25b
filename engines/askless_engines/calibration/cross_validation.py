"""Fits the final model and the cross-validation fold models, which any rule is then tuned on."""

from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from askless_engines.calibration import requirements
from askless_engines.calibration.targets import get_calibration_strategy
from askless_engines.calibration.tuning import TuningData
from askless_engines.config.projection import build_fitting_view
from askless_engines.config.request import CalibrationRequest
from askless_engines.contract import Json, Training
from askless_engines.core.arrays import Ints
from askless_engines.core.progress import Progress, ignore_progress, scale_progress, split_progress
from askless_engines.data.responses import Responses
from askless_engines.evaluation.ground_truth import GroundTruth
from askless_engines.evaluation.simulation import CachedSimulation, EvaluationPart, EvaluationSet
from askless_engines.evaluation.targets import build_ground_truth
from askless_engines.registry import get_engine
from askless_engines.runtime.targets import create_evaluator
from askless_engines.runtime.validation import (
    build_model_from_options,
    parse_engine_options,
    validate_request,
)
from askless_engines.stats.splits import Split, split_holdout, split_k_fold

FOLD_COUNT = 5
# A simulation's time and memory are proportional to rows x items, so large datasets are sampled.
_MAX_EVALUATION_CELLS = 2_000_000
_MAX_EVALUATION_ROWS = 40_000
# If cases are rare, the sample grows by up to this factor to include `_TARGET_CASE_COUNT` of them.
_MAX_SAMPLE_GROWTH = 3
_TARGET_CASE_COUNT = 400
# Up to this size, each fold's model is simulated on all evaluation rows.
_MAX_SMALL_CELLS = 200_000
_MAX_SMALL_ITEMS = 60

# Fitted models, by a digest of their training rows.
ModelCache = dict[bytes, Json]


class Fold(NamedTuple):
    tuning_data: TuningData
    test_set: EvaluationSet
    """Rows that are in neither the fold's training rows nor its tuning data."""


@dataclass(frozen=True, eq=False)
class CrossValidationFits:
    """The fitted models of a calibration, with their cached simulations."""

    request: CalibrationRequest
    """With its defaults filled in."""
    ground_truth: GroundTruth
    model: Json
    tuning_data: TuningData | None = None
    """None if there are too few full forms to measure errors."""
    folds: tuple[Fold, ...] = ()
    uses_holdout: bool = False
    """Whether `model` was fitted to only half the rows."""


def fit_folds(
    responses: Responses,
    request: CalibrationRequest,
    progress: Progress = ignore_progress,
    model_cache: ModelCache | None = None,
) -> CrossValidationFits:
    """Validate `request` against `responses`, and fit the final and fold models.

    Calls can share a `model_cache` if they differ only in `stopping` and `always_ask`.
    """
    request = validate_request(request, responses.instrument)
    ground_truth = build_ground_truth(responses, request.all_targets, request.seed)
    request = requirements.reserve_constant_items(request, ground_truth)
    fitter = _FoldFitter(request, ground_truth, {} if model_cache is None else model_cache)
    with ground_truth.append_skip_logic_message():
        _validate_sample(request, ground_truth)
        if not ground_truth.can_measure_errors:
            model = fitter.fit_model(slice(None), progress)
            return CrossValidationFits(request, ground_truth, model)
    is_tuned_on_errors = get_calibration_strategy(request).is_tuned_on_errors
    if is_tuned_on_errors and not get_engine(request.engine).survives_refitting:
        return fitter.fit_holdout(progress)
    return fitter.fit_k_fold(progress)


def _validate_sample(request: CalibrationRequest, ground_truth: GroundTruth) -> None:
    requirements.require_answered_rows(ground_truth.responses)
    if request.stopping.mean_items is not None or not get_engine(request.engine).survives_refitting:
        requirements.require_full_forms(ground_truth)
    get_calibration_strategy(request).validate_sample(ground_truth)


@dataclass(frozen=True, eq=False)
class _FoldFitter:
    request: CalibrationRequest
    ground_truth: GroundTruth
    model_cache: ModelCache

    def fit_k_fold(self, progress: Progress) -> CrossValidationFits:
        """Fit the final model to all rows, and a model to each fold's training rows."""
        model = self.fit_model(slice(None), scale_progress(progress, 0, 0.7))
        rows = self._sample_rows(self.ground_truth.evaluation_rows)
        final_simulation = self._create_simulation(model, rows)
        # Few rows share a path through a long instrument. There the final model can substitute
        # for a fold's in `TuningData.final_model`, which saves most of the simulation.
        item_count = len(self.ground_truth.responses.instrument.items)
        is_small = item_count <= _MAX_SMALL_ITEMS and len(rows) * item_count <= _MAX_SMALL_CELLS
        splits, parts = self._split_folds(), []
        stages = split_progress(scale_progress(progress, 0.7, 1), len(splits))
        for split, fold_progress in zip(splits, stages, strict=True):
            test_rows = np.intersect1d(rows, split.test)
            fold_model = self.fit_model(split.train, fold_progress, full_sample_model=model)
            if fold_model == model:  # `fixed`, or published parameters
                simulation = final_simulation
            else:
                simulation = self._create_simulation(fold_model, rows if is_small else test_rows)
            parts.append(EvaluationPart(simulation, test_rows))
            fold_progress(1)
        fold_simulations = [part.simulation if is_small else final_simulation for part in parts]
        data, folds = self._build_tuning_data(parts, final_simulation, fold_simulations)
        return CrossValidationFits(self.request, self.ground_truth, model, data, folds)

    def fit_holdout(self, progress: Progress) -> CrossValidationFits:
        """Fit the final model to half the rows, and divide the other half into folds."""
        ground_truth = self.ground_truth
        holdout = split_holdout(
            ground_truth.strata, ground_truth.responses.respondent_indices, 0.5, self.request.seed
        )
        model = self.fit_model(holdout.train, progress)
        rows = self._sample_rows(np.intersect1d(ground_truth.evaluation_rows, holdout.test))
        simulation = self._create_simulation(model, rows)
        parts = [
            EvaluationPart(simulation, np.intersect1d(rows, split.test))
            for split in self._split_folds()
        ]
        data, folds = self._build_tuning_data(parts, simulation, [simulation] * len(parts))
        return CrossValidationFits(
            self.request, ground_truth, model, data, folds, uses_holdout=True
        )

    def fit_model(
        self, rows: Ints | slice, progress: Progress, full_sample_model: Json | None = None
    ) -> Json:
        """Fit a model to `rows`, unless it is cached."""
        key = sha256(np.arange(len(self.ground_truth.responses))[rows].tobytes()).digest()
        if key not in self.model_cache:
            self.model_cache[key] = self._fit_new_model(rows, progress, full_sample_model)
        return self.model_cache[key]

    def _fit_new_model(
        self, rows: Ints | slice, progress: Progress, full_sample_model: Json | None
    ) -> Json:
        request, labels = self.request, self.ground_truth.labels[rows]
        instrument = self.ground_truth.responses.instrument
        if (given_model := build_model_from_options(request, instrument)) is not None:
            return given_model
        training = Training(
            responses=self.ground_truth.training_responses.take(rows),
            target=build_fitting_view(instrument, request.all_targets).target,
            seed=request.seed,
            cases=get_calibration_strategy(request).get_training_cases(labels),
            whole=full_sample_model,
            source=instrument,
        )
        return get_engine(request.engine).fit(training, parse_engine_options(request), progress)

    def _build_tuning_data(
        self,
        parts: list[EvaluationPart],
        final_simulation: CachedSimulation,
        fold_simulations: list[CachedSimulation],
    ) -> tuple[TuningData, tuple[Fold, ...]]:
        """Build the tuning data of the final rule, and that of each fold from the other folds.

        Args:
            parts: Each fold's test rows, on a model that was not fitted to them.
            fold_simulations: For each fold, the simulation that serves as its final model.
        """
        all_rows = EvaluationSet(parts, self.ground_truth.labels)

        def build_data(out_of_fold: EvaluationSet, simulation: CachedSimulation) -> TuningData:
            final_model = all_rows.replace_parts([EvaluationPart(simulation, out_of_fold.rows)])
            return TuningData(out_of_fold, final_model, all_rows.labels)

        folds = []
        for part, simulation in zip(parts, fold_simulations, strict=True):
            other_rows = all_rows.replace_parts([other for other in parts if other is not part])
            folds.append(Fold(build_data(other_rows, simulation), all_rows.replace_parts([part])))
        return build_data(all_rows, final_simulation), tuple(folds)

    def _create_simulation(self, model: Json, rows: Ints) -> CachedSimulation:
        responses = self.ground_truth.replay_responses
        evaluator = create_evaluator(model, responses.instrument, self.request)
        return CachedSimulation(evaluator, responses.answers, rows)

    def _sample_rows(self, rows: Ints) -> Ints:
        """Return `rows`, or a stratified sample if there are more than error estimates need."""
        item_count = len(self.ground_truth.responses.instrument.items)
        base_size = min(_MAX_EVALUATION_CELLS // item_count, _MAX_EVALUATION_ROWS)
        # Rare cases need more rows to bound the miss rate, but then most sessions are short.
        prevalence = max(self.ground_truth.labels[rows].mean(axis=0).min(initial=1), 1 / len(rows))
        max_size = _MAX_SAMPLE_GROWTH * base_size
        size = int(np.clip(_TARGET_CASE_COUNT / prevalence, base_size, max_size))
        if len(rows) <= size:
            return rows
        # With the folds' seed, a sample of every fifth rank would fall entirely in one fold.
        seed = self.request.seed + 1
        strata = self.ground_truth.strata[rows]
        return rows[split_holdout(strata, rows, size / len(rows), seed).test]

    def _split_folds(self) -> list[Split]:
        strata, responses = self.ground_truth.strata, self.ground_truth.responses
        return split_k_fold(strata, responses.respondent_indices, FOLD_COUNT, self.request.seed)
