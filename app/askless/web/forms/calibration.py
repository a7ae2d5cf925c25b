"""The form that requests a calibration."""

from collections.abc import Container, Sequence

from pydantic import ValidationError

from askless.calibrations.schemas import NewCalibration
from askless.datasets.schemas import DatasetView
from askless.http.errors import build_validation_error
from askless.web.forms.choices import build_column_choices, build_item_choices
from askless.web.forms.controls import CHOICE_REQUIRED_MESSAGE, Control, build_engine_controls
from askless.web.forms.form import Form, FormData, JsonObject, build_field_error
from askless.web.forms.targets import ESTIMATE_STOPPING_CONTROLS, EstimateFields, list_cutoff_fields
from askless_engines.config.request import (
    DEFAULT_FALSE_ALARM_RATE,
    DEFAULT_MISS_RATE,
    DEFAULT_SENSITIVITY,
    CalibrationRequest,
    Target,
)
from askless_engines.data.instrument import Instrument
from askless_engines.registry import get_capabilities, list_engine_choices

# The controls that apply to each value of the `aim` and `rule` radio buttons.
_CONTROL_NAMES_BY_TARGET = {
    "cutoffs": (),
    "outcome": ("target.outcome", "target.positive", "stopping.min_sensitivity"),
    "estimate": tuple(control.name for control in ESTIMATE_STOPPING_CONTROLS),
}
_CONTROL_NAMES_BY_RULE = {
    "bounds": ("stopping.max_miss_rate", "stopping.max_false_alarm_rate", "stopping.bound_method"),
    "certainty": ("stopping.certainty",),
    "length": ("stopping.mean_items",),
}
_COMMON_CONTROL_NAMES = (
    "name",
    "engine",
    "always_ask",
    "seed",
    "stopping.min_items",
    "stopping.max_items",
    "stopping.finish_positives",
)

NAME_CONTROL = Control("name", "Name for the calibration", "Optional. Lists and reports show it.")
_STOPPING_CONTROLS = (
    Control(
        "stopping.max_miss_rate",
        "Missed cases, at most (%)",
        "Of the people whom the full form would call positive.",
        "percent",
        default=DEFAULT_MISS_RATE,
    ),
    Control(
        "stopping.max_false_alarm_rate",
        "False alarms, at most (%)",
        "Of the people whom the full form would call negative.",
        "percent",
        default=DEFAULT_FALSE_ALARM_RATE,
    ),
    Control(
        "stopping.bound_method",
        "If there are too few responses to show these limits",
        "The report then shows the length of both choices.",
        choices={
            "exact": "Stop only when certain (exact)",
            "extrapolated": "Stop earlier, on an assumption (extrapolated)",
        },
        default="exact",
    ),
    Control("stopping.certainty", "Certainty (%)", "From 50 to 100.", "percent", required=True),
    Control("stopping.mean_items", "Items on average", kind="number", required=True),
    Control(
        "stopping.min_sensitivity",
        "Cases to find, at least (%)",
        f"Left blank, it aims to find {DEFAULT_SENSITIVITY:.0%} or more, but sets no limit.",
        "percent",
    ),
    Control("stopping.min_items", "Fewest items for any patient", "Optional.", "number"),
    Control(
        "stopping.max_items",
        "Most items for any patient",
        "Leave blank for no limit. A limit can leave patients with no result.",
        "number",
    ),
    Control(
        "stopping.finish_positives",
        "Give the full form after a positive result or an alert",
        "The clinician then gets the exact score of anyone who needs care.",
        "flag",
        default=False,
    ),
)


