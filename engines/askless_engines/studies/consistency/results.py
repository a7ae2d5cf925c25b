"""The result of the `consistency` study.

Each `kappa` corrects an agreement for chance. It is None if everyone gets the same decision.
"""

from askless_engines.frozen import Frozen, Omittable
from askless_engines.supervised.metrics import ClassificationMetrics


class AgreementHistogram(Frozen):
    agreement: list[float]
    """The midpoint of each bin."""
    share: list[float]
    """The proportion of model pairs in each bin."""


class SamplingConsistency(Frozen):
    """The proportion of test rows on which two bootstrap models agree, over all pairs of models."""

    mean: float
    sd: float
    kappa: float | None
    monte_carlo_error: float
    """The standard error of `mean`."""
    iterations: int
    pairs: int
    distribution: AgreementHistogram


class RetestConsistency(Frozen):
    """The probability that two independent sets of answers give the same decision."""

    conditional: list[float]
    """At each theta."""
    mean: float
    weighted_mean: float
    """Weighted by the standard normal density of theta."""
    kappa: float | None


class MonteCarloErrors(Frozen):
    """The standard errors of the `RetestConsistency` fields of the same names."""

    conditional: list[float]
    mean: float
    weighted_mean: float


class SimulatedConsistency(RetestConsistency):
    positive_share: list[float]
    """The proportion of positive decisions at each theta."""
    monte_carlo_error: MonteCarloErrors


class ExactConsistency(RetestConsistency):
    """The consistency of the sum score's band, computed without simulation."""

    cutoffs: list[int]


class OneFactorCheck(Frozen):
    """The `OneFactorFit` of the test half. The simulation assumes that it fits."""

    chi_square: float
    degrees_of_freedom: int
    rmsea: float
    cfi: float
    tli: float
    fits: bool
    sentence: str


class MeasurementConsistency(SimulatedConsistency):
    """The subject's consistency on answers simulated from a graded response model."""

    theta: list[float]
    draws: int
    one_factor: OneFactorCheck | None
    full_form: Omittable[SimulatedConsistency] = None
    """For a calibration: its decisions given every answer."""
    exact: Omittable[ExactConsistency] = None
    """For a subject with cutoffs on the sum score."""


class ConsistencyResult(Frozen):
    training_rows: int
    test_rows: int
    performance: ClassificationMetrics | None
    """For a method: its performance on the test half."""
    measurement: MeasurementConsistency | None
    """None if there are too few items for a graded response model."""
    sampling: SamplingConsistency | None
    """None if a fit to a bootstrap sample failed."""
