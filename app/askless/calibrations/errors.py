"""The errors of calibrations."""

from askless.core.errors import NotFoundError, ServiceError


class CalibrationNotFoundError(NotFoundError):
    """There is no such calibration."""

    code = "calibration_not_found"


class CalibrationNotReadyError(ServiceError):
    """The calibration's `status` is not `ready`."""

    status = 409
    code = "calibration_not_ready"


class InstrumentMismatchError(ServiceError):
    """A dataset answers another instrument."""

    status = 422
    code = "instrument_mismatch"


class ValueNotOfferedError(ServiceError):
    """The value is not one of the item's options."""

    status = 422
    code = "value_not_offered"


# The codes of the `InputError`s that validating a request raises, for the OpenAPI document.
OUTCOME_CODES = {
    "ambiguous_outcome": "It is unclear which values of the outcome column mark a case.",
}
TARGET_CODES = OUTCOME_CODES | {
    "cutoff_out_of_range": "No score, or every score, reaches a cutoff.",
    "invalid_target": "The targets do not fit their scores, or each other.",
    "unknown_score": "A target names a score that the instrument lacks.",
    "outcome_has_one_class": "The outcome column has only cases, or none.",
}
REQUEST_CODES = TARGET_CODES | {
    "dataset_required": "The engine needs a dataset.",
    "invalid_parameters": "Published `parameters` do not match the instrument or the model.",
    "instrument_required": "The dataset is a plain table, with no items.",
    "invalid_options": "The engine rejects `options`.",
    "too_few_items": "`stopping` allows fewer items than are always asked.",
    "unknown_engine": "There is no such engine.",
    "unknown_item": "The request names an item that the instrument lacks.",
    "unsupported_stopping": "`stopping` does not apply to this kind of target.",
    "unsupported_target": "The engine does not support this kind of target.",
}
