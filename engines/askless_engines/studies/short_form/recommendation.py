"""The selected form as a new instrument, with the calibration request that runs it."""

import hashlib

import numpy as np

from askless_engines.config.request import CalibrationRequest, Target
from askless_engines.core.arrays import Ints
from askless_engines.data.instrument import Instrument, Item, Text
from askless_engines.studies.results import Recommendation
from askless_engines.studies.short_form.selection import Form

# Truncation leaves room for the suffixes within the limits on an id and a title.
_MAX_ID_PREFIX_LENGTH = 40
_MAX_TITLE_PREFIX_LENGTH = 200


def build_recommendation(instrument: Instrument, form: Form, cutoff: int) -> Recommendation:
    """Build the recommendation to run `form` with the fixed engine at `cutoff`."""
    return Recommendation(
        instrument=_build_short_instrument(instrument, form),
        request=CalibrationRequest(engine="fixed", target=Target(cutoffs=(cutoff,))),
    )


def _build_short_instrument(instrument: Instrument, form: Form) -> Instrument:
    """Build an instrument of the form's items, in their original order.

    Always-asked items and gates are kept, and are unscored unless they were selected. The scores
    and their LOINC codes are dropped, because they are the full form's.
    """
    is_reversed = dict(zip(form.items.tolist(), form.is_reversed.tolist(), strict=True))
    is_kept = np.isin(instrument.item_ids, instrument.always_ask)
    is_kept[form.items] = True
    is_kept = form.scoring.gates.include_gates(is_kept)
    items = []
    for index, item in enumerate(instrument.items):
        if index in is_reversed:
            items.append(_key_item(item, form.scoring.scores[index], is_reversed[index]))
        elif is_kept[index]:
            items.append(item.model_copy(update={"scored": False}))
    # Instruments are immutable, so the id includes a hash that tells different forms apart.
    content = instrument.id + "".join(item.model_dump_json() for item in items)
    content_hash = hashlib.sha256(content.encode()).hexdigest()[:6]
    return Instrument(
        id=f"{instrument.id[:_MAX_ID_PREFIX_LENGTH]}-short{len(form)}-{content_hash}",
        title=_append_suffix(instrument.title, f" (SF-{len(form)})"),
        instructions=instrument.instructions,
        items=tuple(items),
        notice=instrument.notice,
    )


def _key_item(item: Item, points: Ints, is_reversed: bool) -> Item:
    """Return `item` scored as the study scored it: in whole `points`, and reversed if need be."""
    points = points[: len(item.options)]
    if is_reversed:
        points = points.min() + points.max() - points
    keyed = item.model_copy(update={"reverse": item.reverse != is_reversed})
    if list(keyed.scores) == points.tolist():
        return keyed
    pairs = zip(item.options, points.tolist(), strict=True)
    options = tuple(option.model_copy(update={"score": score}) for option, score in pairs)
    return keyed.model_copy(update={"options": options})


def _append_suffix(title: Text, suffix: str) -> Text:
    """Append `suffix`, which needs no translation, to `title` in every language."""
    if isinstance(title, str):
        return title[:_MAX_TITLE_PREFIX_LENGTH] + suffix
    return {language: text[:_MAX_TITLE_PREFIX_LENGTH] + suffix for language, text in title.items()}
