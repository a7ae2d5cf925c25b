"""The options and the stored model of `irt`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from askless_engines.builtin.lscat.model import SelectionRule
from askless_engines.contract import Json
from askless_engines.data.instrument import MAX_ITEMS, MAX_OPTIONS, Name
from askless_engines.frozen import Frozen, Omittable
from askless_engines.latent.graded_model import GradedModel
from askless_engines.latent.item_response import NODES, ItemResponseModel, ModelName
from askless_engines.latent.partial_credit_model import PartialCreditModel
from askless_engines.latent.published import ItemParameters
from askless_engines.latent.theta import ThetaSelection

IrtSelection = Literal[SelectionRule, ThetaSelection]


class IrtOptions(Frozen):
    selection: IrtSelection = "entropy"
    """`entropy` and `shift` select for the target: by its result, as `lscat` does, or by the
    expected variance of its estimate. The others select for theta: by Fisher information at the
    estimate, by its posterior mean, or by the expected posterior variance."""
    model: ModelName = "graded"
    """The graded response model, or the generalised partial credit model. For an item with two
    options, both are the two-parameter logistic model."""
    parameters: Omittable[dict[Name, ItemParameters]] = Field(None, max_length=MAX_ITEMS)
    """Published `a` and `b` by item id, on the logistic metric. Nothing is then fitted."""


class StandardErrors(Frozen):
    """The standard errors of an item's parameters."""

    a: float
    b: tuple[float, ...] = Field(max_length=MAX_OPTIONS)


class StoredIrt(Frozen):
    """An `irt` model in its stored form. It has either `graded` or `partial_credit`."""

    classes: int = len(NODES)
    log_likelihood: float | None
    """None for published parameters."""
    selection: IrtSelection
    graded: Omittable[GradedModel] = None
    partial_credit: Omittable[PartialCreditModel] = None
    parameters: Json = {}
    """`a` and `b` by item id. They are informational, so loading does not validate them."""
    standard_errors: dict[Name, StandardErrors] = Field({}, max_length=MAX_ITEMS)

    @classmethod
    def from_model(cls, model: ItemResponseModel, options: IrtOptions) -> Self:
        fields = {"log_likelihood": model.log_likelihood, "selection": options.selection}
        return cls.model_validate(fields | {options.model: model})

    @property
    def item_model(self) -> ItemResponseModel:
        """The one model that is stored."""
        (model,) = (each for each in (self.graded, self.partial_credit) if each is not None)
        return model

    @model_validator(mode="after")
    def _check_single_model(self) -> Self:
        if (self.graded is None) == (self.partial_credit is None):
            raise ValueError("the model must have exactly one of `graded` and `partial_credit`")
        return self
