"""Fit the population model that a calibration stores for drift detection.

This is separate from `drift` so that checking for drift does not import the fitting code.
"""

import numpy as np

from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.latent.drift import Baseline
from askless_engines.latent.fitting import fit_latent_classes, search_classes
from askless_engines.latent.model import LatentClasses
from askless_engines.stats.splits import sample_row_per_respondent

# The drift margins allow for misfit, so a small model of a subsample is sufficient.
_MAX_RESPONDENTS = 20_000
_MAX_ANSWER_CELLS = 2_500_000
_MAX_CLASSES = 8


def fit_baseline(
    responses: Responses,
    seed: int,
    start_from: LatentClasses | None = None,
    progress: Progress = ignore_progress,
) -> Baseline:
    """Fit a latent class model to one row per respondent, subsampling a large dataset.

    Args:
        responses: The calibration sample.
        seed: Determines the rows and the random starts.
        start_from: A model already fitted to these respondents. It replaces the search over
            class counts, unless the dataset is subsampled.
        progress: Receives the fraction of the search completed.
    """
    rows = sample_row_per_respondent(responses.respondent_indices, seed)
    rows = np.random.default_rng(seed).permutation(rows)
    option_counts = responses.scoring.option_counts
    max_row_count = min(_MAX_RESPONDENTS, _MAX_ANSWER_CELLS // len(option_counts))
    answers = responses.answers[rows[:max_row_count]]
    if start_from is None or len(rows) > max_row_count:
        fit = search_classes(
            answers, option_counts, starts=2, seed=seed, max_classes=_MAX_CLASSES, progress=progress
        ).best
    else:
        fit = fit_latent_classes(answers, option_counts, start_from.classes, start_from=start_from)
    return Baseline(population=fit.model, answered=(answers >= 0).sum(axis=0).tolist())
