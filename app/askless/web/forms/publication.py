"""The form that publishes a calibration or a recommendation under a screener name."""

from collections.abc import Sequence
from typing import NamedTuple

from askless.database.transaction import Transaction
from askless.instruments.self_harm import find_unalerted_self_harm_items
from askless.screeners.comparison import Candidate, compare_with_candidate, describe_candidate
from askless.screeners.schemas import PublicationOptions, ScreenerComparison, ScreenerView
from askless.web.forms.choices import list_all_screeners
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, build_field_error
from askless_engines.data.instrument import Instrument, Name
from askless_engines.runtime.verdict import Verdict

NEW_SCREENER = "(new)"
SUGGESTED_FULL_FORM_SHARE = 0.05

_NAME_CONTROLS = (
    Control("screener", "Publish it as", default=NEW_SCREENER),
    Control(
        "name",
        "Name of the new screener",
        "Such as phq9-adults, with no spaces. Staff choose it by this name.",
    ),
)


class Risk(NamedTuple):
    """A check that the publication fails, unless the administrator accepts it."""

    title: str
    control: Control
    """A check box, named as the field of `PublicationOptions` that it sets."""
    advice: str


class Replacement(NamedTuple):
    screener: ScreenerView
    comparison: ScreenerComparison


class PublishForm(Form):
    """Replacing a live screener is an explicit choice, never the result of a typed name."""

    def __init__(
        self, tx: Transaction, candidate: Candidate, risks: Sequence[Risk], data: FormData | None
    ) -> None:
        self.risks, self.description = risks, describe_candidate(candidate)
        screeners = list_all_screeners(tx, include_retired=True)
        screeners.sort(key=lambda screener: screener.instrument != candidate.instrument.id)
        self.replacements = {
            screener.name: Replacement(
                screener, compare_with_candidate(tx, screener.name, candidate)
            )
            for screener in screeners
        }
        share_controls = [
            build_share_control(f"share:{screener.name}", screener) for screener in screeners
        ]
        share_controls.append(build_share_control(f"share:{NEW_SCREENER}"))
        controls = [*_NAME_CONTROLS, *share_controls, *(risk.control for risk in risks)]
        super().__init__(controls, data)
        self.data.setdefault("screener", [NEW_SCREENER])

    def parse_screener_name(self) -> str:
        if replacement := self.replacements.get(self.get_text("screener")):
            self._require_current(replacement.screener)
            return replacement.screener.name
        name = self.validate_field("name", Name)
        if name in self.replacements:
            raise build_field_error(
                {"name": "A screener has this name. Choose another, or replace it below."}
            )
        return name

    def parse_options(self) -> PublicationOptions:
        """Return the options. Reject the form unless every risk that it lists is accepted."""
        if advice := {
            risk.control.name: risk.advice
            for risk in self.risks
            if not self.get_text(risk.control.name)
        }:
            raise build_field_error(advice)
        accepted = {risk.control.name: True for risk in self.risks}
        return PublicationOptions(**accepted, full_form_share=self._parse_share())

    @staticmethod
    def format_version(screener: ScreenerView) -> str:
        """Return a text that changes with each publication and retirement of `screener`."""
        return (screener.retired_at or screener.published_at).isoformat()

    def _parse_share(self) -> float | None:
        choice = self.get_text("screener")
        name = f"share:{choice if choice in self.replacements else NEW_SCREENER}"
        try:
            share: float | None = self.controls[name].parse_value(self.data.get(name, ()))
        except ValueError as error:
            raise build_field_error({name: str(error)}) from error
        return share

    def _require_current(self, screener: ScreenerView) -> None:
        """Reject a page whose comparison was with a state that the screener no longer has."""
        if self.get_text(f"version:{screener.name}") not in ("", self.format_version(screener)):
            message = (
                f"{screener.name} was published or retired since this page was opened. "
                "Check what changes now, and publish again."
            )
            raise build_field_error({"screener": message})


def build_share_control(name: str, screener: ScreenerView | None = None) -> Control:
    """Build the control of the full-form share. It suggests one if `screener` has none."""
    hint = (
        "Drawn at random, whatever the patient answers. Only these show the live error rates, "
        "which drift when patients differ from the sample."
    )
    current_share = screener.full_form_share if screener else None
    if current_share == 0:
        hint += " It is 0% now."
    label = "Sessions that get the full form (%)"
    return Control(name, label, hint, "percent", default=current_share or SUGGESTED_FULL_FORM_SHARE)


def list_alert_risks(instrument: Instrument, skippable_item_ids: Sequence[str] = ()) -> list[Risk]:
    """Return the risk that a patient finishes without an alert, if there is one."""
    clauses = [
        f"{instrument.describe_items([item_id])}, about suicide or self-harm, raises no alert"
        for item_id in find_unalerted_self_harm_items(instrument)
    ]
    if skippable_item_ids:
        clauses.append(
            f"a session can end without asking {instrument.describe_items(skippable_item_ids)}"
        )
    if not clauses:
        return []
    label = f"I accept that {', and that '.join(clauses)}"
    hint = "A patient at risk could then finish without raising an alert."
    advice = "Accept this, or calibrate again with these items alerting and always asked."
    return [
        Risk("It can miss an alert", Control("allow_skipped_alerts", label, hint, "flag"), advice)
    ]


def list_bound_risks(verdict: Verdict) -> list[Risk]:
    """Return the risk that a calibration breaks its bounds, if it does."""
    if not verdict.blocks_publication:
        return []
    label = "I accept that it does not meet the limits that were set"
    control = Control("accept_unmet_bounds", label, verdict.summary, "flag")
    return [
        Risk(
            verdict.headline,
            control,
            f"{verdict.next_step} To publish it anyway, accept this.",
        )
    ]
