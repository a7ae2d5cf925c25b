"""The screeners that every installation publishes at its first start."""

from importlib.resources import files

from askless.instruments.builtin import builtin_instrument
from askless_engines.config.request import CalibrationRequest, Stopping, Target
from askless_engines.runtime.calibration import Calibration, calibrate_fixed

BUILTIN_SCREENERS = ("phq9", "gad7")


def builtin_calibration(name: str) -> Calibration:
    """Load the calibration of the built-in screener `name`, one of `BUILTIN_SCREENERS`."""
    if name == "gad7":  # it was fitted on no data
        target, stopping = Target(cutoffs=(10,)), Stopping(finish_positives=True)
        request = CalibrationRequest(engine="fixed", target=target, stopping=stopping)
        return calibrate_fixed(builtin_instrument(name), request)
    return Calibration.model_validate_json(files(__name__).joinpath(f"{name}.json").read_bytes())
