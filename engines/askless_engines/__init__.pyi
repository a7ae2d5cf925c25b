from .calibration.pipeline import calibrate
from .calibration.published import calibrate_instrument
from .calibration.report import describe
from .config.request import CalibrationRequest, Stopping, Target
from .core.arrays import DECLINED, UNASKED
from .core.errors import InputError
from .data.instrument import Instrument
from .data.responses import Responses, pool
from .evaluation.simulation import simulate
from .evaluation.synthetic import draw_sample
from .registry import engine_names
from .runtime.calibration import Calibration, calibrate_fixed
from .runtime.stepper import Stepper

__all__ = [
    "DECLINED",
    "UNASKED",
    "Calibration",
    "CalibrationRequest",
    "InputError",
    "Instrument",
    "Responses",
    "Stepper",
    "Stopping",
    "Target",
    "calibrate",
    "calibrate_fixed",
    "calibrate_instrument",
    "describe",
    "draw_sample",
    "engine_names",
    "pool",
    "simulate",
]
