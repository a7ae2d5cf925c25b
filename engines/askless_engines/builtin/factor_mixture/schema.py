"""The options and the stored model of `factor_mixture`."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from askless_engines.core.arrays import Floats
from askless_engines.data.instrument import MAX_ITEMS, MAX_OPTIONS
from askless_engines.frozen import Frozen, Omittable

MAX_COMPONENTS = 12
MAX_FACTORS = 32

# The limits keep an imported model's arithmetic finite. A fitted model is far within them.
_Value = Annotated[float, Field(ge=-1e12, le=1e12)]
_Scale = Annotated[float, Field(ge=1e-6, le=1e12)]
_Weight = Annotated[float, Field(ge=1e-12, le=1)]
_Loading = Annotated[float, Field(ge=-10, le=10)]


class FactorMixtureOptions(Frozen):
    components: int | None = Field(None, ge=1, le=MAX_COMPONENTS)
    """The number of groups of respondents; by default 3 to 7, or 1 for an outcome."""
    factors: int | None = Field(None, ge=1, le=MAX_FACTORS)
    """The number of factors; by default a quarter of the number of items, and at most 24."""


class MixtureParameters(NamedTuple):
    """A mixture of multivariate t distributions that share one correlation matrix.

    That matrix is `loadings @ loadings.T + diag(unique_variances)`.
    """

    weights: Floats
    """Shape (component_count,)."""
    means: Floats
    """Shape (component_count, item_count), as is `deviations`."""
    deviations: Floats
    loadings: Floats
    """Shape (item_count, factor_count)."""
    unique_variances: Floats
    """Shape (item_count,)."""


class StoredItem(Frozen):
    values: tuple[_Value, ...] = Field(min_length=1, max_length=MAX_OPTIONS)
    """The number that stands for each option. If all are equal, the model ignores the item."""
    means: tuple[_Value, ...]
    """One for each component, as are `deviations`."""
    deviations: tuple[_Scale, ...]
    loadings: tuple[_Loading, ...] = Field(min_length=1, max_length=MAX_FACTORS)
    unique_variance: float = Field(ge=1e-3, le=10)


class RiskScore(Frozen):
    """The log odds of an outcome, as a linear function of the values of all items."""

    intercept: _Value
    slopes: tuple[_Value, ...]


class StoredMixture(Frozen):
    """A `factor_mixture` model in its stored form."""

    weights: tuple[_Weight, ...] = Field(min_length=1, max_length=MAX_COMPONENTS)
    items: tuple[StoredItem, ...] = Field(min_length=1, max_length=MAX_ITEMS)
    risk: Omittable[RiskScore] = None

    @classmethod
    def from_parameters(
        cls, parameters: MixtureParameters, values: list[tuple[float, ...]], risk: RiskScore | None
    ) -> Self:
        items = [
            StoredItem(
                values=item_values,
                means=parameters.means[:, index].tolist(),
                deviations=parameters.deviations[:, index].tolist(),
                loadings=parameters.loadings[index].tolist(),
                unique_variance=parameters.unique_variances[index],
            )
            for index, item_values in enumerate(values)
        ]
        return cls(weights=parameters.weights.tolist(), items=items, risk=risk)

    @property
    def factor_count(self) -> int:
        return len(self.items[0].loadings)

    def to_parameters(self) -> MixtureParameters:
        return MixtureParameters(
            weights=np.array(self.weights) / sum(self.weights),
            means=np.array([item.means for item in self.items]).T,
            deviations=np.array([item.deviations for item in self.items]).T,
            loadings=np.array([item.loadings for item in self.items]),
            unique_variances=np.array([item.unique_variance for item in self.items]),
        )

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        expected = len(self.weights), len(self.weights), self.factor_count
        for index, item in enumerate(self.items):
            actual = len(item.means), len(item.deviations), len(item.loadings)
            if actual != expected:
                raise ValueError(
                    f"`means`, `deviations` and `loadings` of item {index} must have the lengths "
                    f"{expected}, got {actual}"
                )
        if self.risk is not None and len(self.risk.slopes) != len(self.items):
            raise ValueError(
                f"`risk` must have {len(self.items)} `slopes`, got {len(self.risk.slopes)}"
            )
        return self
