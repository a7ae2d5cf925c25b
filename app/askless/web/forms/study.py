"""The form for a study, generated from the request model of its kind."""

from dataclasses import replace
from typing import cast, get_args

from pydantic import BaseModel

from askless.datasets.schemas import DatasetView
from askless.sessions.decisions import get_score_title
from askless.studies.schemas import NewStudy
from askless.web.forms.choices import build_column_choices, build_item_choices
from askless.web.forms.controls import Choices, Control, build_engine_controls, build_model_controls
from askless.web.forms.form import Form, FormData, JsonObject
from askless.web.labels import format_label
from askless_engines.data.instrument import Instrument
from askless_engines.registry import engine_names

REQUEST_MODELS: dict[str, type[BaseModel]] = {
    model.model_fields["kind"].default: model for model in get_args(get_args(NewStudy)[0])
}

# These controls define the study, so they are shown first. The other options have defaults.
_PRIMARY_CONTROL_NAMES = (
    "calibration",
    "method",
    "target.score",
    "target.cutoffs",
    "target.outcome",
    "target.positive",
    "outcome",
    "positive",
    "by",
    "group",
    "validation_dataset",
)
_FALLBACK_HINTS = {
    "validation_dataset": "Other people to test on. By default, part of the dataset is held back.",
    "calibration": "The one to test, from those of this dataset's instrument.",
    "target.outcome": "In place of cutoffs: a kept column to predict.",
}


class StudyForm(Form):
    def __init__(
        self,
        kind: str,
        dataset: DatasetView,
        instrument: Instrument,
        record_choices: dict[str, Choices],
        data: FormData | None = None,
    ) -> None:
        """`record_choices` has the choices for `calibration` and `validation_dataset`."""
        self.kind, self.dataset = kind, dataset
        controls = _build_controls(kind, _build_field_choices(dataset, instrument) | record_choices)
        hidden_names = ("dataset",) if len(instrument.scores) > 1 else ("dataset", "target.score")
        super().__init__(
            (
                replace(control, hint=control.hint or _FALLBACK_HINTS.get(control.name, ""))
                for control in controls
                if control.name not in hidden_names
            ),
            data,
        )

    @property
    def primary_controls(self) -> list[Control]:
        required_names = (name for name, control in self.controls.items() if control.required)
        names = dict.fromkeys([*_PRIMARY_CONTROL_NAMES, *required_names])
        return [self.controls[name] for name in names if name in self.controls]

    @property
    def secondary_controls(self) -> list[Control]:
        excluded = [*self.primary_controls, *self.get_controls("options.")]
        return [control for control in self.controls.values() if control not in excluded]

    @property
    def controls_by_engine(self) -> dict[str, list[Control]]:
        return {engine: self.get_controls(f"options.{engine}.") for engine in engine_names()}

    @property
    def has_no_outcome_choices(self) -> bool:
        outcome = self.controls.get("outcome")
        return bool(outcome and outcome.required and not outcome.choices)

    def build_request(self) -> NewStudy:
        # An empty target gives a more specific validation error than a missing one.
        defaults: JsonObject = {"target": {}} if self.get_controls("target.") else {}
        values = defaults | self.parse_values() | {"dataset": self.dataset.id}
        return cast(NewStudy, REQUEST_MODELS[self.kind].model_validate(values))


def list_percent_names(kind: str) -> list[str]:
    """Return the dotted names of the options that the form of `kind` takes as percentages."""
    return [control.name for control in _build_controls(kind, {}) if control.kind == "percent"]


def _build_controls(kind: str, choices_by_field: dict[str, Choices]) -> list[Control]:
    controls = build_model_controls(REQUEST_MODELS[kind], choices_by_field)
    if "options" in REQUEST_MODELS[kind].model_fields:
        for engine in engine_names():
            controls += build_engine_controls(engine)
    return controls


def _build_field_choices(dataset: DatasetView, instrument: Instrument) -> dict[str, Choices]:
    items, columns = build_item_choices(instrument), build_column_choices(dataset)
    return {
        **dict.fromkeys(("items", "rival_items", "always_ask"), items),
        **dict.fromkeys(("outcome", "rival_column", "covariates", "by", "group"), columns),
        **{name: {**items, **columns} for name in ("predictors", "standardize")},
        "score": {score.id: get_score_title(score) for score in instrument.resolved_scores},
        "engines": {name: format_label(name) for name in engine_names()},
    }
