"""Draws synthetic respondents from a calibration's model of its population."""

import numpy as np

from askless_engines.core.errors import InputError
from askless_engines.data.responses import Responses
from askless_engines.latent.model import LatentClasses
from askless_engines.registry import get_capabilities
from askless_engines.runtime.calibration import Calibration


def draw_sample(calibration: Calibration, rows: int, seed: int = 0) -> Responses:
    """Draw `rows` complete synthetic responses to the calibration's instrument."""
    answers = _get_population_model(calibration).arrays.sample_answers(
        rows, np.random.default_rng(seed)
    )
    return Responses(calibration.instrument, answers)


def _get_population_model(calibration: Calibration) -> LatentClasses:
    """Return the engine's own latent classes, or else those of the drift baseline."""
    get_population = get_capabilities(calibration.request.engine).get_population
    if get_population and (population := get_population(calibration.model)):
        return population.model
    if calibration.baseline is None:
        raise InputError(
            "no_population",
            "This calibration was made without data, so it has no population to sample from.",
        )
    return calibration.baseline.population
