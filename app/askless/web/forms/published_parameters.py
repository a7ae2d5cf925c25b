"""The calibration form for published item parameters."""

from pydantic import ValidationError

from askless.calibrations.published.questions import QUESTIONS
from askless.calibrations.published.table import (
    ENGINE_NAME,
    Conventions,
    ParameterTable,
    build_file_error,
)
from askless.datasets.schemas import DatasetView
from askless.web.forms.calibration import CalibrationForm
from askless.web.forms.controls import Control
from askless.web.forms.form import FormData, JsonObject, get_first_value
from askless_engines.data.instrument import Instrument


def parse_parameter_table(data: FormData) -> ParameterTable | None:
    """Return the parsed file, which a hidden field carries so that an error does not lose it."""
    text = get_first_value(data, "parameter_table")
    try:
        return ParameterTable.model_validate_json(text) if text else None
    except ValidationError as error:
        raise build_file_error("The form's parameters are damaged. Upload them again.") from error


class PublishedCalibrationForm(CalibrationForm):
    """It offers only `irt`, and asks for each convention that the file does not state."""

    template_name = "console/calibration_published.html"

    def __init__(
        self,
        instrument: Instrument,
        dataset: DatasetView | None,
        table: ParameterTable,
        data: FormData | None = None,
    ) -> None:
        super().__init__(instrument, dataset, data)
        self.parameter_table = table
        del self.controls[f"options.{ENGINE_NAME}.model"]
        for name in table.resolve_conventions(Conventions()).list_unknown():
            question = QUESTIONS[name]
            control = Control(
                f"conventions.{name}",
                question.text,
                question.hint,
                choices=question.choices,
                required=True,
            )
            self.controls[control.name] = control
        if data is None:
            self.set_values({"aim": "estimate", "target": {"estimate": "theta"}})

    def _list_engine_names(self) -> list[str]:
        return [ENGINE_NAME]

    def _parse_engine_options(self, engine: str) -> JsonObject:
        answers = self.parse_values(self.get_controls("conventions.")).get("conventions", {})
        options = self.parameter_table.to_options(Conventions(**answers))
        return super()._parse_engine_options(engine) | options
