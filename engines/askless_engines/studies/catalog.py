"""The kinds of study, and the entry point that runs any of them."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from threadpoolctl import threadpool_limits

from askless_engines.core.errors import InputError
from askless_engines.core.progress import Progress, ignore_progress
from askless_engines.data.responses import Responses
from askless_engines.frozen import Frozen
from askless_engines.report import Report
from askless_engines.studies.classifiers.options import ClassifiersOptions
from askless_engines.studies.consistency.options import ConsistencyOptions
from askless_engines.studies.engines.options import EnginesOptions
from askless_engines.studies.item_analysis.options import ItemAnalysisOptions
from askless_engines.studies.scales.options import ScalesOptions
from askless_engines.studies.short_form.options import ShortFormOptions
from askless_engines.studies.simulation.options import SimulationOptions
from askless_engines.studies.trees.options import TreesOptions

STUDIES: dict[str, type[Frozen]] = {
    "simulation": SimulationOptions,
    "engines": EnginesOptions,
    "trees": TreesOptions,
    "classifiers": ClassifiersOptions,
    "short_form": ShortFormOptions,
    "scales": ScalesOptions,
    "item_analysis": ItemAnalysisOptions,
    "consistency": ConsistencyOptions,
}


def run_study(
    responses: Responses,
    options: Mapping[str, Any],
    progress: Progress = ignore_progress,
    **inputs: Any,
) -> Report:
    """Validate `options` and run the study that its `kind` names.

    Args:
        options: `kind`, and the fields of that kind's model in `STUDIES`.
        inputs: The `calibration` or the `validation` responses, for a study that takes them.

    Raises:
        InputError: `kind` is unknown, or the study cannot run on `responses`.
    """
    kind = options.get("kind")
    if kind not in STUDIES:
        raise InputError(
            "unknown_study", f"`kind` must be one of {', '.join(STUDIES)}, got {kind!r}."
        )
    # Imported on demand, so that listing the options does not load SciPy and scikit-learn.
    study = import_module(f"askless_engines.studies.{kind}.study")
    validated_options = STUDIES[kind].model_validate(options)
    # Worker processes use one BLAS thread. Matching them keeps floating-point results identical.
    with threadpool_limits(1):
        report: Report = study.run(responses, validated_options, progress, **inputs)
    return report
