"""The controls of the calibration form that set targets on the instrument's scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from askless.http.errors import build_validation_error
from askless.sessions.decisions import get_score_title
from askless.sessions.wording import format_score
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, build_field_error
from askless_engines.config.request import Target
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument, Score, localize_text
from askless_engines.data.projection import ScoreProjection
from askless_engines.registry import get_capabilities
from askless_engines.runtime.validation import resolve_target

_INHERITED_FIELDS = ("cutoffs", "labels")
_METRIC_LABELS = {"sum": "The full score", "theta": "A T-score, by item response theory"}

ESTIMATE_STOPPING_CONTROLS = (
    Control(
        "stopping.max_standard_error",
        "Standard error, at most",
        "In points of the score. For a T-score it is in theta: 0.3 is 3 T-score points.",
        "number",
    ),
    Control(
        "stopping.min_variance_reduction",
        "Gain from one more item, at least",
        "Stop when no item would lower the estimate's variance by this much.",
        "number",
    ),
    Control(
        "stopping.min_items_per_scale",
        "Items from each scale, at least",
        "Keeps the content balanced, where the items have scales.",
        "number",
    ),
)


@dataclass(frozen=True)
class CutoffFields:
    """The cutoffs and band names of one score. Among several scores, a blank leaves one out."""

    instrument: Instrument
    score: Score
    index: int | None  # None for an instrument's only score

    @property
    def prefix(self) -> str:
        return "target" if self.index is None else f"targets.{self.index}"

    @property
    def hidden_names(self) -> dict[str, str]:
        """For each field, the hidden input that holds what was copied into it."""
        suffix = "" if self.index is None else f".{self.index}"
        return {field: f"inherited_{field}{suffix}" for field in _INHERITED_FIELDS}

    def build_controls(self) -> list[Control]:
        low, high = map(format_score, ScoreProjection(self.instrument, self.score.id).score_range)
        side, end = ("more", "lowest") if self.score.direction == "high" else ("less", "highest")
        is_only = self.index is None
        suffix = "" if is_only else f" for {get_score_title(self.score)}"
        example = " For severity bands give several, such as 5, 10, 15." if is_only else ""
        return [
            Control(
                f"{self.prefix}.cutoffs",
                f"Cutoff{suffix}",
                f"Scores run from {low} to {high}; this score or {side} is a positive screen."
                + example,
                "number",
                is_list=True,
                required=is_only,
            ),
            Control(
                f"{self.prefix}.labels",
                f"Band names{suffix}",
                f"One more than there are cutoffs, {end} first, one to a line. Optional.",
                is_list=True,
            ),
        ]

    def set_target(self, form: Form, target: Target) -> None:
        labels = [localize_text(label) for label in target.labels]
        form.set_values({"cutoffs": target.cutoffs, "labels": labels}, f"{self.prefix}.")
        for field, name in self.hidden_names.items():
            form.data[name] = form.data[f"{self.prefix}.{field}"]

    def parse_target(self, form: Form) -> Target | None:
        """Return the target, or None if its controls are blank. Errors name these controls."""
        values = form.parse_values(form.get_controls(*self._get_control_names()))
        for key in self.prefix.split("."):
            values = values.get(key, {})
        if not values:
            return None
        if values.get("labels"):
            self._confirm_inherited_labels(form)
        try:
            score_id = None if self.index is None else self.score.id
            return resolve_target(Target(**values, score=score_id), self.instrument)
        except ValidationError as error:
            raise build_validation_error(
                {**details, "loc": (*self.prefix.split("."), *(details["loc"] or ["cutoffs"]))}
                for details in error.errors()
            ) from error
        except InputError as error:
            raise build_field_error({f"{self.prefix}.cutoffs": str(error)}) from error

    def _get_control_names(self) -> list[str]:
        return [f"{self.prefix}.{field}" for field in _INHERITED_FIELDS]

    def _confirm_inherited_labels(self, form: Form) -> None:
        """Reject, once, band names that were copied with other cutoffs and may now be false."""
        cutoffs_name, labels_name = self._get_control_names()
        cutoffs, labels = map(form.get_text, self.hidden_names.values())
        is_unedited = labels.split() == form.get_text(labels_name).split()
        if is_unedited and cutoffs != form.get_text(cutoffs_name).strip():
            del form.data[self.hidden_names["labels"]]
            message = (
                f"These names were copied from a calibration at {cutoffs}. Change them to fit the "
                "new cutoff, or calibrate again to keep them."
            )
            raise build_field_error({labels_name: message})


@dataclass(frozen=True)
class EstimateFields:
    """The metric and the scores of targets that only estimate."""

    instrument: Instrument
    engine_names: tuple[str, ...]

    @property
    def metric_choices(self) -> dict[str, str]:
        """The metrics that one of the engines can estimate. Without any, the form hides these."""
        metrics = {each for name in self.engine_names for each in get_capabilities(name).estimates}
        return {metric: label for metric, label in _METRIC_LABELS.items() if metric in metrics}

    def build_controls(self) -> list[Control]:
        titles = {score.id: get_score_title(score) for score in self.instrument.resolved_scores}
        return [
            Control(
                "target.estimate",
                "Report",
                choices=self.metric_choices,
                default="sum",
                required=True,
            ),
            Control(
                "estimated_scores",
                "Scores to estimate",
                is_list=True,
                choices=titles,
                default=list(titles),
                required=True,
            ),
            *ESTIMATE_STOPPING_CONTROLS,
        ]

    def set_targets(self, form: Form, targets: Sequence[Target]) -> None:
        if targets[0].estimate:
            default_id = self.instrument.get_score().id
            form.data["estimated_scores"] = [target.score or default_id for target in targets]

    def parse_targets(self, form: Form) -> list[Target]:
        metric = form.parse_values(form.get_controls("target.estimate"))["target"]["estimate"]
        if len(self.instrument.scores) <= 1:
            return [Target(estimate=metric)]
        score_ids = form.parse_values(form.get_controls("estimated_scores"))["estimated_scores"]
        if metric == "theta" and len(score_ids) > 1:
            raise build_field_error({"estimated_scores": "A T-score is for one score. Tick one."})
        return [Target(estimate=metric, score=score_id) for score_id in score_ids]


def list_cutoff_fields(instrument: Instrument) -> list[CutoffFields]:
    scores = instrument.resolved_scores
    return [
        CutoffFields(instrument, score, index if len(scores) > 1 else None)
        for index, score in enumerate(scores)
    ]
