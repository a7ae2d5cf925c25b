"""The result of the `simulation` study."""

from askless_engines.frozen import Frozen, Omittable
from askless_engines.runtime.performance import (
    EstimatePerformance,
    Performance,
    PerformanceModel,
    SimulationPerformance,
)


class PredictiveValues(Frozen):
    """The predictive values in a population with the given prevalence."""

    prevalence: float
    positive_predictive_value: float | None
    negative_predictive_value: float | None


class SimulationSample(PerformanceModel):
    """The rows that were simulated."""

    in_sample: bool
    """Whether the calibration was fitted to exactly these rows."""
    left_out: int
    """The number of rows that cannot measure errors."""
    by: Omittable[str] = None


class SimulationResult(SimulationSample, SimulationPerformance):
    at_prevalence: Omittable[PredictiveValues] = None
    """Present if `prevalence` is given and the rows include both cases and non-cases."""
    groups: Omittable[dict[str, Performance]] = None
    """The performance for each value of the column `by`."""


class EstimateSimulationResult(SimulationSample, EstimatePerformance):
    """The result for a calibration that only estimates."""

    groups: Omittable[dict[str, EstimatePerformance]] = None
    """The performance for each value of the column `by`."""
