"""Shares one engine's models and replays between the two stopping rules of an `engines` study."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from askless_engines.calibration.cross_validation import CrossValidationFits, ModelCache, fit_folds
from askless_engines.calibration.pipeline import replace_stopping
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.progress import Progress
from askless_engines.evaluation.simulation import CachedSimulation
from askless_engines.runtime.targets import create_evaluator
from askless_engines.studies.engines.samples import Samples

# Limits memory: every engine's replays are held at once, at up to 200 bytes per cell.
_MAX_RETAINED_CELLS = 600_000


class EngineFit(NamedTuple):
    fits: CrossValidationFits
    test_simulation: CachedSimulation
    """The test sample on the final model."""


@dataclass(eq=False)
class FitCache:
    """Serves requests that differ only in `stopping` and `always_ask`, on the same samples."""

    _models: ModelCache = field(default_factory=dict)
    _first_fit: EngineFit | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[ModelCache]]:
        """Pickle only the stored models, because a loaded model need not be picklable."""
        return type(self), (self._models,)

    def fit_request(
        self, samples: Samples, request: CalibrationRequest, progress: Progress
    ) -> EngineFit:
        """Fit `request` to the training sample. The second call may reuse the first's replays."""
        first_fit, self._first_fit = self._first_fit, None
        if first_fit and _get_always_ask(first_fit.fits.request) == _get_always_ask(request):
            return first_fit._replace(fits=replace_stopping(first_fit.fits, request.stopping))
        is_first_call, test = not self._models, samples.test
        fits = fit_folds(samples.train, request, progress, self._models)
        evaluator = create_evaluator(fits.model, test.instrument, fits.request)
        fit = EngineFit(fits, CachedSimulation(evaluator, test.answers, np.arange(len(test))))
        is_small = samples.train.answers.size + test.answers.size <= _MAX_RETAINED_CELLS
        # Whether rows are held out depends on `stopping`.
        if is_first_call and is_small and not fits.uses_holdout:
            self._first_fit = fit
        return fit


def _get_always_ask(request: CalibrationRequest) -> set[str]:
    return set(request.always_ask or ())