class CalibrationForm(Form):
    """It offers the engines that need data if there is a `dataset`, and the others if not."""

    template_name = "console/calibration_form.html"

    def __init__(
        self, instrument: Instrument, dataset: DatasetView | None, data: FormData | None = None
    ) -> None:
        self.instrument, self.dataset = instrument, dataset
        choices = list_engine_choices()
        self.engines = {name: choices[name] for name in self._list_engine_names()}
        self.cutoff_fields = list_cutoff_fields(instrument)
        self.estimate_fields = EstimateFields(instrument, tuple(self.engines))
        controls = [
            NAME_CONTROL,
            *self._build_target_controls(),
            *_STOPPING_CONTROLS,
            *self._build_general_controls(),
            *(control for name in self.engines for control in build_engine_controls(name)),
        ]
        super().__init__(controls, data)

    @property
    def action(self) -> str:
        """The URL that the form is submitted to."""
        source = (
            f"dataset={self.dataset.id}" if self.dataset else f"instrument={self.instrument.id}"
        )
        return f"/admin/calibrations/new?{source}"

    def set_request(self, request: CalibrationRequest) -> None:
        """Fill the controls from the request of an earlier calibration."""
        values = request.model_dump(mode="json", exclude={"target", "targets"})
        values["options"] = {request.engine: request.options}
        # An edit of the instrument may have added an item that must be asked.
        values["always_ask"] = [*(request.always_ask or ()), *self.instrument.always_ask]
        if request.engine not in self.engines:
            del values["engine"]
        if request.stopping.certainty:
            values["rule"] = "certainty"
        else:
            values["rule"] = "length" if request.stopping.mean_items else "bounds"
        self.set_values(values)
        self.set_targets(request.all_targets)

    def set_targets(self, targets: Sequence[Target]) -> None:
        """Fill the controls from `targets`, except those of a score that an edit has removed."""
        first = targets[0]
        self.set_values({"aim": first.kind, "target": first.model_dump(exclude={"labels"})})
        self.estimate_fields.set_targets(self, targets)
        fields_by_id = {fields.score.id: fields for fields in self.cutoff_fields}
        for target in targets:
            if fields := fields_by_id.get(target.score or next(iter(fields_by_id))):
                fields.set_target(self, target)

    def build_request(self) -> NewCalibration:
        """Return the request, ignoring the controls of radio buttons that are not selected."""
        target_kind = self._parse_choice("aim", _CONTROL_NAMES_BY_TARGET)
        rule = self._parse_choice("rule", _CONTROL_NAMES_BY_RULE)
        names = list(_CONTROL_NAMES_BY_TARGET[target_kind])
        # Even the full form misclassifies an outcome, so error bounds do not apply to one.
        if target_kind != "estimate" and (target_kind, rule) != ("outcome", "bounds"):
            names += _CONTROL_NAMES_BY_RULE[rule]
        names += _COMMON_CONTROL_NAMES
        values = self.parse_values(self.controls[name] for name in names)
        if target_kind == "cutoffs":
            values |= _build_target_fields(self._parse_cutoff_targets())
        elif target_kind == "estimate":
            values |= _build_target_fields(self.estimate_fields.parse_targets(self))
        values["options"] = self._parse_engine_options(self._parse_choice("engine", self.engines))
        if self.dataset:
            values["dataset"] = self.dataset.id
        return NewCalibration(**values, instrument=self.instrument.id)

    def _list_engine_names(self) -> list[str]:
        has_data = self.dataset is not None
        names = list_engine_choices()
        return [name for name in names if get_capabilities(name).needs_data == has_data]

    def _parse_cutoff_targets(self) -> list[Target]:
        targets = [fields.parse_target(self) for fields in self.cutoff_fields]
        if not any(targets):
            name = f"{self.cutoff_fields[0].prefix}.cutoffs"
            raise build_field_error({name: "Give a cutoff for at least one score."})
        return [target for target in targets if target]

    def _parse_choice(self, name: str, allowed_values: Container[str]) -> str:
        if (value := self.get_text(name)) not in allowed_values:
            raise build_field_error({name: CHOICE_REQUIRED_MESSAGE})
        return value

    def _parse_engine_options(self, engine: str) -> JsonObject:
        values = self.parse_values(self.get_controls(f"options.{engine}."))
        options: JsonObject = values.get("options", {}).get(engine, {})
        try:
            self.engines[engine].options.model_validate(options)
        except ValidationError as error:
            # Prefix each error's location, so that it matches the name of a control.
            raise build_validation_error(
                {**details, "loc": ("options", engine, *details["loc"])}
                for details in error.errors()
            ) from error
        return options

    def _build_target_controls(self) -> list[Control]:
        return [
            Control("aim", "What should the screener tell?", default="cutoffs"),
            *(control for fields in self.cutoff_fields for control in fields.build_controls()),
            *self.estimate_fields.build_controls(),
            Control(
                "target.outcome",
                "Column",
                choices=build_column_choices(self.dataset),
                required=True,
            ),
            Control(
                "target.positive",
                "Value that marks a case",
                "Left empty, it is 1 where the others are 0.",
                kind="code",
            ),
        ]

    def _build_general_controls(self) -> list[Control]:
        return [
            Control("rule", "When should it stop asking?", default="bounds"),
            Control("engine", "Engine", default=next(iter(self.engines)), required=True),
            Control(
                "always_ask",
                "Items that every patient is asked",
                "Keep any item that can raise an alert.",
                is_list=True,
                choices=build_item_choices(self.instrument),
                default=list(self.instrument.always_ask),
            ),
            Control("seed", "Seed", "The same seed gives the same result.", "number", default=0),
        ]


def _build_target_fields(targets: Sequence[Target]) -> JsonObject:
    return {"target": targets[0]} if len(targets) == 1 else {"targets": targets}
