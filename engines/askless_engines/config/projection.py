"""Translates targets into what an engine takes: cutoffs on one plain sum of whole points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from askless_engines.config.request import Target
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses


class EngineView(NamedTuple):
    """The instrument and target that an engine is given."""

    instrument: Instrument
    target: Target

    def convert_responses(self, responses: Responses) -> Responses:
        """Return `responses` for `instrument`, with an answer to every disabled item."""
        answers = responses.scoring.gates.fill_answers(responses.answers)
        return replace(responses, instrument=self.instrument, answers=answers)


class ProjectedTarget(NamedTuple):
    projection: ScoreProjection
    """Converts the view's points to the target's score."""
    view: EngineView


def project_target(instrument: Instrument, target: Target) -> ProjectedTarget:
    """Express `target` in points. Its cutoffs come in the order in which they are reached."""
    projection = ScoreProjection(instrument, target.score)
    cutoffs = tuple(sorted(map(projection.to_min_points, target.cutoffs)))
    engine_target = target.model_copy(update={"cutoffs": cutoffs, "score": None, "direction": None})
    if target.outcome is None:
        return ProjectedTarget(projection, EngineView(projection.instrument, engine_target))
    # Any item may predict an outcome, whichever score it belongs to.
    all_items = ScoreProjection(instrument.model_copy(update={"scores": ()}))
    return ProjectedTarget(projection, EngineView(all_items.instrument, engine_target))


def build_fitting_view(instrument: Instrument, targets: Sequence[Target]) -> EngineView:
    """Build the view to which the one model of all `targets` is fitted.

    An item has the points of the first target that scores it, and the cutoff is the sum of the
    targets' first cutoffs.
    """
    first, *others = views = [project_target(instrument, target).view for target in targets]
    if not others:
        return first
    items = tuple(
        next((item for item in versions if item.scored), versions[0])
        for versions in zip(*(view.instrument.items for view in views), strict=True)
    )
    cutoff = sum(cutoff for view in views for cutoff in view.target.cutoffs[:1])
    cutoff = min(cutoff, sum(max(item.scores) for item in items))
    return EngineView(
        first.instrument.model_copy(update={"items": items}),
        first.target.model_copy(update={"cutoffs": (cutoff,) if first.target.cutoffs else ()}),
    )
