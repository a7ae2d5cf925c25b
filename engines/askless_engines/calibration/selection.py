"""The engine `auto`: fits the engines that could win, and keeps the one with the shortest test.

The choice is part of tuning, so each fold makes its own on its tuning data, and its test rows
measure the engine that it chose. The best of several noisy results therefore cannot bias
`performance`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless_engines.calibration.cross_validation import CrossValidationFits, Fold, fit_folds
from askless_engines.calibration.targets import get_calibration_strategy
from askless_engines.calibration.tuning import TuningData
from askless_engines.config.projection import build_fitting_view
from askless_engines.config.request import AUTO_ENGINE, CalibrationRequest
from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, scale_progress, split_progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.runtime.comparisons import EngineCandidate
from askless_engines.runtime.validation import list_auto_requests

EXTRAPOLATING_ENGINE = "factor_mixture"

_SHORT_INSTRUMENT_ENGINE, _MAX_SHORT_ITEMS = "lscat", 12
_LONG_INSTRUMENT_ENGINE, _MAX_MEDIUM_ITEMS = "factor_mixture", 100
_LOSS_TOLERANCE = 0.01


class EngineSelection(NamedTuple):
    fits: CrossValidationFits
    """The chosen engine's, except that each fold is that of the engine which the fold chose."""
    candidates: tuple[EngineCandidate, ...] | None = None
    """None unless the request's engine is `auto`."""


class _Comparison(NamedTuple):
    lengths: list[float]
    is_eligible: list[bool]

    @property
    def best_index(self) -> int:
        return int(np.where(self.is_eligible, self.lengths, np.inf).argmin())


def select_engine(
    responses: Responses, request: CalibrationRequest, progress: Progress
) -> EngineSelection:
    """Fit the requested engine, or compare the candidates of `auto`."""
    if request.engine != AUTO_ENGINE:
        return EngineSelection(fit_folds(responses, request, progress))
    requests = list_auto_requests(request, responses.instrument)
    skip_reasons = _list_skip_reasons(requests, responses.instrument)
    requests = [each for each in requests if each.engine not in skip_reasons]
    fit_progress = scale_progress(progress, 0, 1 if len(requests) == 1 else 0.4)
    fitted = _fit_candidates(responses, requests, skip_reasons, fit_progress)
    if len(fitted) == 1:
        fits = fitted[0]
        candidates = [EngineCandidate(engine=fits.request.engine, is_eligible=True)]
    else:
        fits, candidates = _compare_candidates(fitted, scale_progress(progress, 0.4, 1))
    skipped = [
        EngineCandidate(engine=name, skip_reason=reason) for name, reason in skip_reasons.items()
    ]
    return EngineSelection(fits, (*candidates, *skipped))


def _list_skip_reasons(
    requests: Sequence[CalibrationRequest], instrument: Instrument
) -> dict[str, str]:
    """Return why each engine that is not expected to win is skipped, by its name."""
    items = build_fitting_view(instrument, requests[0].all_targets).instrument.items
    item_count = sum(item.scored for item in items) or len(items)
    if requests[0].stopping.is_extrapolated:
        engine = EXTRAPOLATING_ENGINE
        reason = "The shortest of several extrapolated rules is the likeliest to break its bounds."
    elif item_count <= _MAX_SHORT_ITEMS:
        engine = _SHORT_INSTRUMENT_ENGINE
        reason = f"On up to {_MAX_SHORT_ITEMS} items, latent classes leave little to gain."
    elif item_count > _MAX_MEDIUM_ITEMS:
        engine = _LONG_INSTRUMENT_ENGINE
        reason = f"On over {_MAX_MEDIUM_ITEMS} items, it asks too many that repeat each other."
    else:
        return {}
    names = [each.engine for each in requests]
    return {name: reason for name in names if name != engine and engine in names}


def _fit_candidates(
    responses: Responses,
    requests: Sequence[CalibrationRequest],
    skip_reasons: dict[str, str],
    progress: Progress,
) -> list[CrossValidationFits]:
    """Fit each request, adding those that fail to `skip_reasons`. Raise if all of them fail."""
    fitted: list[CrossValidationFits] = []
    errors: list[InputError] = []
    for request, stage in zip(requests, split_progress(progress, len(requests)), strict=True):
        if fitted and fitted[0].tuning_data is None:
            skip_reasons[request.engine] = "There are too few full forms to compare engines."
            continue
        try:
            fitted.append(fit_folds(responses, request, stage))
        except InputError as error:
            errors.append(error)
            skip_reasons[request.engine] = str(error)
    if not fitted:
        raise errors[0]
    return fitted


def _compare_candidates(
    fitted: Sequence[CrossValidationFits], progress: Progress
) -> tuple[CrossValidationFits, list[EngineCandidate]]:
    """Choose on all rows, and again in each fold. Equal seeds give all engines the same folds."""
    request = fitted[0].request
    datasets = [fits.tuning_data for fits in fitted if fits.tuning_data is not None]
    comparison = _compare_rules(request, datasets, scale_progress(progress, 0, 0.7))
    fold_groups: list[tuple[Fold, ...]] = list(zip(*(fits.folds for fits in fitted), strict=True))
    stages = split_progress(scale_progress(progress, 0.7, 1), len(fold_groups))
    folds = tuple(
        group[_compare_rules(request, [fold.tuning_data for fold in group], stage).best_index]
        for group, stage in zip(fold_groups, stages, strict=True)
    )
    candidates = [
        EngineCandidate(engine=fits.request.engine, items=length, is_eligible=is_eligible)
        for fits, length, is_eligible in zip(fitted, *comparison, strict=True)
    ]
    return replace(fitted[comparison.best_index], folds=folds), candidates


def _compare_rules(
    request: CalibrationRequest, datasets: Sequence[TuningData], progress: Progress
) -> _Comparison:
    """Tune a rule on each engine's data, and compare their out-of-fold lengths and losses."""
    strategy, lengths, losses = get_calibration_strategy(request), [], []
    for data in datasets:
        rule = strategy.tune_rule(data)
        lengths.append(float(data.out_of_fold.simulate_rule(rule).lengths.mean()))
        losses.append(strategy.compute_loss(data, rule))
        progress(len(losses) / len(datasets))
    # At a requested length, only the loss tells the engines apart.
    tolerance = 0 if request.stopping.mean_items else _LOSS_TOLERANCE
    return _Comparison(lengths, [loss <= min(losses) + tolerance for loss in losses])
