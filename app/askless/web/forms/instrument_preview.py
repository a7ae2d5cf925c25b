"""The editor's preview, which scores sample answers with the unsaved instrument."""

from typing import NamedTuple

from askless.sessions.wording import format_score
from askless.web.forms.instrument import InstrumentForm
from askless_engines.data.instrument import Instrument, Item, Score, localize_text
from askless_engines.data.score_values import Scorer, ScoreValue

_DECLINED = "declined"
_PLACEHOLDER_ID = "preview"


class SampleItem(NamedTuple):
    item: Item
    name: str
    """The name of its select element."""
    choices: dict[str, str]
    is_enabled: bool


class Preview(NamedTuple):
    items: list[SampleItem]
    scores: list[tuple[Score, ScoreValue]]
    alerting_item_ids: list[str]


def build_preview(form: InstrumentForm) -> Preview:
    """Score the form's sample answers. An answer that is no longer an option counts as none."""
    # A draft has no name until it is saved.
    instrument = InstrumentForm(form.data | {"id": [_PLACEHOLDER_ID]}).build_instrument()
    samples, answers = [], dict[str, int | None]()
    for index, item in enumerate(instrument.items):
        name, condition = f"items.{index}.sample", item.enable_when
        is_enabled = condition is None or answers.get(condition.item) in condition.values
        values = {str(value): value for value in item.values} | {_DECLINED: None}
        if is_enabled and form.get_text(name) in values:
            answers[item.id] = values[form.get_text(name)]
        samples.append(SampleItem(item, name, _list_choices(item), is_enabled))
    alerting_ids = [i.id for i in instrument.items if answers.get(i.id) in i.alert_values]
    return Preview(samples, _evaluate_scores(instrument, answers), alerting_ids)


def _evaluate_scores(
    instrument: Instrument, answers: dict[str, int | None]
) -> list[tuple[Score, ScoreValue]]:
    pairs = zip(
        instrument.resolved_scores, Scorer(instrument).evaluate_scores(answers), strict=True
    )
    return [(score, value) for score, value in pairs if score.items]


def _list_choices(item: Item) -> dict[str, str]:
    choices = {"": "Not answered yet"}
    for option, score in zip(item.options, item.scores, strict=True):
        suffix = f" (adds {format_score(score)})" if item.scored else ""
        choices[str(option.value)] = localize_text(option.label) + suffix
    return choices | {_DECLINED: "Declined"}
