"""Form controls, which convert between submitted text and typed values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from pydantic import BaseModel

from askless.parameters.introspection import Parameter, list_parameters
from askless.parameters.parsing import REQUIRED_MESSAGE, parse_code, parse_number
from askless.tabular.text import cell_to_text
from askless.web.labels import format_label
from askless_engines.registry import list_engine_choices
from askless_engines.report.formatting import format_limit

Kind = Literal["text", "date", "number", "percent", "code", "flag"]
Choices = Mapping[str, str]  # label by value

CHOICE_REQUIRED_MESSAGE = "Make a choice here."
# These are between 0 and 1, but not rates: reports print an AUC as a plain number.
_PLAIN_NUMBER_NAMES = ("tolerance",)
_LIMIT_IN_MESSAGE = re.compile(r"(?:(?<=than )|(?<=equal to ))\d+(?:\.\d+)?(?=\.$)")


@dataclass(frozen=True)
class Control:
    name: str
    """The field's dotted path in the request, such as `stopping.max_items`."""
    label: str
    hint: str = ""
    kind: Kind = "text"
    """A `code` is parsed as a number if it is numeric, and otherwise as text."""
    is_list: bool = False
    """Without `choices`, newlines separate text values and commas separate numbers."""
    choices: Choices | None = None
    default: Any = None
    required: bool = False
    rows: int = 1
    accepts_list: bool = False
    """Whether a text area follows the choice. Names entered there override the choice."""

    @property
    def _is_delimited(self) -> bool:
        return self.is_list and self.choices is None

    def parse_value(self, texts: Sequence[str]) -> Any:
        """Return the value of the submitted `texts`, or None if they are blank.

        Raises:
            ValueError: With a message for the user, if the value is invalid or missing.
        """
        if self.kind == "flag":
            return bool(texts)
        if self.accepts_list and (names := " ".join(texts[1:]).replace(",", " ").split()):
            return names
        values = [self._parse_scalar(text) for text in self._split_texts(texts) if text.strip()]
        if self.required and not values:
            raise ValueError(REQUIRED_MESSAGE if self.choices is None else CHOICE_REQUIRED_MESSAGE)
        if values:
            return values if self.is_list else values[0]
        # A cleared list must override a non-empty default, which None would not.
        return [] if self.is_list and self.default else None

    def format_value(self, value: Any) -> list[str]:
        """Return the texts that `parse_value` converts to `value`."""
        if self.kind == "flag":
            return ["on"] if value else []
        if self.accepts_list and isinstance(value, list):
            return [self.default, "\n".join(value)]
        values = value if isinstance(value, list | tuple) else [value]
        texts = [self._format_scalar(scalar) for scalar in values if scalar is not None]
        if self._is_delimited:
            separator = "\n" if self.kind == "text" else ", "
            return [separator.join(texts)]
        return texts

    def format_default(self) -> list[str]:
        return self.format_value(self.default)

    def format_error(self, message: str) -> str:
        """Return a validation `message` with its limit in this control's unit."""
        if self.kind != "percent":
            return message
        return _LIMIT_IN_MESSAGE.sub(lambda match: format_limit(float(match[0])), message)

    def _split_texts(self, texts: Sequence[str]) -> Sequence[str]:
        if not self._is_delimited:
            return texts
        separator = "\n" if self.kind == "text" else r"[,;\s]"
        return [part for text in texts for part in re.split(separator, text)]

    def _parse_scalar(self, text: str) -> Any:
        match self.kind:
            case "number":
                return parse_number(text)
            case "code":
                return parse_code(text)
            case "percent":
                return _parse_percentage(text)
        return text if self.choices else text.strip()

    def _format_scalar(self, value: Any) -> str:
        return cell_to_text(round(value * 100.0, 8) if self.kind == "percent" else value)


def _parse_percentage(text: str) -> float:
    """Convert a percentage, with or without its sign, to a proportion."""
    percentage = parse_number(text.strip().removesuffix("%"))
    if not 0 <= percentage <= 100:
        raise ValueError("Type a percentage between 0 and 100.")
    return round(percentage / 100, 10)


PERIOD_CONTROLS = (
    Control("since", "From (UTC)", kind="date"),
    Control("until", "To (UTC)", kind="date"),
)


def build_model_controls(
    model: type[BaseModel], choices_by_field: Mapping[str, Choices] = {}, prefix: str = ""
) -> list[Control]:
    """Return a control for each field of `model`, with `prefix` before its name.

    `choices_by_field` supplies the choices that depend on stored data. A field that accepts any
    JSON object gets no control, because the model does not describe its keys.
    """
    return [
        _build_control(parameter, choices_by_field, prefix)
        for parameter in list_parameters(model)
        if parameter.kind != "object"
    ]


def _build_control(
    parameter: Parameter, choices_by_field: Mapping[str, Choices], prefix: str
) -> Control:
    control = Control(
        name=prefix + parameter.name,
        label=format_label(parameter.name),
        hint=parameter.description,
        kind=cast(Kind, parameter.kind),
        is_list=parameter.is_list,
        choices={value: format_label(value) for value in parameter.enum_values}
        or choices_by_field.get(parameter.name.rpartition(".")[2]),
        default=parameter.default,
        required=parameter.required,
        accepts_list=parameter.accepts_list,
    )
    if not parameter.is_proportion or parameter.name in _PLAIN_NUMBER_NAMES:
        return control
    hint = re.sub(r",? from 0 to 1\b", "", control.hint)
    return replace(control, kind="percent", label=f"{control.label} (%)", hint=hint)


def build_engine_controls(engine: str) -> list[Control]:
    return build_model_controls(list_engine_choices()[engine].options, prefix=f"options.{engine}.")
