"""A stratified split of a dataset into calibration and validation parts."""

import numpy as np

from askless.core.caller import Caller
from askless.database.database import Database
from askless.datasets.deletion import apply_concurrent_erasures
from askless.datasets.errors import TooFewRowsError
from askless.datasets.overlap import compute_fingerprint
from askless.datasets.reading.summary import summarize_responses
from askless.datasets.schemas import DatasetView, Origin, Part, SplitRequest, SplitView
from askless.datasets.service import get_dataset
from askless.datasets.storage import load_responses, store_dataset
from askless_engines.config.request import Target
from askless_engines.core.arrays import Ints
from askless_engines.data.responses import Responses
from askless_engines.evaluation.targets import get_evaluation_strategy
from askless_engines.stats.splits import split_holdout


def split_dataset(
    database: Database, caller: Caller, dataset_id: str, request: SplitRequest
) -> SplitView:
    from askless_engines.data.inspection import inspect_responses

    with database.begin_read(caller) as tx:
        parent, responses = get_dataset(tx, dataset_id), load_responses(tx, dataset_id)
    responses = inspect_responses(responses)  # release 0.1.0 stored datasets without this
    strata = _compute_strata(responses, request.target)
    split = split_holdout(
        strata, responses.respondent_indices, request.validation_share, request.seed
    )
    if not (len(split.train) and len(split.test)):
        raise TooFewRowsError("The dataset has too few respondents to fill two parts.")
    fingerprint = compute_fingerprint(responses.answers, split.test)

    def store_part(part: Part, row_indices: Ints) -> DatasetView:
        origin = Origin(kind="split", parents=(dataset_id,), part=part, fingerprint=fingerprint)
        subset = responses.take(row_indices)
        summary = summarize_responses(subset, [parent])
        name = f"{parent.name} ({part})"
        dataset = store_dataset(database, caller, name, origin, subset, summary)
        return apply_concurrent_erasures(database, caller, dataset)

    return SplitView(
        calibration=store_part("calibration", split.train),
        validation=store_part("validation", split.test),
    )


def _compute_strata(responses: Responses, target: Target | None) -> Ints:
    """Return each row's stratum, which is -1 where the row's status is unknown."""
    if target is not None:
        return get_evaluation_strategy(target).compute_strata(responses)
    totals = responses.scoring.compute_totals(responses.answers)
    levels = np.searchsorted(np.unique(totals), totals, "right")
    return np.where(responses.full_form, levels, -1)
