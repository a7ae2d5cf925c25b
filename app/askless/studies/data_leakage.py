"""Detection of rows that a study would both fit to and test on.

The engines can only tell that two datasets are identical. The service knows each dataset's origin,
so it also detects a partial overlap.
"""

from typing import Any

from askless.calibrations.service import get_calibration_dataset_id
from askless.database.transaction import Transaction
from askless.datasets.overlap import find_shared_sources
from askless.studies.errors import ValidationOverlapError
from askless_engines.runtime.verdict import Verdict, mark_verdict_in_sample

_OVERLAP_WARNING = (
    "In-sample: this dataset holds rows that the calibration was fitted to, so the figures flatter "
    "it. Trust its cross-validated performance, or simulate on other respondents."
)


def require_disjoint_datasets(tx: Transaction, dataset_id: str, validation_id: str) -> None:
    """Raise `ValidationOverlapError` if the two datasets can have rows in common."""
    if find_shared_sources(tx, dataset_id, validation_id):
        raise ValidationOverlapError(
            f"`validation_dataset` {validation_id} shares rows with `dataset` {dataset_id}, so "
            "error rates would be partly in-sample. Use the two parts of one split, or omit "
            "`validation_dataset`, and the study holds out a test sample.",
        )


def mark_in_sample(
    tx: Transaction, report: dict[str, Any], calibration_id: str, dataset_id: str
) -> dict[str, Any]:
    """Return a simulation's stored `report`, marked in-sample if the calibration saw its rows."""
    if report["result"]["in_sample"]:
        return report
    training_dataset_id = get_calibration_dataset_id(tx, calibration_id)
    if not (training_dataset_id and find_shared_sources(tx, training_dataset_id, dataset_id)):
        return report
    if report.get("verdict"):  # Release 0.1.0 stored none.
        verdict = mark_verdict_in_sample(Verdict.model_validate(report["verdict"]))
        report = report | {"verdict": verdict.model_dump(mode="json")}
    return report | {
        "result": report["result"] | {"in_sample": True},
        "summary": [_OVERLAP_WARNING, *report["summary"]],
    }
