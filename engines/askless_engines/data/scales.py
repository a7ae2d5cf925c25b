"""The groups of items that are meant to measure one thing each."""

from askless_engines.data.instrument import Instrument


def group_scale_items(instrument: Instrument) -> dict[str, tuple[str, ...]]:
    """Map each scale's name to its item ids.

    The items' `scale` defines the scales. If no item has one, each score that uses only some of the
    scored items is a scale, and these may overlap.
    """
    items = instrument.items
    if names := dict.fromkeys(item.scale for item in items if item.scale):
        return {name: tuple(item.id for item in items if item.scale == name) for name in names}
    scored_count = sum(item.scored for item in items)
    return {
        score.id: score.items
        for score in instrument.scores
        if score.items and len(score.items) < scored_count
    }
