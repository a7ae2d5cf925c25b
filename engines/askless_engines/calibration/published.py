"""Calibrates without a dataset, from options that determine the model."""

from askless_engines.calibration.pipeline import assemble_calibration
from askless_engines.calibration.targets import get_calibration_strategy
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.evaluation.simulation import simulate
from askless_engines.evaluation.synthetic import draw_sample
from askless_engines.registry import get_capabilities
from askless_engines.runtime.calibration import Calibration, calibrate_fixed
from askless_engines.runtime.validation import build_model_from_options, validate_request

_SYNTHETIC_ROW_COUNT = 1_000
_MAX_SYNTHETIC_CELLS = 50_000


def calibrate_instrument(instrument: Instrument, request: CalibrationRequest) -> Calibration:
    """Calibrate published parameters, or an engine that needs no data.

    Nothing is measured or tuned, so error bounds are met by stopping only when certain.
    """
    model = build_model_from_options(request, instrument)
    if model is None:
        return calibrate_fixed(instrument, request)
    request = validate_request(request, instrument)
    if request.stopping.mean_items is not None:
        raise InputError("dataset_required", "`mean_items` is tuned on a dataset. Give one.")
    rule = get_calibration_strategy(request).build_untuned_rule(model, instrument)
    calibration = assemble_calibration(instrument, request, model, rule)
    notes = ["It was made without responses, so nothing was measured on real people."]
    if request.stopping.max_miss_rate is not None:
        notes.append(
            "It therefore stops only when the full score's result is certain. To stop earlier "
            "within error bounds, calibrate the same parameters on a dataset."
        )
    if get_capabilities(request.engine).get_population:
        notes.append(_describe_synthetic_length(calibration))
    return calibration.model_copy(update={"notes": tuple(notes)})


def _describe_synthetic_length(calibration: Calibration) -> str:
    item_count = len(calibration.instrument.items)
    row_count = min(_SYNTHETIC_ROW_COUNT, _MAX_SYNTHETIC_CELLS // item_count)
    sample = draw_sample(calibration, row_count, calibration.request.seed)
    mean_length = (simulate(calibration, sample).item_order > 0).sum(axis=1).mean()
    return (
        f"It asks {mean_length:.1f} of {item_count} items on average of {row_count:,} synthetic "
        "respondents drawn from the model. Test it on responses to see how it does on patients."
    )
