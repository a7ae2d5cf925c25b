"""Item parameters as a file gives them, and their conversion to the options of `irt`."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError

from askless_engines.core.errors import InputError
from askless_engines.data.instrument import MAX_ITEMS, MAX_OPTIONS, Name
from askless_engines.frozen import Frozen
from askless_engines.latent.item_response import ModelName
from askless_engines.latent.published import ItemParameters

ENGINE_NAME = "irt"

ParameterForm = Literal["threshold", "intercept"]
Scaling = Literal["logistic", "normal"]
ConventionName = Literal["model", "form", "scaling"]

_SCALING_CONSTANTS = {"logistic": 1.0, "normal": 1.7}


class Conventions(Frozen):
    """How to interpret the numbers. A field is None while it is unknown."""

    model: ModelName | None = None
    form: ParameterForm | None = None
    """`threshold` for a (theta - b), and `intercept` for a theta + d."""
    scaling: Scaling | None = None
    """`normal` if the formula multiplies by 1.7."""

    def list_unknown(self) -> list[ConventionName]:
        names: tuple[ConventionName, ...] = ("model", "form", "scaling")
        return [name for name in names if getattr(self, name) is None]


class ParameterRow(Frozen):
    slope: float
    locations: Annotated[tuple[float, ...], Field(min_length=1, max_length=MAX_OPTIONS)]
    """Thresholds or intercepts. Partial credit intercepts are cumulative, as in mirt."""


class ParameterTable(Frozen):
    """The rows of a file that belong to an instrument, by item id."""

    rows: dict[Name, ParameterRow] = Field(min_length=1, max_length=MAX_ITEMS)
    conventions: Conventions
    """Those that the file states."""
    unused_row_count: int = 0

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        """Build the table that `to_options` converts to these validated options."""
        rows = {
            item_id: ParameterRow(slope=item["a"], locations=item["b"])
            for item_id, item in options["parameters"].items()
        }
        conventions = Conventions(model=options["model"], form="threshold", scaling="logistic")
        return cls(rows=rows, conventions=conventions)

    def describe_rows(self) -> str:
        unused = (
            f" Rows that name no item: {self.unused_row_count:,}." if self.unused_row_count else ""
        )
        return f"Items with parameters: {len(self.rows)}.{unused}"

    def resolve_conventions(self, given: Conventions) -> Conventions:
        """Add `given` to the file's conventions, or raise `InputError` if they disagree."""
        stated = self.conventions.model_dump(exclude_none=True)
        for name, value in given.model_dump(exclude_none=True).items():
            if stated.setdefault(name, value) != value:
                raise build_file_error(f"The file's {name} is {stated[name]}, not {value}.")
        if all(len(row.locations) == 1 for row in self.rows.values()):
            stated.setdefault("model", "graded")  # With two categories, the models are equal.
        return Conventions(**stated)

    def to_options(self, given: Conventions) -> dict[str, Any]:
        """Return the `model` and `parameters` options, or raise `InputError`."""
        conventions = self.resolve_conventions(given)
        if unknown := conventions.list_unknown():
            raise build_file_error(f"The file does not state its {' or '.join(unknown)}.")
        parameters = {
            item_id: _convert_row(item_id, row, conventions).model_dump(mode="json")
            for item_id, row in self.rows.items()
        }
        return {"model": conventions.model, "parameters": parameters}


def build_file_error(message: str) -> InputError:
    return InputError("invalid_parameters", message)


def _convert_row(item_id: str, row: ParameterRow, conventions: Conventions) -> ItemParameters:
    if row.slope == 0:
        raise build_file_error(f"Item {item_id} has a slope of 0, which defines no thresholds.")
    thresholds = list(row.locations)
    if conventions.form == "intercept":
        if conventions.model == "partial_credit":
            thresholds = [high - low for low, high in pairwise([0.0, *thresholds])]
        thresholds = [-intercept / row.slope for intercept in thresholds]
    slope = row.slope * _SCALING_CONSTANTS[conventions.scaling or "logistic"]
    try:
        return ItemParameters(a=slope, b=thresholds)
    except ValidationError as error:
        detail = error.errors()[0]
        raise build_file_error(
            f"Item {item_id} has {detail['loc'][0]} = {detail['input']}. {detail['msg']}: "
            "the parameters must be for a theta with mean 0 and standard deviation 1."
        ) from error
