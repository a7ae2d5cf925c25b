"""Parallel analysis, omega and one-factor fit, for the instrument and each of its scales."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from askless_engines.core.arrays import Answers, Floats
from askless_engines.core.errors import InputError
from askless_engines.core.parallel import map_long_tasks
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.data.responses import Responses
from askless_engines.data.scales import group_scale_items
from askless_engines.report import Report
from askless_engines.stats.metrics import Interval
from askless_engines.studies.requirements import require_items, require_respondents
from askless_engines.studies.scales.one_factor import (
    FitIndices,
    OneFactorFit,
    compute_omega,
    compute_unclipped_indices,
    fit_loadings,
)
from askless_engines.studies.scales.options import ScalesOptions
from askless_engines.studies.scales.parallel_analysis import run_parallel_analysis
from askless_engines.studies.scales.polychoric import PolychoricCorrelations, merge_levels
from askless_engines.studies.scales.report import build_report
from askless_engines.studies.scales.results import ScaleAnalysis, ScalesResult
from askless_engines.studies.scales.sample import MIN_ITEMS, MIN_RESPONDENTS, OrdinalSample

_JACKKNIFE_GROUP_COUNT = 20


class _Statistics(NamedTuple):
    """The statistics of the one-factor model that get a jackknife interval."""

    omega: float
    unclipped_indices: Floats
    loadings: Floats

    def to_vector(self) -> Floats:
        return np.concatenate([[self.omega], self.unclipped_indices, self.loadings])

    @classmethod
    def from_vector(cls, vector: Floats) -> "_Statistics":
        loadings_start = 1 + len(FitIndices._fields)
        return cls(float(vector[0]), vector[1:loadings_start], vector[loadings_start:])


def run(
    responses: Responses, options: ScalesOptions, progress: Progress = ignore_progress
) -> Report:
    """Analyze the scored items together, and each scale that has enough data."""
    require_items(responses)
    items = responses.instrument.items
    sample = OrdinalSample.from_responses(responses, options.seed)
    scored_sample = _select_scored_sample(sample)
    scale_items = group_scale_items(responses.instrument)
    scales = {name: sample.select_scale(item_ids) for name, item_ids in scale_items.items()}
    usable_scales = {name: scale for name, scale in scales.items() if scale.is_large_enough}

    instrument_analysis, *scale_analyses = map_long_tasks(
        partial(_analyze_scale, options), [scored_sample, *usable_scales.values()], progress
    )
    varying_item_ids = {item.id for item in sample.items}
    result = ScalesResult(
        instrument=instrument_analysis,
        scales=dict(zip(usable_scales, scale_analyses, strict=True)),
        constant_items=[item.id for item in items if item.id not in varying_item_ids],
        skipped_scales=[name for name in scales if name not in usable_scales],
        rows_left_out=len(responses) - len(sample),
    )
    return build_report(result, responses.instrument)


def _select_scored_sample(sample: OrdinalSample) -> OrdinalSample:
    """Return the sample of the scored items, or raise `InputError` if it is too small."""
    scored = sample.select_scored_items()
    require_respondents(len(scored if scored.items else sample), MIN_RESPONDENTS, "with answers")
    if len(scored.items) < MIN_ITEMS:
        raise InputError(
            "too_few_items",
            f"A scales study needs at least {MIN_ITEMS} scored items whose answers vary, "
            f"got {len(scored.items)}.",
        )
    return scored


def _analyze_scale(
    options: ScalesOptions, sample: OrdinalSample, progress: Progress
) -> ScaleAnalysis:
    """Run the parallel analysis and fit the one-factor model on one set of items."""
    rng = np.random.default_rng(options.seed)
    parallel = run_parallel_analysis(
        sample, options.shuffles, rng, scale_progress(progress, 0, 0.4)
    )
    merged_levels = merge_levels(sample.levels)
    pairs = PolychoricCorrelations.from_levels(merged_levels)
    loadings = fit_loadings(pairs.weights, pairs.correlations)
    fit = OneFactorFit.from_loadings(pairs, loadings)
    level_count = int(sample.levels.max()) + 1
    level_counts = _count_levels(sample.levels, level_count)

    def compute_statistics(correlations: Floats, counts: Floats) -> _Statistics:
        refitted = fit_loadings(pairs.weights, correlations, initial_loadings=loadings)
        indices = np.zeros(len(FitIndices._fields))
        if fit:
            indices = compute_unclipped_indices(pairs, correlations, refitted)
        return _Statistics(compute_omega(refitted, counts, sample.level_scores), indices, refitted)

    estimate = compute_statistics(pairs.correlations, level_counts)
    replicates = []
    for group in range(_JACKKNIFE_GROUP_COUNT):
        rows = slice(group, None, _JACKKNIFE_GROUP_COUNT)  # a random group: rows are shuffled
        correlations = pairs.estimate_without_rows(merged_levels[rows])
        counts = level_counts - _count_levels(sample.levels[rows], level_count)
        replicates.append(compute_statistics(correlations, counts))
        progress(0.6 + 0.4 * (group + 1) / _JACKKNIFE_GROUP_COUNT)
    low, high = _compute_jackknife_bounds(estimate, replicates)

    item_ids = [item.id for item in sample.items]
    loading_bounds = np.clip([low.loadings, high.loadings], -1, 1)
    return ScaleAnalysis(
        items=item_ids,
        respondents=len(sample),
        factors=parallel.factor_count,
        eigenvalues=parallel.eigenvalues.tolist(),
        chance_eigenvalues=parallel.null_eigenvalues.tolist(),
        omega=estimate.omega,
        **(fit.model_dump() if fit else {}),
        one_factor_fits=fit.fits if fit else None,
        loadings=dict(zip(item_ids, loadings.tolist(), strict=True)),
        intervals=_build_intervals(low, high, has_fit=fit is not None),
        loading_intervals=dict(zip(item_ids, loading_bounds.T.tolist(), strict=True)),
    )


def _compute_jackknife_bounds(
    estimate: _Statistics, replicates: list[_Statistics]
) -> tuple[_Statistics, _Statistics]:
    """Compute 95% bounds from g leave-one-group-out replicates.

    The bounds are estimate ± t(0.975, g - 1) sqrt((g - 1) Var(replicates)).
    """
    degrees_of_freedom = len(replicates) - 1
    variances = np.var([replicate.to_vector() for replicate in replicates], axis=0)
    margins = stdtrit(degrees_of_freedom, 0.975) * np.sqrt(degrees_of_freedom * variances)
    center = estimate.to_vector()
    return _Statistics.from_vector(center - margins), _Statistics.from_vector(center + margins)


def _build_intervals(low: _Statistics, high: _Statistics, *, has_fit: bool) -> dict[str, Interval]:
    """Clip the bounds of omega and of the fit indices to their valid ranges."""
    intervals = {"omega": (max(low.omega, 0.0), min(high.omega, 1.0))}
    if has_fit:
        low_indices = FitIndices.from_unclipped(low.unclipped_indices)
        high_indices = FitIndices.from_unclipped(high.unclipped_indices)
        intervals["rmsea"] = low_indices.rmsea, high_indices.rmsea
        intervals["cfi"] = low_indices.cfi, high_indices.cfi
        intervals["tli"] = low_indices.tli, high_indices.tli
    return intervals


def _count_levels(levels: Answers, level_count: int) -> Floats:
    """Count the respondents at each level of each item, with shape (items, level_count)."""
    counts = [(levels == level).sum(axis=0) for level in range(level_count)]
    return np.stack(counts, axis=1).astype(float)
