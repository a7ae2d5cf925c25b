"""The base class of every model that is stored or sent as JSON."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")

# A value that applies only in some cases. None is left out of the JSON.
Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]


class Frozen(BaseModel):
    """An immutable model. It rejects unknown fields, so a misspelt one cannot take a default."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
