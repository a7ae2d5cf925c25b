"""Screeners for tests that assert only on held-out respondents, without the service.

They have the model and rule that `calibrate` gives. Its cross-validated `performance` and drift
baseline, which take most of its time, are left out.
"""

from unittest.mock import patch

from threadpoolctl import threadpool_limits

from askless_engines.calibration import cross_validation
from askless_engines.calibration.estimates import tune_estimates
from askless_engines.calibration.pipeline import build_calibration
from askless_engines.calibration.selection import select_engine
from askless_engines.config.request import AutoCalibrationRequest
from askless_engines.core.progress import ignore_progress
from scripts.validation_figures import split_alternate_rows
from tests.reference import reference_responses


@threadpool_limits.wrap(limits=1)  # as `calibrate` does, since rounding can move a threshold
def fit_screener(responses, *cutoffs, **request_fields):
    request = AutoCalibrationRequest(**{"target": {"cutoffs": cutoffs}} | request_fields)
    # Only a fold's own rule needs its model replayed on the other folds' rows.
    with patch.object(cross_validation, "_MAX_SMALL_CELLS", 0):
        fits = select_engine(responses, request, ignore_progress).fits
    calibration = build_calibration(fits)
    rule, _ = tune_estimates(fits.tuning_data, calibration.rule)
    return calibration.model_copy(update={"rule": rule})


def split_complete_rows(file_name):
    """Return alternate complete rows of a reference file, for training and for validation."""
    rows = reference_responses(file_name)
    return split_alternate_rows(rows.take(rows.full_form))
