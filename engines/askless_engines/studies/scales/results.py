"""The result of the `scales` study."""

from pydantic import Field

from askless_engines.frozen import Frozen
from askless_engines.stats.metrics import Interval
from askless_engines.studies.scales.one_factor import OneFactorFit


class ScaleAnalysis(Frozen):
    """The dimensionality and reliability of one set of items.

    The fields from `chi_square` to `one_factor_fits` are None if the one-factor model has no
    degrees of freedom.
    """

    items: list[str]
    respondents: int
    factors: int
    """The number of factors that parallel analysis retains."""
    eigenvalues: list[float]
    chance_eigenvalues: list[float]
    """The 95th percentile of each eigenvalue under permutation."""
    omega: float
    chi_square: float | None = None
    degrees_of_freedom: int | None = None
    rmsea: float | None = None
    cfi: float | None = None
    tli: float | None = None
    one_factor_fits: bool | None = None
    loadings: dict[str, float]
    """By item id."""
    intervals: dict[str, Interval]
    """95% intervals of `omega` and, if they are not None, of `rmsea`, `cfi` and `tli`."""
    loading_intervals: dict[str, Interval] = Field({}, exclude=True)
    """95% intervals by item id. They appear only in the report's tables and figures."""

    @property
    def fit(self) -> OneFactorFit | None:
        """The goodness-of-fit fields, or None if they are undefined."""
        if self.one_factor_fits is None:
            return None
        return OneFactorFit.model_validate(self, from_attributes=True)


class ScalesResult(Frozen):
    instrument: ScaleAnalysis
    """All scored items together."""
    scales: dict[str, ScaleAnalysis]
    constant_items: list[str]
    skipped_scales: list[str]
    """Scales with too few items or respondents."""
    rows_left_out: int
